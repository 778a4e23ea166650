//! `/mcp`, as an agent meets it.

mod access;
mod discovery;
mod limits;
mod outcomes;
mod payloads;
mod sessions;
mod transport;
