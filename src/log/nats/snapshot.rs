//! NATS's own copies of whole streams, which alone keep sequences, gaps and the times that retention goes by.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use async_nats::{Subscriber, jetstream::response::Response};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::Nats;
use crate::log::LogError;

/// NATS 2.9 sends a chunk every 10 ms even to a reader that has fallen behind, so they are small.
const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_LIMIT: Duration = Duration::from_mins(1);
/// For the server to unpack and index a whole stream.
const UNPACK_LIMIT: Duration = Duration::from_hours(1);

/// A stream as its snapshot began. The snapshot may hold later messages too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub config: Value,
    pub state: State,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct State {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
}

/// Until it has been read to its end, NATS deletes nothing from the stream.
pub struct Snapshot {
    pub description: Description,
    nats: Nats,
    connection: u64,
    chunks: Subscriber,
    received: u64,
}

pub struct Upload {
    nats: Nats,
    subject: String,
}

impl Description {
    pub fn name(&self) -> &str {
        self.config["name"].as_str().unwrap_or_default()
    }
}

impl State {
    /// Rises with each message that is erased or expires.
    pub fn removed(self) -> u64 {
        self.last_seq.saturating_sub(self.messages)
    }
}

impl Nats {
    pub async fn describe(&self, name: &str) -> Result<Description, LogError> {
        self.require(&format!("STREAM.INFO.{name}"), &json!({})).await
    }

    pub async fn snapshot(&self, name: &str) -> anyhow::Result<Snapshot> {
        let (inbox, connection) = (self.client.new_inbox(), self.connections());
        let chunks = self.client.subscribe(inbox.clone()).await?;
        let request = json!({"deliver_subject": inbox, "no_consumers": true, "chunk_size": CHUNK_BYTES});
        let description = self.require(&format!("STREAM.SNAPSHOT.{name}"), &request).await?;
        Ok(Snapshot { description, nats: self.clone(), connection, chunks, received: 0 })
    }

    /// Begins to create a stream from a snapshot.
    pub async fn upload(&self, description: &Description) -> Result<Upload, LogError> {
        #[derive(Deserialize)]
        struct Begun {
            deliver_subject: String,
        }
        let call = format!("STREAM.RESTORE.{}", description.name());
        let Begun { deliver_subject } = self.require(&call, &json!(description)).await?;
        Ok(Upload { nats: self.clone(), subject: deliver_subject })
    }
}

impl Snapshot {
    pub async fn next_chunk(&mut self) -> anyhow::Result<Option<Bytes>> {
        let next = self.nats.within(CHUNK_LIMIT, async { Ok(self.chunks.next().await) }).await;
        let chunk = next.map_err(LogError::repeatable)?.context("the connection to NATS is closed")?;
        // A snapshot that lost its reader ends just as a whole one does.
        ensure!(self.connection == self.nats.connections(), "the connection to NATS broke");
        if let Some(status) = chunk.status.filter(|status| !status.is_success()) {
            bail!("NATS gave up: {status} {}", chunk.description.unwrap_or_default());
        }
        if let Some(reply) = chunk.reply {
            self.received += 1;
            let number = reply.rsplit('.').next().and_then(|number| number.parse().ok());
            ensure!(number == Some(self.received), "a part was lost on its way from NATS");
            self.nats.client.publish(reply, Bytes::new()).await?;
        }
        Ok(Some(chunk.payload).filter(|payload| !payload.is_empty()))
    }
}

impl Upload {
    pub async fn send(&self, chunk: Bytes) -> anyhow::Result<()> {
        let reply = self.request(chunk, CHUNK_LIMIT).await?;
        ensure!(reply.is_empty(), "NATS answers: {}", String::from_utf8_lossy(&reply));
        Ok(())
    }

    pub async fn finish(self) -> anyhow::Result<()> {
        let reply = self.request(Bytes::new(), UNPACK_LIMIT).await?;
        match serde_json::from_slice::<Response<IgnoredAny>>(&reply).context("NATS gave no verdict")? {
            Response::Ok(_) => Ok(()),
            Response::Err { error } => bail!("NATS answers: {error}"),
        }
    }

    async fn request(&self, chunk: Bytes, limit: Duration) -> Result<Bytes, LogError> {
        let request = self.nats.client.request(self.subject.clone(), chunk);
        Ok(self.nats.within(limit, async { request.await.map_err(LogError::unavailable) }).await?.payload)
    }
}
