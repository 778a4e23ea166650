//! Messages between nodes over core NATS: encrypted, never stored, and delivered at most once.

use std::{collections::HashMap, marker::PhantomData};

use futures_util::{StreamExt, stream::Select};
use serde::{Serialize, de::DeserializeOwned};
use toolgate_events::NodeId;

use super::Fleet;
use crate::log::{LogError, nats::Outgoing};

const EVERYONE: &str = "all";

/// The messages of one topic that reach this node.
pub struct Inbox<T> {
    fleet: Fleet,
    messages: Select<async_nats::Subscriber, async_nats::Subscriber>,
    /// The number of each node's last message and last broadcast, so that a copy of one that came is dropped.
    heard: HashMap<(NodeId, bool), u64>,
    body: PhantomData<fn() -> T>,
}

impl Fleet {
    /// To one node, which may be this one. Nothing says whether it arrived. It must fit one NATS message.
    pub async fn send(&self, to: NodeId, topic: &str, body: &impl Serialize) -> Result<(), LogError> {
        self.publish(subject(topic, to), crate::json::raw(body)).await
    }

    /// To every other node. With a private server it does nothing.
    pub async fn broadcast(&self, topic: &str, body: &impl Serialize) -> Result<(), LogError> {
        if !self.is_shared() {
            return Ok(());
        }
        self.publish(subject(topic, EVERYONE), crate::json::raw(body)).await
    }

    /// What is sent to this node or broadcast from now on. A topic is one token of a NATS subject.
    pub async fn listen<T: DeserializeOwned>(&self, topic: &str) -> Result<Inbox<T>, LogError> {
        let client = &self.0.mail.client;
        let (own, common) = (subject(topic, self.node()), subject(topic, EVERYONE));
        let (own, common) = tokio::try_join!(client.subscribe(own), client.subscribe(common))
            .map_err(LogError::unavailable)?;
        let messages = futures_util::stream::select(own, common);
        Ok(Inbox { fleet: self.clone(), messages, heard: HashMap::new(), body: PhantomData })
    }

    async fn publish(&self, subject: String, body: impl Serialize) -> Result<(), LogError> {
        let nats = &self.0.mail;
        nats.check()?;
        // Held until the message is queued, so that the numbers rise on the wire.
        let mut sent = self.0.sent.lock().await;
        *sent += 1;
        let plain = crate::json::raw(&(self.node(), *sent, body));
        let sealed = self.0.keys.vault.encrypt(&subject, plain.get().as_bytes());
        let message = Outgoing::new(subject, sealed);
        nats.check_size(&message)?;
        nats.client.publish(message.subject, message.payload).await.map_err(LogError::unavailable)
    }
}

impl<T: DeserializeOwned> Inbox<T> {
    /// The sender and its message, or `None` once the log is closed. It can be cancelled.
    pub async fn next(&mut self) -> Option<(NodeId, T)> {
        loop {
            let message = self.messages.next().await?;
            let plain = self.fleet.0.keys.vault.decrypt(&message.subject, &message.payload);
            let opened = plain.and_then(|plain| serde_json::from_slice::<(NodeId, u64, T)>(&plain).ok());
            let Some((from, number, body)) = opened else { continue };
            let is_broadcast = message.subject.ends_with(EVERYONE);
            let is_echo = is_broadcast && from == self.fleet.node();
            let last = self.heard.entry((from, is_broadcast)).or_default();
            if number > *last && !is_echo {
                *last = number;
                return Some((from, body));
            }
        }
    }
}

fn subject(topic: &str, to: impl std::fmt::Display) -> String {
    format!("toolgate.fleet.{topic}.{to}")
}
