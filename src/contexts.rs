//! Conversations: opens them, records what their searches selected, and keeps both alive while in use.

mod handle;

use std::{sync::Arc, time::Duration};

pub use handle::Handle;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};
use toolgate_events::{
    Actor, ContextId, Event, Revision, SessionEvent, Stream, Timestamp, now,
    sessions::{ActionsSelected, ContextClosed, ContextOpened, ContextRenewed, SelectedAction},
};
use toolgate_projections::{Context, Permit, Selection, SessionView};

use crate::{
    gateway::{Work, settings::Limits},
    log::{Log, LogError, Reader, Start},
    peers::Line,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Contexts {
    log: Log,
    view: SessionView,
    limits: Limits,
    closings: watch::Sender<()>,
    /// Encoded events, which reach other nodes sooner this way than through the stream.
    line: Arc<Line<String, ()>>,
    /// How far the stream has been read. Only a shared one is followed.
    position: watch::Sender<u64>,
    /// When the last catching up began. It serves every miss from before that.
    caught_up: Mutex<Instant>,
}

impl Contexts {
    pub async fn open(log: Log, limits: Limits, work: &Work) -> Result<Arc<Self>, LogError> {
        // Far enough back for the oldest live selection, and for the context that it was made in.
        let horizon = now() - limits.selection_lifetime - limits.context_lifetime;
        let mut reader = log.read::<SessionEvent>(Start::Since(horizon));
        let view = SessionView::default();
        let position = loop {
            let batch = reader.next().await?;
            batch.events.iter().for_each(|recorded| view.apply(&recorded.event));
            if batch.caught_up {
                break watch::Sender::new(batch.position);
            }
        };
        let (closings, line, caught_up) =
            (watch::Sender::default(), Line::new(&log, "sessions"), Instant::now().into());
        let contexts = Arc::new(Self { log, view, limits, closings, line, position, caught_up });
        let own = contexts.clone();
        contexts.line.answer(work, move |event: String| {
            Event::decode(event.as_bytes()).iter().for_each(|event| own.apply(event));
            std::future::ready(())
        });
        if contexts.log.fleet().is_shared() {
            work.in_background(contexts.clone().follow(reader));
        }
        work.in_background(contexts.clone().sweep());
        Ok(contexts)
    }

    /// Many clients never close a session, so a token at its limit loses its stalest one and is not locked out.
    pub async fn begin(&self, actor: Actor, context: ContextId) -> Result<(), LogError> {
        self.record(actor, ContextOpened { context, expires_at: now() + self.limits.context_lifetime })
            .await?;
        for stale in self.view.excess(actor.token, self.limits.max_sessions_per_token) {
            self.record(actor, ContextClosed { context: stale }).await?;
        }
        Ok(())
    }

    /// The context, if it is open and the actor's own.
    pub async fn enter(&self, actor: Actor, id: ContextId) -> Option<Context> {
        let context = match self.view.enter(id, actor.token, now()) {
            Some(context) => context,
            None => Box::pin(self.enter_afresh(actor, id)).await?,
        };
        if let Some(expires_at) = renewal(context.expires_at, self.limits.context_lifetime) {
            report_failed_renewal(
                Box::pin(self.record(actor, ContextRenewed { context: id, expires_at })).await,
            );
        }
        Some(context)
    }

    /// The context with whatever other nodes have recorded by now. For use before anything is refused for a lack.
    pub async fn enter_afresh(&self, actor: Actor, id: ContextId) -> Option<Context> {
        if self.log.fleet().is_shared() {
            drop(timeout(CATCH_UP_TIMEOUT, self.catch_up()).await);
        }
        self.view.enter(id, actor.token, now())
    }

    /// Returns once no live node lets the context be entered.
    pub async fn end(&self, actor: Actor, context: ContextId) -> Result<(), LogError> {
        let event = self.store(actor, ContextClosed { context }).await?;
        self.line.ask_all(&encoded(&event)).await;
        Ok(())
    }

    /// Resolves once the context is closed. Waiting for that counts as using it.
    pub async fn ended(&self, actor: Actor, id: ContextId) {
        let mut closings = self.closings.subscribe();
        while self.enter(actor, id).await.is_some() {
            drop(timeout(self.limits.context_lifetime / 4, closings.changed()).await);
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
        let event = self.store(actor, data).await?;
        if self.log.fleet().is_shared() {
            Box::pin(self.line.tell(&encoded(&event))).await;
        }
        Ok(())
    }

    async fn store(
        &self,
        actor: Actor,
        data: impl Into<SessionEvent>,
    ) -> Result<Event<SessionEvent>, LogError> {
        let event = Event::new(Some(actor), data);
        self.log.append(&event).await?;
        self.apply(&event);
        Ok(event)
    }

    /// An event may be applied more than once.
    fn apply(&self, event: &Event<SessionEvent>) {
        self.view.apply(event);
        if matches!(event.data, SessionEvent::ContextClosed(_)) {
            self.closings.send_replace(());
        }
    }

    /// However many ids are guessed, NATS has one question of this node's at a time.
    async fn catch_up(&self) {
        let missed = Instant::now();
        let mut began = self.caught_up.lock().await;
        if *began <= missed {
            let now = Instant::now();
            if let Ok(head) = self.log.head(Stream::Sessions).await {
                drop(self.position.subscribe().wait_for(|position| *position >= head).await);
            }
            *began = now;
        }
    }

    async fn follow(self: Arc<Self>, mut reader: Reader<SessionEvent>) {
        loop {
            match reader.next().await {
                Ok(batch) => {
                    batch.events.iter().for_each(|recorded| self.apply(&recorded.event));
                    self.position.send_replace(batch.position);
                }
                Err(error) => return self.log.fail(error),
            }
        }
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            self.view.sweep(now());
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

fn encoded(event: &Event<SessionEvent>) -> String {
    String::from_utf8_lossy(&event.encode()).into()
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
