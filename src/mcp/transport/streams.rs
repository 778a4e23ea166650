//! Standing streams of changes: a legacy client's GET, and `subscriptions/listen`.

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Era, Rejection, Request, Service, Transport,
    framing::{self, Accept},
    jsonrpc, session,
};
use crate::{http::Problem, json};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

#[derive(Deserialize)]
struct Listen {
    notifications: Filter,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
}

#[derive(Serialize)]
struct Tagged<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    notifications: Option<Filter>,
    #[serde(rename = "_meta")]
    meta: Tag<'a>,
}

#[derive(Serialize)]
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
        let changed = jsonrpc::notification(TOOLS_CHANGED, json::literal("{}"));
        Ok(framing::as_events(self.changes(service, Accept::of(headers)?, Some(changed))?))
    }

    pub(super) fn listen(
        &self,
        service: impl Service,
        request: &Request,
        accept: Accept,
    ) -> Result<Response, Rejection> {
        let Listen { notifications: mut filter } =
            request.params().map_err(|error| Rejection::bad_request(&request.id, error))?;
        filter.tools_list_changed &= service.tools_can_change();
        let tagged =
            |notifications| json::raw(&Tagged { notifications, meta: Tag { subscription: &request.id } });
        let first = jsonrpc::notification("notifications/subscriptions/acknowledged", &tagged(Some(filter)));
        let changed = filter.tools_list_changed.then(|| jsonrpc::notification(TOOLS_CHANGED, &tagged(None)));
        // A result tells the client that the stream was ended, not broken.
        let last = jsonrpc::response(&request.id, &Ok(Era::Modern.shape(&request.method, tagged(None))));
        let changes = self.changes(service, accept, changed)?;
        Ok(framing::as_events(stream::iter([first]).chain(changes).chain(stream::iter([last]))))
    }

    /// `message` for each change, until the caller may listen no longer or a shutdown begins.
    fn changes<S: Service>(
        &self,
        service: S,
        accept: Accept,
        message: Option<String>,
    ) -> Result<impl Stream<Item = String> + use<S>, Problem> {
        if !accept.events {
            let detail = "the Accept header must allow text/event-stream";
            return Err(Problem::new(StatusCode::NOT_ACCEPTABLE, "not_acceptable", detail));
        }
        let slot = self.reserve(&self.streams, 1, "open streams")?;
        Ok(service.tool_changes().take_until(self.work.closing()).filter_map(move |()| {
            let _held = &slot;
            std::future::ready(message.clone())
        }))
    }
}
