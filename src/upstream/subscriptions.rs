//! Who wants to hear of what from one upstream. However many want a resource, the server is asked once.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Mailbox, Topic,
    error::{Fault, UpstreamError},
};

const MAX_RESOURCES: usize = 1000;

pub type Verdict = Result<(), UpstreamError>;

#[derive(Default)]
pub struct Subscriptions {
    topics: Mutex<HashMap<Topic, Audience>>,
    /// Fires when a topic gains its first subscriber or loses its last.
    pub changed: Notify,
}

#[derive(Default)]
struct Audience {
    mailboxes: Vec<Arc<Mailbox>>,
    /// What the server last said to our subscribing.
    verdict: watch::Sender<Option<Verdict>>,
}

/// Dropping it unsubscribes.
pub struct Subscription {
    all: Arc<Subscriptions>,
    topic: Topic,
    mailbox: Arc<Mailbox>,
    verdict: watch::Receiver<Option<Verdict>>,
    closed: CancellationToken,
}

impl Subscriptions {
    pub fn join(
        self: &Arc<Self>,
        topic: Topic,
        mailbox: Arc<Mailbox>,
        closed: CancellationToken,
    ) -> Result<Subscription, Fault> {
        let mut topics = self.topics.lock();
        if !topics.contains_key(&topic) {
            if matches!(topic, Topic::Resource(_)) && topics.keys().filter_map(uri).count() >= MAX_RESOURCES {
                return Err(Fault::TooManySubscriptions(MAX_RESOURCES));
            }
            self.changed.notify_one();
        }
        let audience = topics.entry(topic.clone()).or_default();
        audience.mailboxes.push(mailbox.clone());
        Ok(Subscription { all: self.clone(), topic, mailbox, verdict: audience.verdict.subscribe(), closed })
    }

    pub fn resources(&self) -> BTreeSet<Arc<str>> {
        self.topics.lock().keys().filter_map(uri).cloned().collect()
    }

    pub fn announce(&self, changed: &Topic) {
        for (topic, audience) in self.topics.lock().iter().filter(|(topic, _)| topic.covers(changed)) {
            audience.tell(topic, changed);
        }
    }

    pub fn announce_all(&self) {
        self.topics.lock().iter().for_each(|(topic, audience)| audience.tell(topic, topic));
    }

    /// Whoever was subscribed before the server took the subscription `anew` may have missed a change.
    pub fn settle(&self, uri: &Arc<str>, verdict: Verdict, anew: bool) {
        let (topic, resumed) = (Topic::Resource(uri.clone()), anew && verdict.is_ok());
        if let Some(audience) = self.topics.lock().get(&topic)
            && audience.verdict.send_replace(Some(verdict)).is_some()
            && resumed
        {
            audience.tell(&topic, &topic);
        }
    }
}

impl Audience {
    fn tell(&self, subscribed: &Topic, changed: &Topic) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(subscribed, changed));
    }
}

impl Subscription {
    /// Resolves when the upstream is closed, after which nothing more is heard.
    pub async fn ended(&self) {
        self.closed.cancelled().await;
    }

    pub(super) async fn accepted(&mut self) -> Verdict {
        let said = self.closed.run_until_cancelled(self.verdict.wait_for(Option::is_some)).await;
        said.and_then(|said| said.ok()?.clone()).unwrap_or_else(|| Err(Fault::Closed.into()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.all.topics.lock();
        let Some(Audience { mailboxes, .. }) = topics.get_mut(&self.topic) else { return };
        if let Some(place) = mailboxes.iter().position(|mailbox| Arc::ptr_eq(mailbox, &self.mailbox)) {
            mailboxes.swap_remove(place);
        }
        if mailboxes.is_empty() {
            topics.remove(&self.topic);
            self.all.changed.notify_one();
        }
    }
}

fn uri(topic: &Topic) -> Option<&Arc<str>> {
    match topic {
        Topic::Resource(uri) => Some(uri),
        _ => None,
    }
}
