//! Mangled input, sent to the real program and to its MCP client.

#[path = "../../src/fuzz/cases.rs"]
mod cases;
mod log;
mod requests;

pub use cases::Fuzz;
