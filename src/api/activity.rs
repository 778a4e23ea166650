//! `/activity`, `/activity.csv` and `/usage`

use axum::{
    Json,
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use toolgate_events::now;
use toolgate_projections::activity::{ActivityPage, ActivityQuery, Usage, UsageQuery};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Query, Viewer},
};
use crate::{
    export,
    http::{Expendable, Problem},
    timeline::TimelineError,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_activity)).routes(routes!(export_activity)).routes(routes!(show_usage))
}

/// List the calls that the caller may see, newest first
#[utoipa::path(get, path = "/activity", tag = "activity", params(ActivityQuery), responses((status = OK, body = ActivityPage)))]
pub async fn list_activity(
    viewer: Viewer,
    Query(query): Query<ActivityQuery>,
) -> Result<Json<ActivityPage>, Problem> {
    let store = viewer.gateway.timeline.current().await?;
    let page = store.page(&viewer.visibility(), &query).await;
    Ok(Json(page.map_err(TimelineError::from)?))
}

/// Export every page of the calls that the caller may see, as CSV
#[utoipa::path(get, path = "/activity.csv", tag = "activity", params(ActivityQuery), responses((status = OK, content_type = "text/csv", body = String)))]
async fn export_activity(viewer: Viewer, Query(query): Query<ActivityQuery>) -> Result<Response, Problem> {
    // While a status can still say so.
    viewer.gateway.timeline.current().await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, r#"attachment; filename="activity.csv""#),
    ];
    let body = Body::from_stream(export::csv(viewer.gateway, viewer.actor, query));
    Ok((Expendable, headers, body).into_response())
}

/// Count the calls that the caller may see, with their error rates and latencies
#[utoipa::path(get, path = "/usage", tag = "activity", params(UsageQuery), responses((status = OK, body = Usage)))]
pub async fn show_usage(viewer: Viewer, Query(query): Query<UsageQuery>) -> Result<Json<Usage>, Problem> {
    let store = viewer.gateway.timeline.current().await?;
    let usage = store.usage(&viewer.visibility(), &query, now()).await;
    usage.map_err(TimelineError::from)?.map(Json).ok_or_else(|| {
        let advice = "choose a shorter period, a longer interval or a filter";
        Problem::bad_request(
            "too_many_items",
            format_args!("more than {} items; {advice}", Usage::MOST_ITEMS),
        )
    })
}

impl From<TimelineError> for Problem {
    fn from(error: TimelineError) -> Self {
        match error {
            TimelineError::Behind => Self::unavailable("activity_behind", error),
            TimelineError::Store(_) => {
                tracing::error!("{error}");
                Self::unavailable(
                    "activity_unavailable",
                    "the Activity database failed; the gateway's log says why",
                )
            }
        }
    }
}
