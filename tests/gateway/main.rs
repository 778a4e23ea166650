//! The integration suite: one binary, over real sockets.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod crashes;
mod event_log;
mod first_call;
mod interruptions;
mod log_outage;
mod one_gateway;
mod privacy;
mod rebuild;
mod replay;
mod support;
mod upstream_client;
