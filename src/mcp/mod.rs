//! The MCP front end. It reads projections and emits events.

mod conversation;
mod direct;
mod endpoint;
mod helpers;
pub mod protocol;
mod relay;
mod shares;
pub mod transport;
mod watch;

pub use conversation::{Conversation, Offer};
pub use direct::Subscribers;
pub use direct::names;
pub use endpoint::Endpoints;
