//! The events in toolgate's log: their types, ids, subjects and JSON encoding.
//!
//! This crate does no I/O. A consumer hands it the bytes of a NATS message:
//!
//! ```
//! use toolgate_events::{ActivityEvent, Event};
//!
//! let message = br#"{
//!     "id": "019b7d2e-6a00-7000-8000-000000000001", "type": "call.finished", "v": 1,
//!     "time": "2027-01-02T09:30:00.250Z",
//!     "data": {"request_id": "019b7d2e-6a00-7000-8000-000000000000", "outcome": "ok", "duration_ms": 12}
//! }"#;
//! let event = Event::<ActivityEvent>::decode(message)?;
//! assert_eq!(event.subject(), "toolgate.activity.call.finished");
//! # Ok::<(), toolgate_events::DecodeError>(())
//! ```

pub mod activity;
pub mod control;
mod digest;
mod envelope;
mod ids;
pub mod models;
mod money;
mod names;
mod payload;
mod schema;
pub mod sessions;

pub use activity::ActivityEvent;
pub use control::ControlEvent;
pub use digest::{Digest, InvalidDigest};
pub use envelope::{Actor, DecodeError, Event, Recorded, SCHEMA_VERSION, Timestamp, now, time_of};
pub use ids::{ApprovalId, ContextId, EventId, MemberId, NodeId, RequestId, Revision, SecretId, TokenId};
pub use money::Money;
pub use names::{
    CorrelationId, InvalidName, ModelName, ProjectName, ProviderName, RuleName, ServerName, ToolName,
};
pub use payload::{Payload, Stream};
pub use schema::{Schemas, json_schema};
pub use sessions::SessionEvent;
