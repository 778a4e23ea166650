//! What a session's messages travel on.

use std::collections::HashMap;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::sync::oneshot;

use super::Answer;
use crate::upstream::{
    error::Fault,
    http::{Events, Link, Refusal, Reply},
    stdio,
};

pub enum Wire {
    /// Each request has a reply of its own.
    Http(Link),
    /// On these two, all that the server sends comes through one [`Feed`].
    Sse(Link),
    Stdio(stdio::Input),
}

impl Wire {
    /// The reply, where a request has one of its own.
    pub async fn send(&self, message: String, headers: HeaderMap) -> Result<Option<Reply>, Refusal> {
        match self {
            Self::Http(link) => link.post(message.into(), headers).await.map(Some),
            Self::Sse(link) => Box::pin(link.post(message.into(), headers)).await.map(|_| None),
            Self::Stdio(input) => Ok(input.send(message).await.map(|()| None)?),
        }
    }
}

pub enum Feed {
    Sse(Box<Events>),
    Stdio(Box<stdio::Output>),
}

impl Feed {
    /// The next message, or why there will be none.
    pub async fn next(&mut self) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Sse(events) => events.next().await?.map(String::into_bytes).ok_or(Fault::ConnectionLost),
            Self::Stdio(output) => output.next().await,
        }
    }
}

/// The requests whose answers are to come through the feed or, once that has ended, why it did.
pub struct Awaited(Mutex<Result<HashMap<u64, oneshot::Sender<Answer>>, Fault>>);

impl Awaited {
    pub fn new() -> Self {
        Self(Mutex::new(Ok(HashMap::new())))
    }

    pub fn expect(&self, id: u64) -> Result<Expected<'_>, Fault> {
        let (sender, answer) = oneshot::channel();
        self.0.lock().as_mut().map_err(|fault| *fault)?.insert(id, sender);
        Ok(Expected { awaited: self, id, answer })
    }

    pub fn take(&self, id: u64) -> Option<oneshot::Sender<Answer>> {
        self.0.lock().as_mut().ok()?.remove(&id)
    }

    pub fn fail(&self, fault: Fault) {
        for (_, waiting) in std::mem::replace(&mut *self.0.lock(), Err(fault)).into_iter().flatten() {
            let _ = waiting.send(Err(fault.into()));
        }
    }
}

pub struct Expected<'a> {
    awaited: &'a Awaited,
    id: u64,
    answer: oneshot::Receiver<Answer>,
}

impl Expected<'_> {
    pub async fn answer(mut self) -> Answer {
        (&mut self.answer).await.unwrap_or_else(|_| Err(Fault::ConnectionLost.into()))
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.awaited.take(self.id);
    }
}
