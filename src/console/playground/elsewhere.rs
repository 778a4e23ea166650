//! A thread is in the memory of the node that began it, which its id names. Other nodes pass its requests there.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{RawPathParams, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode},
    middleware::{self, Next},
    response::IntoResponse,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use toolgate_events::NodeId;
use tower::ServiceExt;
use uuid::Uuid;

use crate::{
    browser::{FORMS, Page, Session},
    gateway::Gateway,
    http::Problem,
    peers::Line,
};

/// A chat's turn takes several model requests. A node that dies ends the wait sooner.
const PATIENCE: Duration = Duration::from_hours(1);

/// A request under its method and its path, or a response under its status.
#[derive(Serialize, Deserialize)]
struct Passed<Head> {
    head: Head,
    headers: Vec<(String, Vec<u8>)>,
    base64: String,
}

type Pages = Line<Passed<(String, String)>, Option<Passed<u16>>>;

/// The id under which this node keeps a thread that it begins.
pub fn homed(gateway: &Gateway, id: Uuid) -> Uuid {
    let (_, second, third, rest) = id.as_fields();
    Uuid::from_fields(gateway.log.node().0, second, third, rest)
}

/// `pages` all have a thread's id as their first parameter.
pub fn at_home(pages: Router<Arc<Gateway>>, gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    if !gateway.log.fleet().is_shared() {
        return pages;
    }
    let (line, own): (Arc<Pages>, Router) =
        (Line::new(&gateway.log, "playground"), pages.clone().with_state(gateway.clone()));
    line.answer(&gateway.work, move |request| serve(own.clone(), request));
    let pass = move |_: State<Arc<Gateway>>, session, parameters, request, next| {
        pass_on(line.clone(), session, parameters, request, next)
    };
    pages.route_layer(middleware::from_fn_with_state(gateway.clone(), pass))
}

async fn pass_on(
    line: Arc<Pages>,
    session: Session,
    parameters: RawPathParams,
    request: Request,
    next: Next,
) -> Page {
    let fleet = session.gateway.log.fleet();
    let id = parameters.iter().next().and_then(|(_, id)| id.parse::<Uuid>().ok());
    let home = id.map_or(fleet.node(), |id| NodeId(id.as_fields().0));
    if home == fleet.node() || !fleet.nodes().borrow().contains(&home) {
        return Ok(next.run(request).await);
    }
    let (parts, form) = request.into_parts();
    let head = (parts.method.to_string(), parts.uri.to_string());
    let request = Passed::new(head, &parts.headers, FORMS.read(form).await?);
    let response = line.ask(home, &request, PATIENCE).await.flatten().and_then(|response| {
        let (headers, body) = response.content()?;
        Some((StatusCode::from_u16(response.head).ok()?, headers, body).into_response())
    });
    let why =
        "the gateway that holds this chat or run has stopped answering; Activity shows whether an action ran";
    Ok(response.ok_or_else(|| Problem::unavailable("node_gone", why))?)
}

/// The session is checked again here, as for any request.
async fn serve(pages: Router, passed: Passed<(String, String)>) -> Option<Passed<u16>> {
    let ((method, uri), (headers, body)) = (&passed.head, passed.content()?);
    let mut request = Request::builder().method(method.as_str()).uri(uri).body(body).ok()?;
    *request.headers_mut() = headers;
    let (parts, body) = pages.oneshot(request).await.ok()?.into_parts();
    Some(Passed::new(parts.status.as_u16(), &parts.headers, to_bytes(body, usize::MAX).await.ok()?))
}

impl<Head> Passed<Head> {
    fn new(head: Head, headers: &HeaderMap, body: Bytes) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()));
        Self { head, headers: headers.collect(), base64: STANDARD.encode(body) }
    }

    fn content(&self) -> Option<(HeaderMap, Body)> {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| Some((name.parse().ok()?, HeaderValue::from_bytes(value).ok()?)));
        Some((headers.collect::<Option<_>>()?, STANDARD.decode(&self.base64).ok()?.into()))
    }
}
