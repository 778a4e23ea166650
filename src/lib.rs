//! A self-hosted MCP gateway that records every decision in an event log.

pub mod discovery;
pub mod json;
pub mod log;
pub mod upstream;
