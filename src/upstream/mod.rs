//! The one MCP client. It sends a call at most once, and says whether a failed one may have run.

mod backoff;
mod call;
mod client;
mod endpoint;
mod error;
mod http;
mod inbox;
mod keeper;
mod listing;
mod mailbox;
mod message;
mod mirror;
mod network;
mod program;
mod progress;
mod request;
mod session;
mod stdio;
mod subscriptions;
mod watcher;

pub use backoff::Backoff;
pub use call::{CallOptions, Capabilities, InputRequired, Question, UpstreamResult};
pub use client::{Connector, Upstream, UpstreamLimits};
pub use endpoint::{Endpoint, HeaderError, Target, UrlError, check_header, check_url};
pub use error::UpstreamError;
pub use http::{Posted, Poster};
pub use mailbox::{MAX_URI_BYTES, Mailbox, Topic};
pub use mirror::{check_mirrors, parameters};
pub use network::{http_client, is_link_local, is_loopback, names_loopback};
pub use program::Program;
pub use progress::Progress;
pub use subscriptions::Subscription;
pub use toolgate_events::activity::Outcome;
