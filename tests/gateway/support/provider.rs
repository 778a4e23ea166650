//! A scripted stand-in for an OpenAI-compatible provider, on loopback.

use std::{collections::VecDeque, io, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{api::Token, gateway::TestGateway, wait::until};

/// The model that [`TestGateway::add_provider`] adds, at 2 for a million input tokens and 10 for output.
pub const MODEL: &str = "scripted";
pub const PROVIDER_KEY: &str = "provider-secret";

pub struct FixtureProvider {
    /// The base URL, which ends in `/v1`.
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    script: Mutex<VecDeque<Turn>>,
    requests: Mutex<Vec<Received>>,
    held: watch::Sender<bool>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub path_and_query: String,
    pub headers: HeaderMap,
    pub body: String,
}

/// The answer to one request. Past the end of the script, the provider says "Hello there".
#[derive(Clone)]
pub enum Turn {
    /// An assistant's message, streamed if that is asked for, with the input and output tokens to report.
    Message(Value, Option<(u64, u64)>),
    /// A status, a content type and a body.
    Raw(u16, &'static str, String),
}

impl Turn {
    pub fn says(text: &str) -> Self {
        Self::Message(json!({"role": "assistant", "content": text}), Some((10, 5)))
    }

    /// Calls tools, each given by its name and the text of its arguments. The ids are `call_0` and so on.
    pub fn calls(tools: &[(&str, &str)]) -> Self {
        let calls = tools.iter().enumerate().map(|(index, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": function})
        });
        let message = json!({"role": "assistant", "content": null, "tool_calls": Value::from_iter(calls)});
        Self::Message(message, Some((10, 5)))
    }

    pub fn reporting(self, usage: Option<(u64, u64)>) -> Self {
        let Self::Message(message, _) = self else { panic!("a raw turn reports what its body says") };
        Self::Message(message, usage)
    }
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl FixtureProvider {
    pub async fn start(script: impl IntoIterator<Item = Turn>) -> Self {
        let script = Mutex::new(script.into_iter().collect());
        let shared = Arc::new(Shared { script, requests: Mutex::default(), held: watch::Sender::new(false) });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, shared, _server: AbortOnDropHandle::new(server) }
    }

    pub fn then(&self, turn: Turn) {
        self.shared.script.lock().push_back(turn);
    }

    /// While it is held, a stream stops after its first chunk, and any other message is not begun.
    pub fn hold(&self, held: bool) {
        self.shared.held.send_replace(held);
    }

    pub fn requests(&self) -> Vec<Received> {
        self.shared.requests.lock().clone()
    }

    pub async fn wait_for(&self, count: usize) {
        until("the provider's requests", async || self.requests().len() >= count).await;
    }
}

impl TestGateway {
    /// Adds it under the name `fixture`, with [`MODEL`] and a model without prices, `unpriced`.
    pub async fn add_provider(&self, provider: &FixtureProvider) {
        let models = json!([{"name": MODEL, "input_price": 2, "output_price": 10}, {"name": "unpriced"}]);
        let new =
            json!({"name": "fixture", "base_url": provider.url, "api_key": PROVIDER_KEY, "models": models});
        self.admin().post("/providers", new).await.ok();
    }

    /// A key of the admin's for every model, unless `fields` say otherwise.
    pub async fn model_key(&self, mut fields: Value) -> Token {
        fields["kind"] = json!("model");
        fields.as_object_mut().unwrap().entry("models").or_insert(json!("all"));
        self.admin().issue(fields).await
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let received = Received { path_and_query: uri.to_string(), headers, body };
    let request = received.json();
    let turn = shared.script.lock().pop_front().unwrap_or_else(|| Turn::says("Hello there"));
    shared.requests.lock().push(received);
    let (message, usage) = match turn {
        Turn::Message(message, usage) => (message, usage),
        Turn::Raw(status, kind, body) => {
            return (StatusCode::from_u16(status).unwrap(), [("content-type", kind)], body).into_response();
        }
    };
    let usage = usage.map(|(input, output)| {
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
    });
    let reason = if message["tool_calls"].is_null() { "stop" } else { "tool_calls" };
    let reply = |object, choices, usage| json!({"id": "chatcmpl-1", "object": object, "created": 1, "model": request["model"], "choices": choices, "usage": usage});
    let released = async move { drop(shared.held.subscribe().wait_for(|held| !held).await) };
    if request["stream"] != true {
        released.await;
        let choices = json!([{"index": 0, "message": message, "finish_reason": reason}]);
        return Json(reply("chat.completion", choices, usage)).into_response();
    }
    let event = |choices, usage| format!("data: {}\n\n", reply("chat.completion.chunk", choices, usage));
    let delta = |delta, reason| event(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), None);
    let mut events: Vec<_> = match message["content"].as_str() {
        Some(text) => text.split_inclusive(' ').map(|word| delta(json!({"content": word}), None)).collect(),
        None => vec![delta(message.clone(), None)],
    };
    events.push(delta(json!({}), Some(reason)));
    if usage.is_some() && request["stream_options"]["include_usage"] == true {
        events.push(event(json!([]), usage));
    }
    events.push("data: [DONE]\n\n".into());
    let rest = stream::iter(events.split_off(1));
    let events = stream::iter(events).chain(
        stream::once(async {
            released.await;
            rest
        })
        .flatten(),
    );
    ([("content-type", "text/event-stream")], Body::from_stream(events.map(Ok::<_, io::Error>)))
        .into_response()
}
