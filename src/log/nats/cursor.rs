//! Reads a stream's messages in order and in pages, without a gap, whatever becomes of the connection.

use std::time::Duration;

use async_nats::{Message, StatusCode, Subscriber};
use futures_util::{StreamExt, future::join_all};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use toolgate_events::Timestamp;

use super::{Nats, PATIENCE, RETRY, Stored};
use crate::log::LogError;

const PAGE_MESSAGES: usize = 4096;
const PAGE_BYTES: usize = 16 << 20;
/// How many jumps in a page are checked with the leader at once.
const JUMPS_AT_ONCE: usize = 64;
/// How long one request waits for a first message.
const WAIT: Duration = Duration::from_secs(5);
/// The same, for messages that were stored and may have been erased. NATS 2.9 can count those as pending,
/// and then never answers a request that does not expire.
const GLANCE: Duration = Duration::from_millis(50);
/// The server forgets a consumer that has been unused for this long.
const CONSUMER_LIFE: Duration = Duration::from_secs(20);

/// Where reading begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// After this sequence. Zero is the beginning.
    After(u64),
    /// At the first message that was stored at this time or later.
    Since(Timestamp),
}

pub struct Page {
    pub messages: Vec<Stored>,
    /// The last sequence covered. It falls only if the stream has become shorter than what was read of it.
    pub position: u64,
    pub caught_up: bool,
}

pub struct Cursor {
    nats: Nats,
    stream: &'static str,
    place: Start,
    /// Absent during a request, so that one which fails or is cancelled leaves nothing half read.
    consumer: Option<Consumer>,
}

struct Consumer {
    pull_subject: String,
    inbox: String,
    deliveries: Subscriber,
    delivered: u64,
    /// The stream's last sequence when it was last asked.
    head: u64,
    /// The number of the connection on which the consumer was made. A restarted server has forgotten it.
    connection: u64,
}

#[derive(Deserialize)]
struct Created {
    name: String,
    delivered: Delivered,
}

#[derive(Deserialize)]
struct Delivered {
    stream_seq: u64,
}

impl Cursor {
    pub fn new(nats: Nats, stream: &'static str, place: Start) -> Self {
        Self { nats, stream, place, consumer: None }
    }

    /// Reading goes on after a sequence that the caller has reached by other means.
    pub fn skip_to(&mut self, position: u64) {
        (self.place, self.consumer) = (Start::After(position), None);
    }

    /// The next page, which is empty if nothing came for a while. After an error, call it again.
    pub async fn next(&mut self) -> Result<Page, LogError> {
        let consumer = self.consumer.take().filter(|consumer| consumer.connection == self.nats.connections());
        let page = match (consumer, self.place) {
            (Some(consumer), Start::After(position)) => self.pull(consumer, position).await?,
            _ => self.resume().await?,
        };
        self.place = Start::After(page.position);
        Ok(page)
    }

    /// Like `next`, but outlasts a brief failure.
    pub async fn next_patiently(&mut self) -> Result<Page, LogError> {
        let mut deadline = None;
        loop {
            match self.next().await {
                Err(_) if Instant::now() < *deadline.get_or_insert(Instant::now() + PATIENCE) => {
                    sleep(RETRY).await
                }
                result => return result,
            }
        }
    }

    /// Fetches one message by itself and puts a consumer behind it. That proves an expired or erased tail to
    /// be empty, and steps over a stranger's malformed headers, on which the client drops its connection.
    async fn resume(&mut self) -> Result<Page, LogError> {
        let connection = self.nats.connections();
        let after = match self.place {
            Start::After(sequence) => sequence,
            Start::Since(time) => {
                let start = json!({"deliver_policy": "by_start_time", "opt_start_time": time});
                self.create(start).await?.delivered.stream_seq
            }
        };
        let (first, head) = self.nats.following(self.stream, after).await?;
        let position = first.as_ref().map_or(head, |message| message.sequence);
        let start = json!({"deliver_policy": "by_start_sequence", "opt_start_seq": position + 1});
        let Created { name, .. } = self.create(start).await?;
        let inbox = self.nats.client.new_inbox();
        let deliveries = self.nats.client.subscribe(inbox.clone()).await.map_err(LogError::unavailable)?;
        let pull_subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{name}", self.stream);
        self.consumer = Some(Consumer { pull_subject, inbox, deliveries, delivered: 0, head, connection });
        Ok(Page { messages: first.into_iter().collect(), position, caught_up: position >= head })
    }

    async fn create(&self, mut config: Value) -> Result<Created, LogError> {
        config["ack_policy"] = json!("none");
        config["mem_storage"] = json!(true);
        config["num_replicas"] = json!(1);
        config["inactive_threshold"] = json!(CONSUMER_LIFE.as_nanos() as u64);
        let request = json!({"stream_name": self.stream, "config": config});
        self.nats.require(&format!("CONSUMER.CREATE.{}", self.stream), &request).await
    }

    async fn pull(&mut self, mut consumer: Consumer, after: u64) -> Result<Page, LogError> {
        let wait = if after < consumer.head { GLANCE } else { WAIT };
        let mut messages = Vec::new();
        let ended = self.nats.within(wait + PATIENCE, consumer.fill(&self.nats, wait, &mut messages)).await;
        // A consumer on a replica that is behind begins earlier than it was asked to.
        messages.retain(|message| message.sequence > after);
        if self.nats.is_cluster
            && let Some(place) = self.first_doubtful_jump(after, &messages).await
        {
            // The consumer is dropped, so reading goes on with the leader's next message.
            messages.truncate(place);
            let Some(position) = messages.last().map(|message| message.sequence) else {
                return self.resume().await;
            };
            return Ok(Page { messages, position, caught_up: false });
        }
        let position = messages.last().map_or(after, |message| message.sequence);
        if messages.is_empty() {
            ended.clone().map_err(LogError::repeatable)?;
            consumer.head = self.nats.last_sequence(self.stream).await?;
            if consumer.head != position {
                return self.resume().await;
            }
        }
        let caught_up = matches!(ended, Ok(true)) && position >= consumer.head;
        self.consumer = ended.is_ok().then_some(consumer);
        Ok(Page { messages, position, caught_up })
    }

    /// A consumer may be on any replica, and passes over what that one lacks as if it had been erased.
    /// This is the place of the first message before which the leader does not confirm that nothing is missing.
    async fn first_doubtful_jump(&self, after: u64, messages: &[Stored]) -> Option<usize> {
        let (mut jumps, mut before) = (Vec::new(), after);
        for (place, message) in messages.iter().enumerate() {
            if message.sequence > before + 1 {
                jumps.push((place, before));
            }
            before = message.sequence;
        }
        for group in jumps.chunks(JUMPS_AT_ONCE) {
            let mut questions = Vec::new();
            for &(_, before) in group {
                questions.push(self.nats.next_message(self.stream, ">", before));
            }
            let answers = join_all(questions).await;
            for (&(place, _), answer) in group.iter().zip(answers) {
                if !matches!(answer, Ok(Some(next)) if next.sequence >= messages[place].sequence) {
                    return Some(place);
                }
            }
        }
        None
    }
}

impl Consumer {
    /// Waits for one message and takes all that are ready behind it. False if the page filled up first.
    async fn fill(&mut self, nats: &Nats, wait: Duration, page: &mut Vec<Stored>) -> Result<bool, LogError> {
        let request = json!({
            "batch": PAGE_MESSAGES,
            "max_bytes": PAGE_BYTES.max(2 * nats.client.max_payload()),
            "no_wait": true,
            "expires": wait.as_nanos() as u64,
        });
        let (subject, inbox) = (self.pull_subject.clone(), self.inbox.clone());
        let sent = nats.client.publish_with_reply(subject, inbox, request.to_string().into()).await;
        sent.map_err(LogError::unavailable)?;
        while page.len() < PAGE_MESSAGES {
            let message =
                self.deliveries.next().await.ok_or_else(|| LogError::unavailable("it is closed"))?;
            let Some((sequence, delivery)) = message.reply.as_deref().and_then(sequences) else {
                return match message.status {
                    Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT) => Ok(true),
                    _ if message.description.is_some_and(|text| text.contains("MaxBytes")) => Ok(false),
                    _ => Err(LogError::unavailable("NATS has dropped a consumer")),
                };
            };
            self.delivered += 1;
            if delivery != self.delivered {
                return Err(LogError::unavailable("a message from NATS was lost on the way"));
            }
            let Message { subject, headers, payload, .. } = message;
            page.push(Stored { sequence, subject, headers, payload });
        }
        Ok(false)
    }
}

/// The stream's and the consumer's sequence, from a reply subject of the form
/// `$JS.ACK.[domain.account.]stream.consumer.attempt.sequence.delivery.time.pending[.token]`.
fn sequences(reply: &str) -> Option<(u64, u64)> {
    let tokens = reply.strip_prefix("$JS.ACK.")?.split('.');
    let before = if tokens.clone().count() == 7 { 3 } else { 5 };
    let mut numbers = tokens.skip(before).map(|token| token.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
