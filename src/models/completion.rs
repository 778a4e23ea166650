//! The one path of a model request: authorize, reserve, record, send once, record the usage.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use tokio::{sync::mpsc, time::Instant};
use toolgate_events::{
    Actor, CorrelationId, Event, RequestId,
    activity::{Cause, Denial, Outcome},
    models::{ModelDenied, ModelStarted, Reservation},
    now,
};
use toolgate_projections::{ControlView, ModelPermit, authorize_model};

use super::{
    ProviderConnection,
    error::{Failure, ModelError},
    meter::{Glance, Meter, amount},
    request::ChatRequest,
    stream::Relay,
};
use crate::{
    gateway::Gateway,
    http::Problem,
    log::LogError,
    upstream::{Endpoint, Posted},
};

/// How many events may wait for a slow client.
const BACKLOG: usize = 64;
/// The rest describe the provider's account, which is no business of a key's holder.
const PASSED_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

pub struct Completion {
    pub gateway: Arc<Gateway>,
    /// A model key, and its member.
    pub actor: Actor,
    pub request_id: RequestId,
    pub session: Option<CorrelationId>,
    pub request: ChatRequest,
}

/// What the provider said.
pub enum Answer {
    /// JSON: a completion, or an error in OpenAI's shape.
    Whole(StatusCode, HeaderMap, Bytes),
    /// Server-sent events. The usage is recorded even if this is dropped.
    Stream(mpsc::Receiver<Bytes>),
}

impl Completion {
    /// Goes on to its end even if the caller does not wait.
    pub fn run(self) -> impl Future<Output = Result<Answer, ModelError>> {
        self.gateway.work.clone().to_the_end(self.send())
    }

    /// Records a refusal, with the model's name if a provider has it.
    pub fn deny(&self, view: &ControlView, reason: Denial) -> ModelError {
        let (provider, model) = view.model(&self.request.model).unzip();
        let denied = ModelDenied {
            request_id: self.request_id,
            reason,
            revision: view.revision,
            provider: provider.map(|provider| provider.name.clone()),
            model: model.cloned(),
            project: view.tokens.get(&self.actor.token).and_then(|key| key.issued.project.clone()),
            session: self.session.clone(),
        };
        self.gateway.log.emit(&Event::new(Some(self.actor), denied));
        self.gateway.telemetry.model_request(model.map_or("", |name| name), "denied", None);
        ModelError::denied(reason)
    }

    async fn send(self) -> Result<Answer, ModelError> {
        let (meter, endpoint) = self.start().await?;
        let Self { gateway, request, .. } = self;
        let sent = async { Ok::<_, Failure>(gateway.models.poster.post(endpoint?, request.body).await?) };
        match sent.await {
            Err(failure) => Err(meter.fail(failure)),
            Ok(reply) if reply.status().is_success() && reply.is_event_stream() => {
                let (client, events) = mpsc::channel(BACKLOG);
                tokio::spawn(
                    gateway.work.to_the_end(Relay::new(client, meter, request.hides_usage).run(reply)),
                );
                Ok(Answer::Stream(events))
            }
            Ok(reply) => whole(reply, meter).await,
        }
    }

    /// Returns once `model.started` is stored.
    async fn start(&self) -> Result<(Meter, Result<Endpoint, Failure>), ModelError> {
        let Self { ref gateway, actor, request_id, ref request, .. } = *self;
        let budgets = &gateway.models.budgets;
        let seat = gateway.capacity.clone().try_acquire_owned().map_err(|_| {
            Problem::unavailable(
                "overloaded",
                "the gateway has too many requests in flight; try again shortly",
            )
        })?;
        // Before the rules are read, so that no wait lies between them and the record.
        budgets.ready_for(actor.token).await?;
        let unrecorded = || {
            gateway.telemetry.unrecorded();
            Failure::new(Outcome::NotSent, Cause::LogUnavailable, "the gateway could not record it")
        };
        gateway.log.health().map_err(|_| unrecorded())?;
        let (view, time) = (gateway.view(), now());
        let deny = |reason| self.deny(&view, reason);
        let permit = authorize_model(&view, actor.token, &request.model, time).map_err(deny)?;
        let (input, output) = (request.most_input_tokens, request.most_output_tokens);
        let mut reserved = None;
        if let Some(budget) = permit.budget {
            let (amount, period_end) = (amount(permit.prices, input, output), budget.period.end(time));
            let reservation = *reserved.insert(Reservation { amount, period_end });
            budgets.reserve(actor.token, budget, request_id, reservation).await?.map_err(deny)?;
        }
        let started = ModelStarted {
            node: gateway.log.fleet().stamp(),
            request_id,
            provider: permit.provider.name.clone(),
            model: permit.model.clone(),
            revision: view.revision,
            project: permit.project.cloned(),
            session: self.session.clone(),
            reserved,
        };
        let meter = Meter {
            gateway: gateway.clone(),
            actor,
            request_id,
            model: permit.model.clone(),
            prices: permit.prices,
            allowance: permit.budget.map(|_| (input, output)),
            began: Instant::now(),
            reported: None,
            written: 0,
            _seat: seat,
        };
        let endpoint = self.endpoint(permit).await;
        match gateway.log.append_durably(&Event { time, ..Event::new(Some(actor), started) }).await {
            Ok(()) => Ok((meter, endpoint)),
            Err(LogError::Unavailable(_)) => {
                budgets.settle(actor.token, request_id, None);
                Err(unrecorded().into())
            }
            Err(_) => Err(meter.fail(unrecorded())),
        }
    }

    async fn endpoint(&self, permit: ModelPermit<'_>) -> Result<Endpoint, Failure> {
        let unreachable = |why: &str| Failure::new(Outcome::NotSent, Cause::Unreachable, why);
        let stored = self.gateway.log.vault().get(permit.provider.config.connection).await;
        let connection: ProviderConnection =
            stored.ok().flatten().ok_or_else(|| unreachable("its provider has just been changed"))?;
        connection.endpoint(self.gateway.settings.allow_insecure_mcp).map_err(|why| unreachable(&why))
    }
}

async fn whole(reply: Posted, mut meter: Meter) -> Result<Answer, ModelError> {
    let status = reply.status();
    let passed = PASSED_HEADERS.map(|name| Some((name.parse().ok()?, reply.headers().get(name)?.clone())));
    let headers = passed.into_iter().flatten().collect();
    let body = match reply.whole().await {
        Ok(body) => body,
        Err(error) => return Err(meter.fail(error.into())),
    };
    let glance = serde_json::from_slice::<Glance>(&body).ok();
    let said_error = glance.as_ref().is_some_and(|glance| glance.error.is_some());
    glance.iter().for_each(|glance| meter.note(glance));
    let failure = |outcome, cause, advice| {
        Failure::new(outcome, cause, format_args!("the provider answered HTTP {}{advice}", status.as_u16()))
    };
    match status.as_u16() {
        // Such an error may quote the provider's key, and would read as a fault of the caller's own.
        401 | 403 => {
            Err(meter.fail(failure(Outcome::NotSent, Cause::CredentialRefused, "; check its api_key")))
        }
        // Whatever its body says, the model behind the provider's proxy may have run on.
        504 => Err(meter.fail(failure(Outcome::Unknown, Cause::TimedOut, ""))),
        200..=299 | 400.. if said_error => {
            meter.finish(Outcome::Error, Some(Cause::ProviderError));
            Ok(Answer::Whole(status, headers, body))
        }
        200..=299 if glance.is_some() => {
            meter.finish(Outcome::Ok, None);
            Ok(Answer::Whole(status, headers, body))
        }
        301 | 307 | 308 | 404 | 405 => {
            Err(meter.fail(failure(Outcome::NotSent, Cause::RequestRefused, "; check its base_url")))
        }
        400..500 | 503 => {
            meter.finish(Outcome::Error, Some(Cause::ProviderError));
            let said = format!("the provider said: {:.1000}", String::from_utf8_lossy(&body));
            let error = ModelError(Problem::new(status, "provider_error", said));
            Ok(Answer::Whole(status, headers, error.body().to_string().into()))
        }
        _ => Err(meter.fail(failure(Outcome::Unknown, Cause::BadReply, ", with no completion"))),
    }
}
