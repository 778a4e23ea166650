//! The control stream: commands append to it, and its view decides every call.

use std::{mem, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::{
    sync::{Mutex, OwnedMutexGuard, watch},
    time::{Instant, sleep, timeout},
};
use toolgate_events::{Actor, ControlEvent, Event, Revision, SecretId, Stream};
use toolgate_projections::ControlView;

use super::{
    Fleet, LogError, Milestones, Past, Vault,
    chain::Head,
    error::Fault,
    history::History,
    keys::Keys,
    nats::{Cursor, Outgoing, PATIENCE, Page, RETRY, Start},
    store::Store,
};

/// How long one request for a missing event may take.
const FETCH: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Control(Arc<Shared>);

struct Shared {
    store: Store,
    keys: Arc<Keys>,
    vault: Vault,
    fleet: Fleet,
    halt: Fault,
    view: ArcSwap<ControlView>,
    changes: watch::Sender<Revision>,
    state: Arc<Mutex<State>>,
    milestones: parking_lot::Mutex<Milestones<History>>,
}

struct State {
    history: History,
    /// The stream may hold more than the history, so the next command reads it first.
    behind: bool,
    /// Released vault entries that are still on the disk.
    to_erase: Vec<SecretId>,
    /// The retention that the streams are known to have.
    retention_days: Option<u32>,
}

impl Control {
    /// Replays the stream to its head.
    pub(super) async fn load(
        store: Store,
        keys: Arc<Keys>,
        vault: Vault,
        fleet: Fleet,
    ) -> Result<Self, LogError> {
        let history = History::new(keys.public());
        let milestones = Milestones::new(history.clone()).into();
        let state = State { history, behind: true, to_erase: Vec::new(), retention_days: None };
        let control = Self(Arc::new(Shared {
            store,
            keys,
            vault,
            fleet,
            halt: Fault::default(),
            view: ArcSwap::default(),
            changes: watch::Sender::new(0),
            state: Arc::new(Mutex::new(state)),
            milestones,
        }));
        let mut state = control.0.state.lock().await;
        control.catch_up(&mut state).await?;
        control.tidy(&mut state).await?;
        drop(state);
        Ok(control)
    }

    pub fn view(&self) -> Arc<ControlView> {
        self.0.view.load_full()
    }

    /// Holds the revision of the view, and changes after it.
    pub fn changes(&self) -> watch::Receiver<Revision> {
        self.0.changes.subscribe()
    }

    /// Appends the event that `decide` makes of the current view, deciding again if the stream has moved on.
    /// Returns the view at that event once it is durable and in force on every node, or the current view if there is none.
    /// If the caller stops waiting, an append that has begun still takes effect.
    pub async fn commit<E: From<LogError>>(
        &self,
        actor: Option<Actor>,
        decide: impl FnMut(&ControlView) -> Result<Option<ControlEvent>, E> + Send,
    ) -> Result<Arc<ControlView>, E> {
        let (mut decide, mut refused_at, mut is_new) = (decide, None, false);
        let noting = |view: &ControlView| {
            let decision = decide(view);
            (refused_at, is_new) =
                (decision.is_err().then_some(view.revision), matches!(decision, Ok(Some(_))));
            decision
        };
        let outcome = self.commit_here(actor, noting).await;
        // "Already revoked" and "no such member" must hold everywhere too: the first try may have ended in doubt.
        if let Some(revision) = outcome.as_ref().map_or(refused_at, |view| Some(view.revision)) {
            let enforced = self.0.fleet.enforce(revision).await;
            enforced.map_err(|error| if is_new { error } else { error.repeatable() })?;
        }
        outcome
    }

    /// For a vault entry that no event refers to, and that could not be erased now.
    pub async fn erase_later(&self, id: SecretId) {
        self.0.state.lock().await.to_erase.push(id);
    }

    /// Returns once the view has reached a revision that another node has written, however long that takes.
    pub async fn reach(&self, revision: Revision) {
        let mut changes = self.changes();
        // The follower's consumer may be on a server that has just died, and it takes seconds to find out.
        while timeout(RETRY / 4, changes.wait_for(|&applied| applied >= revision)).await.is_err() {
            let mut state = self.0.state.lock().await;
            if self.0.store.nats.is_cluster {
                // What a faulty replica passed off as foreign may be the very event.
                state.history.position = state.history.view.revision;
            }
            let fetched = self.fetch(&mut state).await;
            drop(state);
            if fetched.is_err() {
                sleep(RETRY).await;
            }
        }
    }

    async fn commit_here<E: From<LogError>>(
        &self,
        actor: Option<Actor>,
        mut decide: impl FnMut(&ControlView) -> Result<Option<ControlEvent>, E> + Send,
    ) -> Result<Arc<ControlView>, E> {
        let deadline = Instant::now() + 2 * PATIENCE;
        while Instant::now() < deadline {
            let mut state = self.0.state.clone().lock_owned().await;
            self.check()?;
            if state.behind && self.0.store.nats.is_cluster {
                self.fetch(&mut state).await?;
            } else if state.behind {
                self.catch_up(&mut state).await?;
            }
            let Some(data) = decide(&state.history.view)? else { return Ok(self.view()) };
            let extended = state.history.extended(&self.0.keys, Event::new(actor, data));
            let (message, next) = extended.map_err(|error| LogError::Invalid(error.to_string()))?;
            let append = tokio::spawn(self.clone().append(state, message, next));
            if let Some(view) = append.await.map_err(LogError::uncertain)?? {
                return Ok(view);
            }
        }
        Err(LogError::unavailable("someone else keeps writing to the control stream").into())
    }

    /// Replays up to the present, from a recent revision of which `is_early` holds, or else from the beginning.
    /// It must hold of every revision before one that it holds of.
    pub fn past(&self, is_early: impl Fn(&ControlView) -> bool) -> Past {
        let history = self.0.milestones.lock().last_where(|history| is_early(&history.view)).clone();
        Past::new(&self.0.store.reads, history, self.view().revision)
    }

    /// The first revision that a replay can begin at, and of which `is_early` no longer holds.
    pub fn first_milestone_after(&self, is_early: impl Fn(&ControlView) -> bool) -> Option<Revision> {
        let milestones = self.0.milestones.lock();
        milestones.first_after(|history| is_early(&history.view)).map(|history| history.view.revision)
    }

    pub(super) async fn head(&self) -> Head {
        self.0.state.lock().await.history.head()
    }

    pub(super) fn check(&self) -> Result<(), LogError> {
        self.0.halt.check()?;
        self.0.fleet.check()?;
        self.0.store.nats.check()
    }

    /// Takes in what reaches the stream by another way than a confirmed commit, until it halts.
    pub(super) async fn follow(self) {
        let mut position = self.0.state.lock().await.history.position;
        let mut cursor = self.cursor(position);
        while self.0.halt.check().is_ok() {
            let Ok(page) = cursor.next().await else {
                sleep(RETRY).await;
                continue;
            };
            let mut state = self.0.state.lock().await;
            let after = mem::replace(&mut position, page.position);
            // A page that begins beyond the history, which has been set back, would leave a gap.
            let absorbed = if after > state.history.position {
                Err(LogError::unavailable("the history was set back"))
            } else {
                self.absorb(&mut state, &page, after).await
            };
            match absorbed {
                Ok(()) => {}
                Err(LogError::Unavailable(_)) => {
                    position = state.history.position;
                    cursor = self.cursor(position);
                    drop(state);
                    sleep(FETCH).await;
                    continue;
                }
                Err(_) => return,
            }
            self.tidy_or_warn(&mut state).await;
        }
    }

    /// `None` if the stream had moved on.
    async fn append(
        self,
        mut state: OwnedMutexGuard<State>,
        message: Outgoing,
        next: History,
    ) -> Result<Option<Arc<ControlView>>, LogError> {
        state.behind = true;
        if !self.0.store.nats.append_after(state.history.position, message).await? {
            return Ok(None);
        }
        self.0.store.disk.sync(Stream::Control, next.position).await?;
        (state.history, state.behind) = (next, false);
        self.publish(&mut state);
        self.tidy_or_warn(&mut state).await;
        Ok(Some(self.view()))
    }

    async fn catch_up(&self, state: &mut State) -> Result<(), LogError> {
        let mut cursor = self.cursor(state.history.position);
        while state.behind {
            let page = cursor.next_patiently().await?;
            self.absorb(state, &page, state.history.position).await?;
            state.behind = !page.caught_up;
        }
        Ok(())
    }

    /// Reads what is new one event at a time, which needs no consumer.
    async fn fetch(&self, state: &mut State) -> Result<(), LogError> {
        let reads = &self.0.store.reads;
        loop {
            let after = state.history.position;
            let next = reads.within(FETCH, reads.next_message(Stream::Control.name(), ">", after));
            let Some(message) = next.await.map_err(LogError::repeatable)? else { return Ok(()) };
            let page = Page { position: message.sequence, messages: vec![message], caught_up: false };
            self.absorb(state, &page, after).await?;
        }
    }

    fn cursor(&self, after: u64) -> Cursor {
        Cursor::new(self.0.store.reads.clone(), Stream::Control.name(), Start::After(after))
    }

    /// Puts in force the page that was read after the sequence `after`, once it is on the disk.
    async fn absorb(&self, state: &mut State, page: &Page, after: u64) -> Result<(), LogError> {
        let halt = |cause| self.0.halt.raise(LogError::Halted(cause));
        self.0.halt.check()?;
        if page.position < after {
            return Err(halt(format!("the control stream has lost the events after {}", page.position)));
        }
        self.0.store.disk.sync(Stream::Control, page.position).await?;
        let milestone =
            |history: &History| self.0.milestones.lock().offer(history.position, || history.kept());
        let before = self.0.store.nats.is_cluster.then(|| state.history.clone());
        if let Err(cause) = state.history.read(&page.messages, page.position, milestone) {
            let Some(before) = before else { return Err(halt(cause)) };
            // One replica may be at fault, so reading begins again after the last good event. If the gap is
            // real, the announced revision is never reached, and this node gets no lease.
            state.history = before;
            state.history.position = state.history.view.revision;
            tracing::warn!("the control stream is read again: {cause}");
            return Err(LogError::unavailable(cause));
        }
        self.publish(state);
        Ok(())
    }

    /// Puts the history's view in force.
    fn publish(&self, state: &mut State) {
        // Every node erases, since the one that committed may die first. The replay at start finds what is left.
        let is_news = self.0.fleet.is_shared() && self.0.fleet.check().is_ok();
        state
            .to_erase
            .extend(state.history.released.drain(..).filter(|&id| self.0.vault.forget(id) || is_news));
        let view = &state.history.view;
        if view.revision != self.0.view.load().revision {
            self.0.view.store(Arc::new(view.clone()));
            self.0.changes.send_replace(view.revision);
        }
        self.0.milestones.lock().offer(state.history.position, || state.history.kept());
    }

    /// Does what the view asks of the other streams.
    async fn tidy(&self, state: &mut State) -> Result<(), LogError> {
        while let Some(&id) = state.to_erase.last() {
            self.0.vault.erase(id).await?;
            state.to_erase.pop();
        }
        let days = state.history.view.retention_days;
        if !self.0.fleet.is_on_duty() {
            state.retention_days = None;
        } else if state.retention_days != Some(days) {
            self.0.store.retain(days).await?;
            state.retention_days = Some(days);
        }
        Ok(())
    }

    /// The event is in force whatever happens here, and the follower tries again every few seconds.
    async fn tidy_or_warn(&self, state: &mut State) {
        if let Err(error) = self.tidy(state).await {
            tracing::warn!("erasing released secrets or applying the retention is put off: {error}");
        }
    }
}
