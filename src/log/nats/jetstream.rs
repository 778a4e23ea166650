//! JetStream requests. Each tells a refusal from an unknown outcome, and gives up when the connection breaks.

use std::time::Duration;

use async_nats::{
    HeaderMap, Message, RequestErrorKind, StatusCode,
    header::NATS_EXPECTED_LAST_SEQUENCE,
    jetstream::{ErrorCode, message::StreamMessage, response::Response, stream::RawMessage},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::{Nats, Outgoing, PATIENCE, RETRY, Stored};
use crate::log::LogError;

pub const BEHIND: &str = "a NATS server that is behind the others has answered";
/// A leader hears from its followers every second.
const HEARD: Duration = Duration::from_secs(2);
const NO_JETSTREAM: &str = "JetStream is not enabled on the NATS server, or not ready";

#[derive(Deserialize)]
pub struct StreamInfo {
    /// Left as JSON, so that an update keeps the settings that this program does not know.
    pub config: Value,
    pub state: StreamState,
}

#[derive(Deserialize)]
pub struct StreamState {
    pub messages: u64,
    pub first_seq: u64,
    pub last_seq: u64,
}

#[derive(Deserialize)]
struct Acknowledgement {
    #[serde(default)]
    seq: u64,
    error: Option<async_nats::jetstream::Error>,
}

/// The sequence that an append was given.
pub fn acknowledged(reply: &Message) -> Result<u64, LogError> {
    if reply.status == Some(StatusCode::NO_RESPONDERS) {
        return Err(LogError::unavailable(NO_JETSTREAM));
    }
    match serde_json::from_slice(&reply.payload).map_err(LogError::uncertain)? {
        Acknowledgement { error: Some(error), .. } => Err(LogError::unavailable(error)),
        Acknowledgement { seq: 0, .. } => Err(LogError::uncertain("the answer names no sequence")),
        Acknowledgement { seq, .. } => Ok(seq),
    }
}

impl Nats {
    pub async fn append(&self, message: Outgoing) -> Result<u64, LogError> {
        acknowledged(&self.request(message).await?)
    }

    /// Appends only if the stream ends at `last`, and says whether it did.
    pub async fn append_after(&self, last: u64, mut message: Outgoing) -> Result<bool, LogError> {
        // Newer clusters answer a conflict with the second code.
        const CONFLICTS: [ErrorCode; 2] = [ErrorCode::STREAM_WRONG_LAST_SEQUENCE, ErrorCode(10164)];
        message.headers.insert(NATS_EXPECTED_LAST_SEQUENCE, last.to_string());
        let reply = self.request(message).await?;
        match serde_json::from_slice(&reply.payload) {
            Ok(Acknowledgement { error: Some(error), .. }) if CONFLICTS.contains(&error.error_code()) => {
                Ok(false)
            }
            _ => Ok(acknowledged(&reply)? == last + 1),
        }
    }

    pub async fn stream(&self, name: &str) -> Result<Option<StreamInfo>, LogError> {
        self.api(&format!("STREAM.INFO.{name}"), &json!({}), &[ErrorCode::STREAM_NOT_FOUND]).await
    }

    pub async fn last_sequence(&self, name: &str) -> Result<u64, LogError> {
        Ok(self.state(name).await?.last_seq)
    }

    /// On a cluster: the last sequence, from a leader that has heard from a majority since this call began.
    /// A deposed one has not. It takes seconds.
    pub async fn confirmed_last_sequence(&self, name: &str) -> Result<u64, LogError> {
        tokio::time::sleep(HEARD + Duration::from_secs(1)).await;
        let info: Value = self.require(&format!("STREAM.INFO.{name}"), &json!({})).await?;
        let last = info["state"]["last_seq"].as_u64().filter(|_| has_majority(&info["cluster"]));
        last.ok_or_else(|| LogError::unavailable(BEHIND))
    }

    pub async fn state(&self, name: &str) -> Result<StreamState, LogError> {
        Ok(self.require::<StreamInfo>(&format!("STREAM.INFO.{name}"), &json!({})).await?.state)
    }

    /// A stream that exists keeps the settings that its operator gave it.
    pub async fn ensure_stream(&self, name: &str, prefix: &str, mut config: Value) -> Result<(), LogError> {
        if self.stream(name).await?.is_none() {
            config["subjects"] = json!([format!("{prefix}>")]);
            self.create_stream(name, config).await?;
        } else if self.is_cluster {
            // Another gateway may have just created it. Only its leader, once elected, answers this.
            self.within(RETRY * 10, self.last_message(name, ">")).await?;
        }
        Ok(())
    }

    /// Every stream is created here, with the replicas that the operator chose.
    pub async fn create_stream(&self, name: &str, mut config: Value) -> Result<(), LogError> {
        config["name"] = json!(name);
        config["storage"] = json!("file");
        config["num_replicas"] = json!(self.replicas);
        self.require::<IgnoredAny>(&format!("STREAM.CREATE.{name}"), &config).await.map(drop)
    }

    /// Says whether that was a change.
    pub async fn set_max_age(&self, name: &str, nanoseconds: i64) -> Result<bool, LogError> {
        let StreamInfo { mut config, .. } = self.require(&format!("STREAM.INFO.{name}"), &json!({})).await?;
        let changed = config["max_age"] != nanoseconds;
        if changed {
            config["max_age"] = json!(nanoseconds);
            self.require::<IgnoredAny>(&format!("STREAM.UPDATE.{name}"), &config).await?;
        }
        Ok(changed)
    }

    /// The first message on `subject` that follows the sequence `after`.
    pub async fn next_message(
        &self,
        name: &str,
        subject: &str,
        after: u64,
    ) -> Result<Option<Stored>, LogError> {
        self.message(name, json!({"seq": after + 1, "next_by_subj": subject})).await
    }

    /// The first message after the sequence `after`, if any is left, and the stream's last sequence.
    /// On a cluster it fails where the answers can only have come from a server that is behind.
    pub async fn following(&self, name: &str, after: u64) -> Result<(Option<Stored>, u64), LogError> {
        let StreamState { messages, first_seq, last_seq } = self.state(name).await?;
        let next = self.next_message(name, ">", after).await?;
        let is_whole = messages > 0 && first_seq + messages == last_seq + 1;
        if self.is_cluster && next.is_none() && (last_seq < after || (last_seq > after && is_whole)) {
            return Err(LogError::unavailable(BEHIND));
        }
        Ok((next, last_seq))
    }

    pub async fn last_message(&self, name: &str, subject: &str) -> Result<Option<Stored>, LogError> {
        self.message(name, json!({"last_by_subj": subject})).await
    }

    async fn message(&self, name: &str, query: Value) -> Result<Option<Stored>, LogError> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        let found =
            self.api(&format!("STREAM.MSG.GET.{name}"), &query, &[ErrorCode::NO_MESSAGE_FOUND]).await?;
        let Some(Found { message }) = found else { return Ok(None) };
        // Malformed headers are a stranger's, and without any the message is ignored as such.
        let StreamMessage { sequence, subject, headers, payload, .. } =
            StreamMessage::try_from(message.clone())
                .or_else(|_| RawMessage { headers: None, ..message }.try_into())
                .map_err(LogError::unavailable)?;
        Ok(Some(Stored { sequence, subject, headers: Some(headers), payload }))
    }

    /// Overwrites the message on the server's disk. It may be gone already.
    pub async fn erase_message(&self, name: &str, sequence: u64) -> Result<(), LogError> {
        let request = json!({"seq": sequence, "no_erase": false});
        match self.require::<IgnoredAny>(&format!("STREAM.MSG.DELETE.{name}"), &request).await {
            Ok(_) => Ok(()),
            Err(error) => match self.next_message(name, ">", sequence - 1).await? {
                Some(message) if message.sequence == sequence => Err(error),
                _ => Ok(()),
            },
        }
    }

    pub async fn require<T: DeserializeOwned>(&self, call: &str, body: &Value) -> Result<T, LogError> {
        self.api(call, body, &[]).await?.ok_or_else(|| LogError::unavailable("NATS sent no answer"))
    }

    /// `None` for an error among `absent`.
    async fn api<T: DeserializeOwned>(
        &self,
        call: &str,
        body: &Value,
        absent: &[ErrorCode],
    ) -> Result<Option<T>, LogError> {
        let (subject, payload) = (format!("$JS.API.{call}").into(), body.to_string().into());
        let reply = self
            .request(Outgoing { subject, headers: HeaderMap::new(), payload })
            .await
            .map_err(LogError::repeatable)?;
        match serde_json::from_slice(&reply.payload).map_err(LogError::unavailable)? {
            Response::Ok(answer) => Ok(Some(answer)),
            Response::Err { error } if absent.contains(&error.error_code()) => Ok(None),
            Response::Err { error } => Err(LogError::unavailable(error)),
        }
    }

    async fn request(&self, message: Outgoing) -> Result<Message, LogError> {
        self.check_size(&message)?;
        let Outgoing { subject, headers, payload } = message;
        self.within(PATIENCE, async {
            let reply = self.client.request_with_headers(subject, headers, payload).await;
            reply.map_err(|error| match error.kind() {
                RequestErrorKind::NoResponders => LogError::unavailable(NO_JETSTREAM),
                _ => LogError::uncertain(error),
            })
        })
        .await
    }
}

/// `replicas` lists a leader's followers, and `active` is the nanoseconds since it heard from one.
fn has_majority(cluster: &Value) -> bool {
    let followers = || cluster["replicas"].as_array().into_iter().flatten();
    let heard = followers().filter(|follower| {
        follower["current"] == true
            && follower["active"].as_u64().is_some_and(|ago| Duration::from_nanos(ago) < HEARD)
    });
    cluster["leader"].as_str().is_some_and(|leader| !leader.is_empty())
        && 2 * heard.count() >= followers().count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::has_majority;

    #[test]
    fn only_a_leader_that_hears_from_a_majority_is_believed() {
        let heard = json!({"current": true, "active": 500_000_000});
        let silent = json!({"current": true, "active": 2_500_000_000_u64});
        assert!(has_majority(&json!({"leader": "a"})));
        assert!(has_majority(&json!({"leader": "a", "replicas": [heard, silent]})));
        assert!(!has_majority(&json!({"leader": "a", "replicas": [silent, silent]})));
        assert!(!has_majority(&json!({"leader": "a", "replicas": [heard, silent, silent]})));
        assert!(!has_majority(&json!({"replicas": [heard, heard]})));
    }
}
