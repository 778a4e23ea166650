//! A POST, from its era's checks to its answer.

use std::sync::Arc;

use axum::{
    http::{HeaderMap, HeaderName, StatusCode},
    response::{IntoResponse, Response},
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all, ready},
};
use serde_json::json;

use super::{
    Answer, Client, Era, Fields, Incoming, Rejection, Request, RpcError, Service, Transport, era,
    framing::{self, Accept},
    jsonrpc,
    session::{self, Session},
};
use crate::{http::Problem, json, telemetry::TraceParent};

/// The wait for an answer. It holds none of what was read, since thousands of calls may wait for minutes.
pub type Answering = BoxFuture<'static, Response>;

pub fn at_once(response: impl IntoResponse) -> Answering {
    ready(response.into_response()).boxed()
}

impl Transport {
    pub async fn post(
        self: &Arc<Self>,
        mut service: impl Service,
        headers: &HeaderMap,
        mut incoming: Incoming,
    ) -> Result<Answering, Rejection> {
        let accept = Accept::of(headers)?;
        let is_batch = incoming.is_batch;
        let Some(request) = incoming.requests.pop_if(|_| !is_batch) else {
            return Box::pin(self.batch_or_signal(service, headers, incoming, accept)).await.map(at_once);
        };
        let fields = match request.fields() {
            Ok(fields) => fields,
            Err(error) => return Ok(at_once(accept.reply(jsonrpc::response(&request.id, &Err(error))))),
        };
        let era = Era::of(headers, &request, &fields)
            .map_err(|error| Rejection::bad_request(&request.id, error))?;
        let session = match (era, request.method.as_str()) {
            (Era::Legacy, "initialize") => {
                return Ok(at_once(Box::pin(session::initialize(&service, &request, accept)).await?));
            }
            (Era::Legacy, _) => session::enter(&mut service, headers).await?,
            (Era::Modern, "server/discover") => {
                return Ok(at_once(accept.answer(era, &request, Box::pin(discover(&service)).await?)));
            }
            (Era::Modern, "subscriptions/listen") => {
                return Box::pin(self.listen(service, &request, accept)).await.map(at_once);
            }
            (Era::Modern, _) => None,
        };
        Ok(self.answer_one(service, headers, request, fields, (era, session), accept))
    }

    fn answer_one<S: Service>(
        self: &Arc<Self>,
        service: S,
        headers: &HeaderMap,
        mut request: Request,
        mut fields: Fields,
        (era, session): (Era, Option<Session>),
        accept: Accept,
    ) -> Answering {
        if era == Era::Legacy && request.method == "ping" {
            return at_once(accept.answer(era, &request, pong()));
        }
        let meta = fields.meta.take().unwrap_or_default();
        let operation = match service.read(&request, fields, era, headers) {
            Ok(operation) => operation,
            Err(error) => return at_once(accept.answer(era, &request, Err(error))),
        };
        request.forget_params();
        let slot = match self.reserve(&self.calls, 1, "calls in flight") {
            Ok(slot) => slot,
            Err(full) => return at_once(turn_away(&service, [&operation], full)),
        };
        let receipt = receipts::<S>([&operation]);
        let (mut client, messages) = Client::new(self, era, session, &request.id, meta, accept.events);
        client.trace_parent = client.trace_parent.or_else(|| TraceParent::in_header(headers));
        let wants_progress = client.progress_token.is_some();
        let hang_up = (era == Era::Modern).then(|| client.cancelled.clone().drop_guard());
        let work = self.work.to_the_end(async move {
            let _slot = slot;
            service.perform(operation, &client).await
        });
        let mut answer = work.map(move |answer| {
            drop(hang_up);
            answer
        });
        Box::pin(async move {
            let Some(mut messages) = messages else {
                return (receipt, accept.answer(era, &request, answer.await)).into_response();
            };
            // Most calls of a client that could be asked never ask it, and are spared the stream.
            let mut first = None;
            if !wants_progress {
                tokio::select! {
                    biased;
                    answer = &mut answer => return (receipt, accept.answer(era, &request, answer)).into_response(),
                    Some(message) = messages.recv() => first = Some(message),
                }
            }
            let last = answer.map(move |answer| respond(era, &request, answer));
            (receipt, framing::reply_after(first, messages, last)).into_response()
        })
    }

    async fn batch_or_signal<S: Service>(
        self: &Arc<Self>,
        mut service: S,
        headers: &HeaderMap,
        Incoming { requests, signals, is_batch }: Incoming,
        accept: Accept,
    ) -> Result<Response, Rejection> {
        let era = Era::of_headers(headers)?;
        if is_batch {
            era::allows_batches(headers).map_err(|rule| Problem::bad_request("invalid_request", rule))?;
        }
        let session = if era == Era::Legacy { session::enter(&mut service, headers).await? } else { None };
        if let Some(session) = session {
            for signal in signals {
                if let Some(stray) = self.deliver(session.id, signal) {
                    service.pass_on(session.id, stray).await;
                }
            }
        }
        if requests.is_empty() {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        // A ping is the one request that is no operation.
        let read = |request: &Request| service.read(request, request.fields()?, Era::Legacy, headers);
        let operations: Vec<_> =
            requests.iter().map(|request| (request.method != "ping").then(|| read(request))).collect();
        let slots = match self.reserve(&self.calls, requests.len(), "calls in flight") {
            Ok(slots) => slots,
            Err(full) => return Ok(turn_away(&service, operations.iter().flatten().flatten(), full)),
        };
        let receipts = receipts::<S>(operations.iter().flatten().flatten());
        let transport = self.clone();
        let answers = self.work.to_the_end(async move {
            let (_slots, transport, service) = (slots, &transport, &service);
            let responses = requests.iter().zip(operations).map(|(request, operation)| async move {
                respond(era, request, transport.answer_in_batch(service, request, operation, session).await)
            });
            format!("[{}]", join_all(Vec::from_iter(responses)).await.join(","))
        });
        Ok((receipts, accept.reply(answers.await)).into_response())
    }

    async fn answer_in_batch<S: Service>(
        self: &Arc<Self>,
        service: &S,
        request: &Request,
        operation: Option<Result<S::Operation, RpcError>>,
        session: Option<Session>,
    ) -> Answer {
        let Some(operation) = operation.transpose()? else { return pong() };
        let (client, _) = Client::new(self, Era::Legacy, session, &request.id, Default::default(), false);
        service.perform(operation, &client).await
    }
}

impl Accept {
    pub(super) fn answer(self, era: Era, request: &Request, answer: Answer) -> Response {
        match answer {
            Err(error) if era == Era::Modern && error.status() != StatusCode::OK => {
                Rejection::of(error.status(), &request.id, error).into_response()
            }
            answer => self.reply(respond(era, request, answer)),
        }
    }
}

/// The header that lists these operations' ids, in order.
fn receipts<'a, S: Service>(
    operations: impl IntoIterator<Item = &'a S::Operation>,
) -> Option<[(HeaderName, String); 1]> {
    let mut receipts = operations.into_iter().filter_map(S::receipt);
    let (name, first) = receipts.next()?;
    Some([(name, receipts.fold(first.to_string(), |ids, (_, id)| format!("{ids},{id}")))])
}

fn turn_away<'a, S: Service>(
    service: &S,
    operations: impl IntoIterator<Item = &'a S::Operation>,
    full: Problem,
) -> Response {
    let recorded = Vec::from_iter(operations.into_iter().filter(|operation| service.turn_away(operation)));
    (receipts::<S>(recorded), Rejection::from(full)).into_response()
}

fn respond(era: Era, request: &Request, answer: Answer) -> String {
    jsonrpc::response(&request.id, &answer.map(|result| era.shape(&request.method, result)))
}

async fn discover(service: &impl Service) -> Result<Answer, Problem> {
    let capabilities = service.capabilities().await?;
    Ok(Ok(json::raw(&json!({
        "supportedVersions": era::VERSIONS,
        "capabilities": capabilities,
        "_meta": {"io.modelcontextprotocol/serverInfo": session::server_info()},
    }))))
}

fn pong() -> Answer {
    Ok(json::literal("{}").to_owned())
}
