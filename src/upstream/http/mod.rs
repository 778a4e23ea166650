//! The two HTTP transports. They move message text, and know no MCP method.

mod body;
mod link;
mod post;
mod status;

pub use body::{Events, Reply};
pub use link::{Link, PROTOCOL_VERSION, Refusal, Transport};
pub use post::{Posted, Poster};
