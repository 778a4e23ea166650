//! A self-hosted MCP gateway that records every decision in an event log.

mod accounts;
pub mod agent;
mod api;
mod apps;
pub mod audit;
mod browser;
mod calls;
mod catalog;
pub mod cli;
mod commands;
mod console;
mod contexts;
mod demo;
mod discovery;
mod export;
mod feed;
pub mod formats;
#[cfg(test)]
mod fuzz;
mod gateway;
mod http;
pub mod json;
pub mod log;
mod mcp;
mod models;
mod peers;
mod rules;
mod telemetry;
mod tether;
mod timeline;
pub mod upstream;
