//! The one MCP client. It sends a call at most once, and says whether a failed one may have run.

mod client;
mod endpoint;
mod error;
mod http;
mod inbox;
mod keeper;
mod listing;
mod message;
mod network;
mod progress;
mod session;
mod watcher;

pub use client::{Connector, ToolResult, Upstream, UpstreamLimits};
pub use endpoint::{Endpoint, HeaderError, UrlError, check_header, check_url};
pub use error::UpstreamError;
pub use network::http_client;
pub use progress::Progress;
pub use toolgate_events::activity::Outcome;
