//! The streamable HTTP transport. It moves message text, and knows no MCP method.

mod body;
mod failure;
mod link;

pub use body::{Events, Reply};
pub use link::{Link, Refusal, Transport};
