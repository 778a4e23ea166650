//! The shapes that replies share.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use toolgate_events::Revision;
use toolgate_projections::ControlView;
use utoipa::ToSchema;

use crate::http::Problem;

pub type Reply<T> = Result<Revised<T>, Problem>;
pub type Created<T> = Result<(StatusCode, Revised<T>), Problem>;
pub type Listed<T> = Result<Json<Items<T>>, Problem>;

/// Something, with the revision of its last change. That is also its `ETag`, for `If-Match`.
#[derive(Serialize, ToSchema)]
pub struct Revised<T> {
    #[serde(flatten)]
    pub value: T,
    #[schema(value_type = u64)]
    pub revision: Revision,
}

#[derive(Serialize, ToSchema)]
pub struct Items<T> {
    pub items: Vec<T>,
}

/// What is left of something that was removed.
#[derive(Serialize, ToSchema)]
pub struct Removed {}

pub fn created<T>(value: Revised<T>) -> Created<T> {
    Ok((StatusCode::CREATED, value))
}

pub fn listed<T>(items: Vec<T>) -> Listed<T> {
    Ok(Json(Items { items }))
}

pub fn removed(view: &ControlView) -> Reply<Removed> {
    Ok(Revised { value: Removed {}, revision: view.revision })
}

impl<T: Serialize> IntoResponse for Revised<T> {
    fn into_response(self) -> Response {
        ([(header::ETAG, format!("\"{}\"", self.revision))], Json(self)).into_response()
    }
}
