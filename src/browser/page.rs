//! Pages, and refusals as pages.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};

use super::door::Door;
use crate::http::Problem;

pub type Page = Result<Response, Notice>;

/// A heading and a sentence or two.
#[derive(Template)]
#[template(path = "notice.html")]
pub struct Notice {
    status: StatusCode,
    title: String,
    text: String,
    door: Option<Box<Door>>,
}

pub fn render(template: impl Template) -> Page {
    let failed = |error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "page_failed", error);
    Ok(Html(template.render().map_err(failed)?).into_response())
}

impl Notice {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, title: title.into(), text: text.into(), door: None }
    }

    pub(super) fn with_door(self, door: Door) -> Self {
        Self { door: Some(door.into()), ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl<Error: Into<Problem>> From<Error> for Notice {
    fn from(error: Error) -> Self {
        let Problem { status, mut detail, .. } = error.into();
        if status == StatusCode::PRECONDITION_FAILED {
            detail = "it has changed since you opened the page; load it anew, and read it again".into();
        }
        if let Some(first) = detail.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self { status, title: "That did not work".into(), text: detail + ".", door: None }
    }
}

impl IntoResponse for Notice {
    fn into_response(self) -> Response {
        (self.status, Html(self.to_string())).into_response()
    }
}
