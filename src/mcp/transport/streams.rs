//! Standing streams of changes: a legacy client's GET, and `subscriptions/listen`.

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Change, Era, Rejection, Request, Service, Transport,
    framing::{self, Accept},
    jsonrpc, session,
};
use crate::{http::Problem, json, upstream::Topic};

#[derive(Deserialize)]
struct Listen {
    notifications: Filter,
}

/// What a stream reports.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resources_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prompts_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    notifications: Option<&'a Filter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<&'a str>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Tag<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct Tag<'a> {
    #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
    subscription: &'a RawValue,
}

impl Transport {
    pub async fn get(&self, mut service: impl Service, headers: &HeaderMap) -> Result<Response, Rejection> {
        if !service.tools_can_change() || Era::of_headers(headers)? == Era::Modern {
            return Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST, DELETE")]).into_response());
        }
        session::enter(&mut service, headers).await?;
        let mut lists = Filter {
            tools_list_changed: true,
            resources_list_changed: true,
            prompts_list_changed: true,
            ..Filter::default()
        };
        Ok(framing::as_events(self.notices(service, Accept::of(headers)?, &mut lists, None).await?))
    }

    pub(super) async fn listen(
        &self,
        service: impl Service,
        request: &Request,
        accept: Accept,
    ) -> Result<Response, Rejection> {
        let Listen { notifications: mut filter } =
            request.params().map_err(|error| Rejection::bad_request(&request.id, error))?;
        let notices = self.notices(service, accept, &mut filter, Some(request.id.clone())).await?;
        let meta = Some(Tag { subscription: &request.id });
        let tagged = |notifications| json::raw(&Params { notifications, uri: None, meta });
        let first = jsonrpc::notification("notifications/subscriptions/acknowledged", &tagged(Some(&filter)));
        // A result tells the client that the stream was ended, not broken.
        let last = jsonrpc::response(&request.id, &Ok(Era::Modern.shape(&request.method, tagged(None))));
        Ok(framing::as_events(stream::iter([first]).chain(notices).chain(stream::iter([last]))))
    }

    /// A notification for each change, until the caller may listen no longer or a shutdown begins.
    async fn notices(
        &self,
        service: impl Service,
        accept: Accept,
        filter: &mut Filter,
        id: Option<Box<RawValue>>,
    ) -> Result<BoxStream<'static, String>, Rejection> {
        if !accept.events {
            let detail = "the Accept header must allow text/event-stream";
            return Err(Problem::new(StatusCode::NOT_ACCEPTABLE, "not_acceptable", detail).into());
        }
        let slot = self.reserve(&self.streams, 1, "open streams")?;
        let changes = service.changes(filter).await;
        let changes = changes
            .map_err(|error| Rejection::bad_request(id.as_deref().unwrap_or(RawValue::NULL), error))?;
        let notices = changes.take_until(self.work.closing()).map(move |change| {
            let _held = &slot;
            notice(&change, id.as_deref().map(|subscription| Tag { subscription }))
        });
        Ok(notices.boxed())
    }
}

fn notice(change: &Change, meta: Option<Tag>) -> String {
    let (method, uri) = match change {
        Change::Tools => ("notifications/tools/list_changed", None),
        Change::Server(Topic::Resources) => ("notifications/resources/list_changed", None),
        Change::Server(Topic::Prompts) => ("notifications/prompts/list_changed", None),
        Change::Server(Topic::Resource(uri)) => ("notifications/resources/updated", Some(&**uri)),
    };
    jsonrpc::notification(method, &json::raw(&Params { notifications: None, uri, meta }))
}
