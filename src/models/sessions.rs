//! Model requests and tool calls that a caller tied together, as the API and the console show them.

use serde::Serialize;
use toolgate_events::CorrelationId;
use toolgate_projections::activity::{
    ActivityItem, ActivityQuery, Cursor, SessionItem, SessionPage, SessionQuery, Visibility,
};
use utoipa::ToSchema;

use crate::{
    http::Problem,
    timeline::{Timeline, TimelineError},
};

#[derive(Serialize, ToSchema)]
pub struct SessionDetail {
    #[serde(flatten)]
    pub totals: SessionItem,
    /// Newest first.
    pub steps: Vec<ActivityItem>,
    /// The `cursor` of the next page of steps. Null on the last one.
    #[schema(value_type = Option<String>)]
    pub next: Option<Cursor>,
}

pub async fn list(
    timeline: &Timeline,
    visibility: &Visibility,
    query: &SessionQuery,
) -> Result<SessionPage, TimelineError> {
    Ok(timeline.current().await?.sessions(visibility, None, query).await?)
}

/// The query needs to name the member only if several have used the id.
pub async fn show(
    timeline: &Timeline,
    visibility: &Visibility,
    id: CorrelationId,
    SessionQuery { member, limit, cursor }: SessionQuery,
) -> Result<SessionDetail, Problem> {
    let (store, whose) = (timeline.current().await?, SessionQuery { member, ..SessionQuery::default() });
    let mut found = store.sessions(visibility, Some(&id), &whose).await.map_err(TimelineError::from)?.items;
    let totals = found.pop().ok_or_else(|| Problem::not_found("session"))?;
    if !found.is_empty() {
        return Err(Problem::bad_request(
            "invalid_request",
            "member: several have used this id, so name one",
        ));
    }
    let steps =
        ActivityQuery { member: Some(totals.member), session: Some(id), limit, cursor, ..Default::default() };
    let page = store.page(visibility, &steps).await.map_err(TimelineError::from)?;
    Ok(SessionDetail { totals, steps: page.items, next: page.next })
}
