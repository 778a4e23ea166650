//! One stream of the log as one viewer may see it, live. Nothing is read until it is asked for, so a slow
//! viewer falls behind without losing an event or holding anyone up.

mod seats;
mod source;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

pub use seats::Seats;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use toolgate_events::{
    Actor, Revision, Stream,
    control::{Permission, TokenKind},
    now,
};
use toolgate_projections::activity::{ActivityItem, ActivityQuery, Visibility};
use utoipa::ToSchema;

use self::{
    seats::Seat,
    source::{Logged, Source},
};
use crate::{
    commands::CommandError,
    gateway::Gateway,
    http::{Problem, auth},
    log::Start,
    timeline::TimelineError,
};

/// How many events are judged on one look at the rules.
const CHUNK: usize = 256;
/// How long `next` waits for an event.
const QUIET: Duration = Duration::from_secs(15);

#[derive(Serialize, ToSchema)]
pub struct FeedEntry {
    /// The event's place in its stream.
    pub sequence: u64,
    /// The event as it is logged, less any names that `call` withholds.
    #[schema(value_type = Object)]
    pub event: Box<RawValue>,
    /// The Activity item of the event's call as it stands now, which may be later than the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<ActivityItem>,
}

pub struct Feed {
    gateway: Arc<Gateway>,
    actor: Actor,
    stream: Stream,
    query: ActivityQuery,
    source: Source,
    rules: watch::Receiver<Revision>,
    /// Read, and not yet judged.
    waiting: VecDeque<Logged>,
    read: u64,
    /// The source has reached `until`.
    exhausted: bool,
    _seat: Seat,
}

impl Feed {
    /// Begins `after` a sequence; else at the query's `since`; else now. The query's other filters apply to
    /// the calls of the activity stream.
    pub async fn open(
        gateway: Arc<Gateway>,
        actor: Actor,
        stream: Stream,
        query: ActivityQuery,
        after: Option<u64>,
    ) -> Result<Self, Problem> {
        let rules = gateway.log.control().changes();
        rights(&gateway, actor, stream)?;
        let seat = gateway.feeds.take(actor.member)?;
        let head = gateway.log.head(stream).await?;
        let (start, read) = match (after, query.since) {
            (Some(after), _) if after > head => {
                let detail = "that event lies past the end of the stream, which may have been restored";
                return Err(Problem::bad_request("unknown_event", detail));
            }
            (Some(after), _) => (Start::After(after), after),
            (None, Some(since)) => (Start::Since(since.clamp(Default::default(), now())), 0),
            (None, None) => (Start::After(head), head),
        };
        let source = Source::open(&gateway.log, stream, start);
        let waiting = VecDeque::new();
        Ok(Self {
            gateway,
            actor,
            stream,
            query,
            source,
            rules,
            waiting,
            read,
            exhausted: false,
            _seat: seat,
        })
    }

    /// Where a later feed resumes, once it has all that `next` returned.
    pub fn position(&self) -> u64 {
        self.waiting.front().map_or(self.read, |event| event.sequence - 1)
    }

    /// The next entries, which are none after a quiet while. `None` once the query's `until` is reached.
    pub async fn next(&mut self) -> Result<Option<Vec<FeedEntry>>, Problem> {
        let mut quiet = std::pin::pin!(sleep(self.patience()));
        loop {
            let entries = self.judge().await?;
            if !entries.is_empty() {
                return Ok(Some(entries));
            } else if !self.waiting.is_empty() {
                continue;
            } else if self.exhausted {
                return Ok(None);
            }
            let is_over = self.query.until.is_some_and(|until| until <= now());
            let head = if is_over { Some(self.gateway.log.head(self.stream).await?) } else { None };
            if head.is_some_and(|head| head <= self.read) {
                return Ok(None);
            }
            let page = tokio::select! {
                page = self.source.next() => page?,
                _ = self.rules.changed() => continue,
                () = &mut quiet => return Ok(Some(entries)),
            };
            self.waiting.extend(page.events.into_iter().filter(|event| event.sequence > self.read));
            (self.read, self.exhausted) = (self.read.max(page.position), is_over && page.caught_up);
            self.await_rules().await?;
        }
    }

    /// A change is judged by the rules that it made, so that nobody reads on past their own demotion.
    async fn await_rules(&mut self) -> Result<(), Problem> {
        let Some(last) = self.waiting.back().filter(|_| self.stream == Stream::Control) else {
            return Ok(());
        };
        let in_force = timeout(QUIET, self.rules.wait_for(|revision| *revision >= last.sequence)).await;
        in_force
            .map(drop)
            .map_err(|_| Problem::unavailable("log_unavailable", "the rules lag behind the log"))
    }

    fn patience(&self) -> Duration {
        let left = self.query.until.and_then(|until| (until - now()).to_std().ok());
        left.map_or(QUIET, |left| left.min(QUIET))
    }

    /// Takes some of the waiting events, and keeps those that the viewer may see by the rules of this moment.
    async fn judge(&mut self) -> Result<Vec<FeedEntry>, Problem> {
        let store = match self.waiting.back().filter(|_| self.stream == Stream::Activity) {
            Some(last) => Some(self.gateway.timeline.at(last.sequence).await?),
            None => None,
        };
        let visibility = rights(&self.gateway, self.actor, self.stream)?;
        let events = Vec::from_iter(self.waiting.drain(..self.waiting.len().min(CHUNK)));
        let entry = |event: Logged, call| FeedEntry { sequence: event.sequence, event: event.json, call };
        let Some(store) = store else {
            let ActivityQuery { since, until, .. } = self.query;
            let inside =
                |time| since.is_none_or(|since| since <= time) && until.is_none_or(|until| time < until);
            return Ok(events
                .into_iter()
                .filter(|event| inside(event.time))
                .map(|event| entry(event, None))
                .collect());
        };
        // An ending names no project, and may name no member. Its call's row decides who sees it.
        let calls = Vec::from_iter(events.iter().map(Logged::call));
        let named = Vec::from_iter(calls.iter().flatten().copied());
        let items = store.among(&named, &visibility, &self.query).await;
        let items: HashMap<_, _> =
            items.map_err(TimelineError::from)?.into_iter().map(|item| (item.request_id, item)).collect();
        let events = events.into_iter().zip(calls);
        let events = events.filter_map(|(event, call)| {
            let call = items.get(&call?)?;
            let event = if visibility.conceals(call) { event.told_as(call) } else { event };
            Some(entry(event, Some(call.clone())))
        });
        Ok(events.collect())
    }
}

/// Which calls the token's holder may see now, if they may read this stream at all.
pub fn rights(gateway: &Gateway, actor: Actor, stream: Stream) -> Result<Visibility, Problem> {
    let view = gateway.view();
    let member = auth::admit(&view, actor, TokenKind::Api)?.member;
    if stream != Stream::Activity && !member.has(Permission::AuditRead) {
        return Err(CommandError::Forbidden(Permission::AuditRead).into());
    }
    Ok(Visibility::of(member, &view, now()))
}
