//! `/mcp`, as an agent meets it.

mod access;
mod dialogue;
mod direct;
mod discovery;
mod eras;
mod fleet;
mod limits;
mod outcomes;
mod payloads;
mod sessions;
mod subscriptions;
mod transport;
