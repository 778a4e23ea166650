//! A self-hosted MCP gateway that records every decision in an event log.

pub mod json;
pub mod upstream;
