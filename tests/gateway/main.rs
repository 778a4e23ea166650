//! The integration suite: one binary, over real sockets.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod first_call;
mod support;
mod upstream_client;
