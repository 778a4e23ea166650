//! The HTTP API.

mod activity;
mod bad_input;
mod bootstrap;
mod members;
mod revisions;
mod routes;
mod tokens;
