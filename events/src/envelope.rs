//! What every event carries, and how it is written as JSON.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{EventId, MemberId, Payload, TokenId};

/// The version of the event schema that this crate writes and reads.
pub const SCHEMA_VERSION: u32 = 1;

pub type Timestamp = DateTime<Utc>;

/// The present, to the millisecond, so that an event and the rows made from it agree exactly.
pub fn now() -> Timestamp {
    Utc::now().trunc_subsecs(3)
}

/// Who caused an event, and with which credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub member: MemberId,
    pub token: TokenId,
}

#[derive(Clone, Debug)]
pub struct Event<P> {
    pub id: EventId,
    pub time: Timestamp,
    /// Absent when the gateway acted by itself.
    pub actor: Option<Actor>,
    pub data: P,
}

/// An event and its position in its stream.
#[derive(Clone, Debug)]
pub struct Recorded<P> {
    pub sequence: u64,
    pub event: Event<P>,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the event has schema version {0}, and this program reads version {SCHEMA_VERSION}")]
    UnknownVersion(u32),
    #[error("the event's type, {0}, is unknown to this program")]
    UnknownType(String),
    #[error("the event is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a, Data> {
    id: EventId,
    #[serde(rename = "type")]
    kind: &'a str,
    v: u32,
    time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<Actor>,
    data: Data,
}

impl<P: Payload> Event<P> {
    /// An event that happens now.
    pub fn new(actor: Option<Actor>, data: impl Into<P>) -> Self {
        Self { id: EventId::generate(), time: now(), actor, data: data.into() }
    }

    pub fn subject(&self) -> String {
        [P::STREAM.subject_prefix(), self.data.kind()].concat()
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { id, time, actor, ref data } = *self;
        let envelope = Envelope { id, kind: data.kind(), v: SCHEMA_VERSION, time, actor, data };
        let mut bytes = Vec::with_capacity(512);
        serde_json::to_writer(&mut bytes, &envelope).expect("events hold only strings as keys");
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let Envelope::<&RawValue> { id, kind, v, time, actor, data } = serde_json::from_slice(bytes)?;
        if v != SCHEMA_VERSION {
            return Err(DecodeError::UnknownVersion(v));
        }
        Ok(Self { id, time, actor, data: P::decode(kind, data)? })
    }
}

/// The time of an event as [`Event::encode`] wrote it, without reading the rest.
pub fn time_of(encoded: &[u8]) -> Option<Timestamp> {
    const NAME: &[u8] = br#""time":""#;
    // Only the id, the type and the version come before it.
    let start = encoded.windows(NAME.len()).position(|window| window == NAME)? + NAME.len();
    let text = str::from_utf8(encoded[start..].split(|byte| *byte == b'"').next()?).ok()?;
    Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ControlEvent, control::DefinitionsStored};

    const DEFINITION: &str = r#"{"name":"z","a":1.10,"big":123456789012345678901234567890}"#;

    fn encoded() -> String {
        let definitions = vec![RawValue::from_string(DEFINITION.into()).unwrap()];
        String::from_utf8(Event::<ControlEvent>::new(None, DefinitionsStored { definitions }).encode())
            .unwrap()
    }

    #[test]
    fn a_definition_keeps_its_bytes() {
        let bytes = encoded();
        assert!(bytes.contains(DEFINITION));
        assert_eq!(Event::<ControlEvent>::decode(bytes.as_bytes()).unwrap().encode(), bytes.as_bytes());
    }

    #[test]
    fn the_time_is_the_envelopes_whatever_the_data_holds() {
        let definitions = vec![RawValue::from_string(r#"{"time":"2001-01-01T00:00:00Z"}"#.into()).unwrap()];
        let event = Event::<ControlEvent>::new(None, DefinitionsStored { definitions });
        for time in [event.time, event.time.trunc_subsecs(0)] {
            assert_eq!(time_of(&Event { time, ..event.clone() }.encode()), Some(time));
        }
    }

    #[test]
    fn events_from_a_later_release_are_refused() {
        let decode = |from, to| Event::<ControlEvent>::decode(encoded().replace(from, to).as_bytes());
        assert!(matches!(decode(r#""v":1"#, r#""v":2"#), Err(DecodeError::UnknownVersion(2))));
        assert!(matches!(decode("definitions.stored", "later.kind"), Err(DecodeError::UnknownType(_))));
    }
}
