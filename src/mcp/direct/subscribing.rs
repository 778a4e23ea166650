//! Resource subscriptions and changes of a server's lists: a legacy session's, and a 2026-07-28 stream's.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use futures_util::{StreamExt, future::join_all, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolgate_events::{ContextId, TokenId};

use super::{
    handover::{Handovers, Wish, grant},
    reading::refused,
    subscriber::{MAX_RESOURCES, Subscriber, too_many},
};
use crate::{
    calls::Refusal,
    gateway::Work,
    json,
    log::Log,
    mcp::{
        conversation::{Conversation, Offer},
        shares::{Share, Shares},
        transport::{Answer, Change, Changes, Era, Filter, RpcError},
    },
    peers::Line,
    upstream::Topic,
};

const MAX_SUBSCRIPTIONS: usize = 20_000;
const MAX_PER_TOKEN: usize = 2_000;
/// A session that has had no stream open for this long loses its subscriptions.
const UNATTENDED_MINUTES: u32 = 10;

/// The legacy sessions' subscribers, which outlast a request.
pub struct Subscribers {
    sessions: Arc<DashMap<Key, Arc<Subscriber>>>,
    pub(super) line: Arc<Handovers>,
    places: Arc<Semaphore>,
    shares: Shares,
    /// Of both eras.
    pub(in crate::mcp) streams: Shares,
}

/// A session, and a server's name.
pub(super) type Key = (ContextId, String);
/// One subscription's part of the gateway's limit, and of its token's.
pub(super) type Place = (OwnedSemaphorePermit, Share);

impl Subscribers {
    pub fn open(log: &Log, work: &Work) -> Self {
        let (sessions, shares, streams) = Default::default();
        let (places, line) = (Semaphore::new(MAX_SUBSCRIPTIONS).into(), Line::new(log, "subscriptions"));
        let subscribers = Self { sessions, places, shares, streams, line };
        let sessions = subscribers.sessions.clone();
        subscribers.line.answer(work, move |(key, wish): (Key, Wish)| {
            grant(sessions.get(&key).map(|own| own.clone()), wish)
        });
        subscribers
    }

    pub(super) fn reserve(&self, token: TokenId) -> Result<Place, RpcError> {
        let reached = |whose, most| {
            RpcError::internal(format_args!("{whose} limit of {most} subscriptions is reached"))
        };
        let share =
            self.shares.take(token, MAX_PER_TOKEN).ok_or_else(|| reached("this token's", MAX_PER_TOKEN))?;
        let place = self.places.clone().try_acquire_owned();
        Ok((place.map_err(|_| reached("the gateway's", MAX_SUBSCRIPTIONS))?, share))
    }

    async fn unattended(&self, key: &Key) {
        let mut minutes = 0;
        while minutes < UNATTENDED_MINUTES {
            tokio::time::sleep(Duration::from_mins(1)).await;
            let in_use = self.sessions.get(key).is_some_and(|held| Arc::strong_count(held.value()) > 1);
            minutes = if in_use { 0 } else { minutes + 1 };
        }
    }
}

impl Conversation {
    /// A legacy client's `resources/subscribe`, or else its `resources/unsubscribe`.
    pub(in crate::mcp) async fn set_subscribed(&self, uri: &str, is_wanted: bool) -> Answer {
        let found = self.subscriber().zip(self.context.as_ref());
        let ((server, subscriber), context) = found.ok_or_else(|| refused(Refusal::not_allowed()))?;
        let (all, key) = (&self.gateway.subscribers, (context.id, server.into()));
        if is_wanted {
            all.subscribe(&key, &subscriber, uri).await?;
        } else {
            all.unsubscribe(&key, &subscriber, uri).await;
        }
        Ok(json::literal("{}").to_owned())
    }

    /// The server's changes for one stream. What will not be reported is taken out of `filter`.
    pub(in crate::mcp) async fn watch_server(&self, filter: &mut Filter) -> Result<Changes, RpcError> {
        let mut uris = std::mem::take(&mut filter.resource_subscriptions);
        if uris.len() > MAX_RESOURCES {
            return Err(too_many());
        }
        let Some((server, subscriber)) = self.subscriber() else {
            (filter.resources_list_changed, filter.prompts_list_changed) = (false, false);
            return Ok(stream::empty().boxed());
        };
        if let Some(context) = &self.context {
            self.gateway.subscribers.gather(&(context.id, server.into()), &subscriber).await;
        } else {
            // Only a client without a session is told what it will hear of.
            let offered = self.readable(&self.gateway.view(), server).await;
            filter.resources_list_changed &= offered.resource_changes;
            filter.prompts_list_changed &= offered.prompt_changes;
        }
        let mut verdicts = join_all(uris.iter().map(|uri| subscriber.subscribe(uri))).await.into_iter();
        uris.retain(|_| verdicts.next().is_some_and(|verdict| verdict.is_ok()));
        filter.resource_subscriptions = uris;
        let mut lists = Vec::new();
        for (list, is_wanted) in
            [(Topic::Resources, filter.resources_list_changed), (Topic::Prompts, filter.prompts_list_changed)]
        {
            if is_wanted {
                lists.push(subscriber.follow_list(list).await);
            }
        }
        let changes = stream::unfold((subscriber, lists), |held| async move {
            Some((Change::Server(held.0.next().await), held))
        });
        Ok(changes.boxed())
    }

    /// The session's subscriber, or without a session a new one. `None` unless the caller reaches one server here.
    fn subscriber(&self) -> Option<(&str, Arc<Subscriber>)> {
        let Offer::Server(server) = &self.offer else { return None };
        let (gateway, actor) = (&self.gateway, self.actor);
        self.offered(&gateway.view()).next()?;
        let Some(context) = &self.context else {
            return Some((server, Subscriber::new(gateway.clone(), actor, server, Era::Modern)));
        };
        let key = (context.id, server.clone());
        let held = gateway.subscribers.sessions.entry(key.clone()).or_insert_with(|| {
            let owner = gateway.clone();
            gateway.work.in_background(async move {
                let closing = owner.work.closing();
                tokio::select! {
                    () = owner.contexts.ended(actor, key.0) => {}
                    () = owner.subscribers.unattended(&key) => {}
                    () = closing => {}
                }
                owner.subscribers.sessions.remove(&key);
            });
            Subscriber::new(gateway.clone(), actor, server, Era::Legacy)
        });
        Some((server, held.clone()))
    }
}
