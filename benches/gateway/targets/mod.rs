//! The ways to the echo upstream that are compared.

pub mod gateway;
mod mcp_proxy;
mod nginx;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures_util::future::{FutureExt, LocalBoxFuture, ok};

use crate::load::Route;

/// The target whose calls a second are the unit of the ratios.
pub const BASELINE: &str = "mcp-proxy";

/// A call of the upstream's tool by its own name.
const PLAIN_CALL: [&str; 3] = [r#"{"name":""#, r#"","arguments":"#, "}"];

pub struct Target {
    pub name: &'static str,
    pub route: Arc<Route>,
    /// Those whose CPU time counts as this target's.
    pub processes: Vec<u32>,
    pub server: Box<dyn Server>,
}

/// What stands between the load and the upstream. Dropping it stops it.
pub trait Server {
    /// Waits for any work that follows the replies, and checks its record of `calls` more calls.
    /// Returns how long that work lasted, if there is any.
    fn settle(&mut self, _calls: usize) -> LocalBoxFuture<'_, Result<Option<Duration>>> {
        ok(None).boxed_local()
    }
}

struct Direct;

impl Server for Direct {}

/// Of the upstream's tools, these will be called.
pub async fn start(upstream: SocketAddr, tools: &[&str]) -> Result<Vec<Target>> {
    let route = direct(upstream);
    let direct = Target { name: "direct", route, processes: Vec::new(), server: Box::new(Direct) };
    let others = [nginx::start(upstream).await?, mcp_proxy::start(upstream).await?];
    Ok([direct].into_iter().chain(others).chain([gateway::start(upstream, tools).await?]).collect())
}

pub fn direct(upstream: SocketAddr) -> Arc<Route> {
    Route::at(upstream, "/mcp", "", PLAIN_CALL)
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
