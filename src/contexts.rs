//! Conversations: opens them, records what their searches selected, and keeps both alive while in use.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, Serializer};
use tokio::sync::watch;
use toolgate_events::{
    Actor, ContextId, Digest, Event, Revision, SessionEvent, Timestamp, now,
    sessions::{ActionsSelected, ContextClosed, ContextOpened, ContextRenewed, SelectedAction},
};
use toolgate_projections::{Context, Permit, Selection, SessionView};

use crate::{
    gateway::{Work, settings::Limits},
    log::{Log, LogError, Start},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub struct Contexts {
    log: Log,
    view: SessionView,
    limits: Limits,
    closings: watch::Sender<()>,
}

/// A context's name for a client without a session: `c` and nine digits, which cost a model few tokens.
/// It is no secret, since under another token it names another context.
#[derive(Clone, Copy)]
pub struct Handle(u32);

impl Handle {
    pub fn generate() -> Self {
        Self(uuid::Uuid::new_v4().as_fields().0 % 1_000_000_000)
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.trim().strip_prefix('c')?.parse().ok().map(Self)
    }

    /// Derived, so that handles need no record of their own.
    pub fn context(self, actor: Actor) -> ContextId {
        let Digest(hash) = Digest::of([&actor.token.0.as_bytes()[..], &self.0.to_be_bytes()].concat());
        ContextId(uuid::Builder::from_custom_bytes(std::array::from_fn(|index| hash[index])).into_uuid())
    }
}

impl Serialize for Handle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("c{:09}", self.0))
    }
}

impl Contexts {
    pub async fn open(log: Log, limits: Limits, work: &Work) -> Result<Arc<Self>, LogError> {
        // Far enough back for the oldest live selection, and for the context that it was made in.
        let horizon = now() - limits.selection_lifetime - limits.context_lifetime;
        let mut reader = log.read::<SessionEvent>(Start::Since(horizon));
        let view = SessionView::default();
        loop {
            let batch = reader.next().await?;
            batch.events.iter().for_each(|recorded| view.apply(&recorded.event));
            if batch.caught_up {
                break;
            }
        }
        let contexts = Arc::new(Self { log, view, limits, closings: watch::Sender::default() });
        work.in_background(contexts.clone().sweep());
        Ok(contexts)
    }

    /// Many clients never close a session, so a token at its limit loses its stalest one and is not locked out.
    pub async fn begin(&self, actor: Actor, context: ContextId) -> Result<(), LogError> {
        self.record(actor, ContextOpened { context, expires_at: now() + self.limits.context_lifetime })
            .await?;
        for stale in self.view.excess(actor.token, self.limits.max_sessions_per_token) {
            self.end(actor, stale).await?;
        }
        Ok(())
    }

    /// The context, if it is open and the actor's own.
    pub async fn enter(&self, actor: Actor, id: ContextId) -> Option<Context> {
        let context = self.view.enter(id, actor.token, now())?;
        if let Some(expires_at) = renewal(context.expires_at, self.limits.context_lifetime) {
            report_failed_renewal(self.record(actor, ContextRenewed { context: id, expires_at }).await);
        }
        Some(context)
    }

    pub async fn end(&self, actor: Actor, context: ContextId) -> Result<(), LogError> {
        self.record(actor, ContextClosed { context }).await?;
        self.closings.send_replace(());
        Ok(())
    }

    /// Resolves once the context is closed. Waiting for that counts as using it.
    pub async fn ended(&self, actor: Actor, id: ContextId) {
        let mut closings = self.closings.subscribe();
        while self.enter(actor, id).await.is_some() {
            drop(tokio::time::timeout(self.limits.context_lifetime / 4, closings.changed()).await);
        }
    }

    pub async fn select(
        &self,
        actor: Actor,
        context: ContextId,
        revision: Revision,
        permits: &[Permit<'_>],
    ) -> Result<(), LogError> {
        let actions = permits.iter().map(|permit| SelectedAction {
            server: permit.server().name.clone(),
            tool: permit.definition().name.clone(),
            definition: permit.definition().digest,
        });
        let expires_at = now() + self.limits.selection_lifetime;
        self.record(actor, ActionsSelected { context, revision, actions: actions.collect(), expires_at })
            .await
    }

    pub async fn keep_selected(
        &self,
        actor: Actor,
        context: ContextId,
        selection: Selection,
        permit: Permit<'_>,
    ) {
        if renewal(selection.expires_at, self.limits.selection_lifetime).is_some() {
            report_failed_renewal(self.select(actor, context, selection.revision, &[permit]).await);
        }
    }

    async fn record(&self, actor: Actor, data: impl Into<SessionEvent>) -> Result<(), LogError> {
        let event = Event::new(Some(actor), data);
        self.log.append(&event).await?;
        self.view.apply(&event);
        Ok(())
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            self.view.sweep(now());
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

/// The new expiry of something that is used past half of its life.
fn renewal(expires_at: Timestamp, lifetime: Duration) -> Option<Timestamp> {
    let now = now();
    (expires_at < now + lifetime / 2).then(|| now + lifetime)
}

/// What was to be renewed still holds, and its next use tries again.
fn report_failed_renewal(outcome: Result<(), LogError>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a renewal was not recorded");
    }
}
