//! NATS's answers to a batch of appends, each under its message's place in the batch.

use async_nats::{Subject, Subscriber};
use futures_util::StreamExt;

use super::{Nats, jetstream::acknowledged};
use crate::log::LogError;

pub struct Receipts {
    inbox: String,
    replies: Subscriber,
    /// How many batches have failed. It is in the subjects, so that a late answer is not taken for another's.
    failures: u64,
    /// Each batch uses the same ones, since the server caches where a subject leads.
    subjects: Vec<Subject>,
}

impl Receipts {
    pub async fn open(nats: &Nats) -> anyhow::Result<Self> {
        let inbox = nats.client.new_inbox();
        let replies = nats.client.subscribe(format!("{inbox}.>")).await?;
        Ok(Self { inbox, replies, failures: 0, subjects: Vec::new() })
    }

    pub fn subject(&mut self, place: usize) -> Subject {
        let Self { inbox, failures, subjects, .. } = self;
        subjects.extend(
            (subjects.len()..=place).map(|place| Subject::from(format!("{inbox}.{failures}.{place}"))),
        );
        subjects[place].clone()
    }

    /// A place, and the sequence that its message was given.
    pub async fn next(&mut self) -> Result<(usize, Result<u64, LogError>), LogError> {
        loop {
            let reply = self.replies.next().await.ok_or_else(|| LogError::uncertain("it is closed"))?;
            let place = reply.subject.rsplit('.').next().and_then(|place| place.parse().ok());
            if let Some(place) =
                place.filter(|place: &usize| self.subjects.get(*place) == Some(&reply.subject))
            {
                return Ok((place, acknowledged(&reply)));
            }
        }
    }

    /// Answers that are still on their way will be ignored.
    pub fn forget(&mut self) {
        self.failures += 1;
        self.subjects.clear();
    }
}
