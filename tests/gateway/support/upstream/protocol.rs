//! How the fixture answers each request.

use std::{io, sync::Arc, time::Duration};

use axum::response::Response;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::{Request, body::Incoming};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;

use super::{Behaviour, MODERN, Paging, Received, Settings, State, framing, modern, offers, subscriptions};

pub const LIST_CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<Box<RawValue>>,
    method: Option<String>,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
    cursor: Option<String>,
    #[serde(rename = "_meta")]
    meta: serde_json::Value,
}

impl Message {
    fn id(&self) -> &str {
        self.id.as_deref().map_or("null", RawValue::get)
    }

    fn result(&self, result: impl std::fmt::Display) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id())
    }

    fn error(&self, code: i64, message: &str) -> String {
        format!(
            r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#,
            self.id(),
            json!({"code": code, "message": message})
        )
    }

    fn echo(&self) -> String {
        let arguments = self.params.arguments.as_deref().map_or("{}", RawValue::get);
        let content = json!([{"type": "text", "text": arguments}]);
        self.result(format_args!(r#"{{"content":{content},"structuredContent":{arguments}}}"#))
    }
}

/// Dropped only if the connection closes while its request is held.
struct HangUp<'a>(&'a State);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        *self.0.hung_up.lock() += 1;
    }
}

/// An error drops the connection.
pub async fn serve(state: Arc<State>, connection: usize, request: Request<Incoming>) -> io::Result<Response> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await.map_err(io::Error::other)?.to_bytes().into()).unwrap();
    let (message, other) = match head.method.as_str() {
        "POST" => (serde_json::from_str(&body).unwrap(), "response"),
        method => (Message::default(), method),
    };
    let request = Received {
        method: message.method.as_deref().unwrap_or(other).to_owned(),
        path_and_query: head.uri.to_string(),
        headers: head.headers,
        body,
        tool: message.params.name.clone(),
        arguments: message.params.arguments.clone(),
        connection,
    };
    state.received.lock().push(request.clone());
    let names = [Some(&request.method), request.tool.as_ref()];
    let mut held = state.held.subscribe();
    let waiting = HangUp(&state);
    drop(held.wait_for(|held| !names.iter().flatten().any(|name| held.contains(*name))).await);
    std::mem::forget(waiting);

    let settings = state.settings.lock().clone();
    if let Some(refusal) = refusal(&state, &settings, &request) {
        return Ok(refusal);
    }
    let reply = answer(state, &settings, &request, message)?;
    Ok(if settings.gzip && request.method != "GET" { framing::gzip(reply).await } else { reply })
}

pub fn header<'a>(request: &'a Received, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap())
}

fn refusal(state: &State, settings: &Settings, request: &Received) -> Option<Response> {
    let refuse = |status, why| Some(framing::json(status, Message::default().error(-32000, why)));
    if let Some((status, location)) = &settings.redirect
        && request.path_and_query.split('?').next() == Some("/mcp")
    {
        return Some(framing::response(*status, &[("location", location)], ""));
    }
    if settings.required_header.as_ref().is_some_and(|(name, value)| header(request, name) != Some(value)) {
        return refuse(401, "the fixture wants another credential");
    }
    if settings.version == MODERN {
        return modern::refusal(request);
    }
    if request.method == "GET" && settings.stream_status != 200 {
        return refuse(settings.stream_status, "the fixture offers no stream");
    }
    match header(request, "mcp-session-id") {
        _ if !settings.sessions || request.method == "initialize" => None,
        Some(id) if state.sessions.lock().contains(id) => None,
        Some(_) => refuse(settings.unknown_session_status, "the fixture knows no such session"),
        None => refuse(400, "the fixture wants a session id"),
    }
}

fn answer(
    state: Arc<State>,
    settings: &Settings,
    request: &Received,
    message: Message,
) -> io::Result<Response> {
    let reply = |text| framed(settings, text);
    Ok(match request.method.as_str() {
        "initialize" => {
            let mut reply = reply(message.result(json!({
                "protocolVersion": settings.version,
                "capabilities": offers::capabilities(settings),
                "serverInfo": {"name": "fixture", "version": "1"},
            })));
            if settings.sessions {
                let id = uuid::Uuid::new_v4().to_string();
                reply.headers_mut().insert("mcp-session-id", id.parse().unwrap());
                state.sessions.lock().insert(id);
            }
            reply
        }
        "server/discover" if settings.version == MODERN => {
            reply(message.result(
                json!({"supportedVersions": [MODERN], "capabilities": offers::capabilities(settings)}),
            ))
        }
        "subscriptions/listen" if settings.version == MODERN => {
            subscriptions::listen(&state, request).unwrap_or_else(|| stream(&state, None))
        }
        "resources/subscribe" | "resources/unsubscribe" if subscriptions::change(&state, request) => {
            reply(message.result("{}"))
        }
        "GET" => stream(&state, header(request, "last-event-id")),
        "DELETE" => {
            state.sessions.lock().remove(header(request, "mcp-session-id").unwrap_or_default());
            framing::json(200, String::new())
        }
        method if method == "response" || message.id.is_none() => framing::json(202, String::new()),
        "ping" => reply(message.result("{}")),
        "tools/list" => reply(match settings.listing_error {
            Some(text) => message.error(-32000, text),
            None => message.result(page(settings, message.params.cursor.as_deref())),
        }),
        "tools/call" => call(state, settings, request, message)?,
        _ => reply(match offers::answer(settings, request) {
            Ok(result) => message.result(result),
            Err((code, why)) => message.error(code, why),
        }),
    })
}

fn framed(settings: &Settings, message: String) -> Response {
    framing::one(settings.framing, if settings.version == MODERN { modern::typed(message) } else { message })
}

/// The id of a resumable event is the id of the call that it belongs to.
fn stream(state: &State, last_event: Option<&str>) -> Response {
    if let Some(id) = last_event {
        let received = state.received.lock();
        let mut messages =
            received.iter().filter_map(|seen| serde_json::from_str::<Message>(&seen.body).ok());
        return framing::events(stream::iter(messages.rfind(|call| call.id() == id).map(|call| call.echo())));
    }
    let (sender, mut messages) = mpsc::unbounded_channel();
    state.streams.lock().push(sender);
    framing::events(stream::poll_fn(move |context| messages.poll_recv(context)))
}

fn page(settings: &Settings, cursor: Option<&str>) -> String {
    let (start, all) = (cursor.map_or(0, |cursor| cursor.parse().unwrap()), settings.tools.len());
    let (size, next) = match settings.paging {
        Paging::None => (all, None),
        Paging::PagesOf(size) => (size, Some(start + size).filter(|&next| next < all)),
        Paging::Circular => (all, Some(0)),
        Paging::Endless => (0, Some(start + 1)),
    };
    let tools: Vec<_> = settings.tools.iter().skip(start).take(size).map(|tool| &*tool.definition).collect();
    let next = next.map(|next| format!(r#","nextCursor":"{next}""#)).unwrap_or_default();
    format!(r#"{{"tools":[{}]{next}}}"#, tools.join(","))
}

fn call(state: Arc<State>, settings: &Settings, request: &Received, call: Message) -> io::Result<Response> {
    let reply = |text| framed(settings, text);
    let Some(tool) = settings.tools.iter().find(|tool| Some(&tool.name) == call.params.name.as_ref()) else {
        return Ok(reply(call.error(-32602, "the fixture has no such tool")));
    };
    Ok(match &tool.behaviour {
        Behaviour::Echo => reply(call.echo()),
        Behaviour::Result(result) => reply(call.result(result)),
        Behaviour::RpcError { code, message } => reply(call.error(*code, message)),
        Behaviour::Progress(total) => {
            let steps = call.params.meta.get("progressToken").into_iter().flat_map(|token| {
                (1..=*total).map(move |step| {
                    let params =
                        format!(r#"{{"progress":{step},"progressToken":{token},"total":{total}.0}}"#);
                    format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#)
                })
            });
            framing::events(stream::iter(steps.chain([call.echo()]).collect::<Vec<_>>()))
        }
        Behaviour::AnnounceChange => framing::events(stream::iter([LIST_CHANGED.to_owned(), call.echo()])),
        Behaviour::Ask(method) => ask(state, method, call, false),
        Behaviour::Elicit if settings.version == MODERN => reply(call.result(modern::elicit(request))),
        Behaviour::Elicit => ask(state, "elicitation/create", call, false),
        Behaviour::ElicitAside => ask(state, "elicitation/create", call, true),
        Behaviour::Resume => {
            framing::event_stream(stream::iter([format!("id: {}\nretry: 10\ndata:\n\n", call.id())]))
        }
        Behaviour::Disconnect => return Err(io::ErrorKind::ConnectionAborted.into()),
        Behaviour::BreakOff(content_type) => framing::broken(content_type),
        Behaviour::Http { status, headers, body } => {
            framing::response(*status, headers, body.replace("$ID", call.id()))
        }
    })
}

/// The question has the call's own id, since each side numbers its requests by itself.
fn ask(state: Arc<State>, method: &str, call: Message, aside: bool) -> Response {
    let params = if method == "elicitation/create" { offers::question() } else { json!({}) };
    let question = format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#, call.id());
    if aside {
        state.broadcast(&question);
    }
    framing::events(stream::iter((!aside).then_some(question)).chain(stream::once(async move {
        let answer = || {
            let received = state.received.lock();
            let mut bodies = received.iter().filter(|seen| seen.method == "response").map(|seen| &seen.body);
            bodies.find(|body| serde_json::from_str::<Message>(body).unwrap().id() == call.id()).cloned()
        };
        while answer().is_none() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        call.result(json!({"content": [{"type": "text", "text": answer()}]}))
    })))
}
