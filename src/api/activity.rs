//! `/activity`

use axum::Json;
use toolgate_events::now;
use toolgate_projections::activity::{ActivityPage, ActivityQuery, Visibility};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Query, Viewer},
};
use crate::{http::Problem, timeline::TimelineError};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_activity))
}

/// List the calls that the caller may see, newest first
#[utoipa::path(get, path = "/activity", tag = "activity", params(ActivityQuery), responses((status = OK, body = ActivityPage)))]
async fn list_activity(
    viewer: Viewer,
    Query(query): Query<ActivityQuery>,
) -> Result<Json<ActivityPage>, Problem> {
    let store = viewer.gateway.timeline.current().await?;
    let page = store.page(&Visibility::of(&viewer.member, &viewer.view, now()), &query).await;
    Ok(Json(page.map_err(TimelineError::from)?))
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
