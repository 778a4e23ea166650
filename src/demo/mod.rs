//! `toolgate demo`: a throwaway gateway in front of a sample server.

mod furnish;
mod server;
mod shop;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use clap::{Args, FromArgMatches};
use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    gateway::{self, Gateway, settings::Settings},
    http::Listener,
};

#[derive(Args)]
pub struct Demo {
    /// The port to try first; if it is taken, any free one is used
    #[arg(long, default_value_t = 7420)]
    port: u16,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        // Caught before the folder exists, so that even a closed terminal leaves nothing behind.
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
        let stop = async {
            select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        };
        let folder = tempfile::Builder::new().prefix("toolgate-demo-").tempdir()?;
        let data_dir = folder.path().join("data");
        let listener = on_loopback(self.port).or_else(|_| on_loopback(0))?;
        let ready = async |gateway: &Arc<Gateway>| {
            let url = server::start(on_loopback(0)?, &gateway.work);
            furnish::furnish(gateway, &url, &data_dir).await
        };
        gateway::serve_on(listener, settings()?, &data_dir, ready, stop).await?;
        Ok(folder.close()?)
    }
}

fn on_loopback(port: u16) -> anyhow::Result<Listener> {
    Listener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
}

/// The environment is not read: it may name a real gateway's NATS.
fn settings() -> Result<Settings, clap::Error> {
    let flags = Settings::augment_args(clap::Command::new("demo")).mut_args(|flag| flag.env(None));
    let chosen = ["demo", "--allow-insecure-mcp", "--search-model=off"];
    Settings::from_arg_matches(&flags.try_get_matches_from(chosen)?)
}
