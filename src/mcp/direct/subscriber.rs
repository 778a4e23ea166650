//! One client's subscriptions at one server. Each is live only while its caller may read, on the caller's own link.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::{Actor, SecretId, activity::ReadKind, now};
use toolgate_projections::{ControlView, ReadPermit, authorize_read};

use super::{
    reading::{refused, upstream_error},
    subscribing::Place,
};
use crate::{
    calls::Refusal,
    gateway::Gateway,
    mcp::{
        transport::{Era, RpcError},
        watch::next_rules,
    },
    upstream::{Backoff, MAX_URI_BYTES, Mailbox, Subscription, Topic},
};

pub const MAX_RESOURCES: usize = 100;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const HEALTH_POLL: Duration = Duration::from_secs(1);

/// Dropping it ends a subscription.
pub type Following = AbortOnDropHandle<()>;
/// The server's connection, and the caller's own credential there.
type Source = (SecretId, Option<SecretId>);

pub struct Subscriber {
    reader: Arc<Reader>,
    resources: Mutex<HashMap<Topic, (Following, Place)>>,
    /// Whether the session's latest stream was opened at this node.
    has_stream: AtomicBool,
}

struct Reader {
    gateway: Arc<Gateway>,
    actor: Actor,
    server: String,
    era: Era,
    mailbox: Arc<Mailbox>,
}

impl Subscriber {
    pub fn new(gateway: Arc<Gateway>, actor: Actor, server: &str, era: Era) -> Arc<Self> {
        let reader = Reader { gateway, actor, server: server.into(), era, mailbox: Arc::default() };
        Arc::new(Self { reader: reader.into(), resources: Mutex::default(), has_stream: false.into() })
    }

    pub async fn subscribe(&self, uri: &str) -> Result<(), RpcError> {
        if uri.len() > MAX_URI_BYTES {
            return Err(RpcError::invalid_params(format_args!("a uri holds at most {MAX_URI_BYTES} bytes")));
        }
        let topic = Topic::Resource(uri.into());
        check_room(&self.resources.lock(), &topic)?;
        let place = self.reader.gateway.subscribers.reserve(self.reader.actor.token)?;
        let first = self.reader.join(&topic).await?;
        let mut resources = self.resources.lock();
        check_room(&resources, &topic)?;
        resources.insert(topic.clone(), (self.reader.follow(topic, Some(first)), place));
        Ok(())
    }

    pub fn unsubscribe(&self, uri: &str) {
        self.resources.lock().remove(&Topic::Resource(uri.into()));
    }

    pub fn has_stream(&self) -> bool {
        self.has_stream.load(SeqCst)
    }

    pub fn take_stream(&self) {
        self.has_stream.store(true, SeqCst);
    }

    /// Ends the subscriptions here, for the node that has the stream now, and returns their URIs.
    pub fn give_up(&self) -> Vec<String> {
        self.has_stream.store(false, SeqCst);
        let uri = |(topic, _)| if let Topic::Resource(uri) = topic { Some(uri.to_string()) } else { None };
        self.resources.lock().drain().filter_map(uri).collect()
    }

    /// Takes up a subscription that another node gave up. As after any gap, its client gets a notice.
    pub fn adopt(&self, uri: &str) {
        let (topic, mut resources) = (Topic::Resource(uri.into()), self.resources.lock());
        let place = self.reader.gateway.subscribers.reserve(self.reader.actor.token);
        if let Ok(place) = check_room(&resources, &topic).and(place) {
            resources.insert(topic.clone(), (self.reader.follow(topic, None), place));
        }
    }

    /// A list that the caller may not read yet is followed from when they may.
    pub async fn follow_list(&self, list: Topic) -> Following {
        let first = self.reader.join(&list).await.ok();
        self.reader.follow(list, first)
    }

    /// The next change that the caller still wants, and may hear of at this moment.
    pub async fn next(&self) -> Topic {
        let Reader { gateway, mailbox, .. } = &*self.reader;
        loop {
            let changed = mailbox.next().await;
            // The rules may be out of date meanwhile.
            while gateway.log.health().is_err() {
                sleep(HEALTH_POLL).await;
            }
            let is_wanted = !matches!(changed, Topic::Resource(_))
                || self.resources.lock().keys().any(|topic| topic.covers(&changed));
            if is_wanted && self.reader.permit(&gateway.view(), &changed).is_ok() {
                return changed;
            }
        }
    }
}

impl Reader {
    fn permit<'v>(&self, view: &'v ControlView, topic: &Topic) -> Result<ReadPermit<'v>, Refusal> {
        let kind = if *topic == Topic::Prompts { ReadKind::Prompt } else { ReadKind::Resource };
        authorize_read(view, self.actor.token, &self.server, kind, now()).map_err(Refusal::of_read)
    }

    async fn join(&self, topic: &Topic) -> Result<(Source, Subscription), RpcError> {
        self.gateway.log.health().map_err(|error| refused(Refusal::not_sent(error)))?;
        let view = self.gateway.view();
        let permit = self.permit(&view, topic).map_err(refused)?;
        let joined = self.gateway.catalog.subscribe(permit, topic.clone(), self.mailbox.clone()).await;
        match joined.map_err(|error| refused(Refusal::not_sent(error)))? {
            Ok(subscription) => Ok((source(permit), subscription)),
            Err(error) => Err(match error.rpc_error() {
                Some(said) => upstream_error(said, self.era),
                None => RpcError::internal(error),
            }),
        }
    }

    fn follow(self: &Arc<Self>, topic: Topic, first: Option<(Source, Subscription)>) -> Following {
        AbortOnDropHandle::new(tokio::spawn(self.clone().keep(topic, first)))
    }

    /// Lets go of the subscription when its permit or its link ends, and takes it up again when there is one.
    async fn keep(self: Arc<Self>, topic: Topic, mut held: Option<(Source, Subscription)>) {
        let (mut rules, mut backoff) =
            (self.gateway.log.control().changes(), Backoff::up_to(MAX_RETRY_DELAY));
        loop {
            let allowed = self.permit(&self.gateway.view(), &topic).ok().map(source);
            held = held.filter(|(source, _)| Some(*source) == allowed);
            if allowed.is_some() && held.is_none() {
                backoff.wait().await;
                held = self.join(&topic).await.ok().inspect(|_| self.mailbox.post(&topic, &topic));
                continue;
            }
            let ended = OptionFuture::from(held.as_ref().map(|(_, subscription)| subscription.ended()));
            let is_ended = tokio::select! {
                Some(()) = ended => true,
                changed = next_rules(&self.gateway, self.actor, &mut rules) => match changed {
                    Some(()) => false,
                    None => return,
                },
            };
            held = held.filter(|_| !is_ended);
        }
    }
}

fn source(permit: ReadPermit<'_>) -> Source {
    let reach = permit.reach();
    (reach.server().config.connection, reach.account().and_then(|account| account.credential))
}

fn check_room<T>(resources: &HashMap<Topic, T>, topic: &Topic) -> Result<(), RpcError> {
    if resources.len() < MAX_RESOURCES || resources.contains_key(topic) { Ok(()) } else { Err(too_many()) }
}

pub fn too_many() -> RpcError {
    RpcError::invalid_params(format_args!("a client may subscribe to at most {MAX_RESOURCES} resources"))
}
