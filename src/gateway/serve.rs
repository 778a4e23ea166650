//! The gateway's life: start, serve, and stop without cutting calls short.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use super::{
    Gateway, Signals,
    settings::{DataFolder, Settings, secret_variable},
};
use crate::{
    browser,
    commands::bootstrap,
    http::{self, Listener},
    log::{Log, LogSettings, MASTER_KEY_VARIABLE, write_private},
};

/// Time beyond the call timeout for the last calls to be recorded and answered.
const SHUTDOWN_MARGIN: Duration = Duration::from_secs(10);

pub async fn serve(settings: Settings, data_dir: &Path) -> anyhow::Result<()> {
    let listener = Listener::bind(settings.listen)?;
    let address = listener.address();
    let started = toolgate_events::now();
    let ready = async |gateway: &Arc<Gateway>| {
        let is_first = gateway.view().tokens.values().all(|token| token.issued_at >= started);
        announce(gateway, address, data_dir, is_first);
        Ok(())
    };
    serve_on(listener, settings, data_dir, ready, std::future::pending()).await
}

/// `ready` runs before the first request. `also_stop` ends the gateway as a signal does.
pub async fn serve_on(
    listener: Listener,
    mut settings: Settings,
    data_dir: &Path,
    ready: impl AsyncFnOnce(&Arc<Gateway>) -> anyhow::Result<()>,
    also_stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let admin_token = bootstrap::chosen_admin_token()?;
    let log = Log::open(LogSettings {
        data_dir: data_dir.into(),
        nats_url: settings.nats_url.take(),
        nats: settings.nats.clone(),
        master_key: secret_variable(MASTER_KEY_VARIABLE),
        mirrors: std::mem::take(&mut settings.mirrors),
    })
    .await?;
    let served = async {
        bootstrap::ensure_admin(&log, data_dir, admin_token).await?;
        run(settings, log.clone(), data_dir, listener, ready, also_stop).await
    };
    let outcome = served.await;
    log.close().await;
    outcome
}

async fn run(
    settings: Settings,
    log: Log,
    data_dir: &Path,
    listener: Listener,
    ready: impl AsyncFnOnce(&Arc<Gateway>) -> anyhow::Result<()>,
    also_stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let address = listener.address();
    let gateway = Gateway::open(settings, log, data_dir, address).await?;
    let mut signals = Signals::listen()?;
    write_private(&data_dir.join(DataFolder::URL_FILE), &local_url(address))?;
    ready(&gateway).await?;

    let stop = async {
        tokio::select! {
            () = signals.next() => Ok(()),
            () = also_stop => Ok(()),
            fault = gateway.log.failed() => Err(fault),
        }
    };
    let listener = listener.with_max_connections(gateway.settings.limits.max_connections);
    let (outcome, connections) = listener.serve_until(http::service(gateway.clone()), stop).await;

    tracing::info!("stopping once the calls in flight have finished; signal again to stop now");
    gateway.work.begin_closing();
    let drained = async {
        connections.shutdown().await;
        gateway.work.finish_requests().await;
    };
    tokio::select! {
        () = drained => {}
        () = signals.next() => {}
        () = tokio::time::sleep(gateway.settings.limits.call_timeout + SHUTDOWN_MARGIN) => {}
    }
    gateway.work.stop_background().await;
    tokio::join!(gateway.catalog.close(), gateway.timeline.close(), gateway.telemetry.close());
    Ok(outcome?)
}

/// How a program on this machine reaches the listener.
pub(super) fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

fn announce(gateway: &Gateway, address: SocketAddr, data_dir: &Path, is_first: bool) {
    println!("toolgate is listening on http://{address}");
    println!("  MCP endpoint  {}/mcp", gateway.public_url);
    println!("  Data folder   {}", data_dir.display());
    if is_first && let Some(link) = browser::first_link(gateway) {
        println!("This link signs the admin in to the console, once, within an hour:");
        println!("  {link}");
    }
    if gateway.view().servers.is_empty() {
        println!("Next, in another terminal:");
        println!("  toolgate server add NAME URL --projects all --allow all");
    } else {
        println!("Next, to connect an agent:");
    }
    println!("  toolgate token create");
}
