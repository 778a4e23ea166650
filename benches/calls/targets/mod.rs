//! The ways to the echo upstream that are compared.

mod gateway;
mod nginx;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::{FutureExt, LocalBoxFuture, ok};

use crate::load::Route;

/// The target whose calls a second are the unit of the ratios.
pub const BASELINE: &str = "nginx";

/// A call of the upstream's tool by its own name.
const PLAIN_CALL: [&str; 2] = [r#"{"name":"echo","arguments":"#, "}"];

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

pub async fn start(upstream: SocketAddr) -> Result<Vec<Target>> {
    let route = Route::new(upstream, "", PLAIN_CALL);
    let direct = Target { name: "direct", route, processes: Vec::new(), server: Box::new(Direct) };
    Ok(vec![direct, nginx::start(upstream).await?, gateway::start(upstream).await?])
}
