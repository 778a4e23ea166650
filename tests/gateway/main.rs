//! The integration suite: one binary, over real sockets.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod accounts;
mod agents;
mod analytics;
mod api;
mod audit;
mod catalog;
mod cli;
mod configuration;
mod console;
mod crashes;
mod database;
mod demo;
mod duties;
mod event_log;
mod faults;
mod first_call;
mod fuzz;
mod interruptions;
mod leases;
mod log_outage;
mod mcp;
mod models;
mod nats_access;
mod networks;
mod node_messages;
mod operations;
mod overload;
mod playground;
mod privacy;
mod rebuild;
mod replay;
mod roster;
mod rules;
mod sdk_clients;
mod search_model;
mod sign_in;
mod support;
mod transports;
mod upstream_client;
