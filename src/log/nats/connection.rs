//! A connection that reconnects for ever, and fails at once whatever is asked of it in between.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use async_nats::{Client, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use tokio::{sync::Notify, time::timeout};

use super::{NatsSettings, Outgoing};
use crate::log::LogError;

/// How long NATS may take to answer.
pub const PATIENCE: Duration = Duration::from_secs(4);
/// The pause before another try.
pub const RETRY: Duration = Duration::from_millis(100);
/// Room for the gateway's headers, which count towards the server's payload limit.
const HEADER_ROOM: usize = 256;

#[derive(Clone)]
pub struct Nats {
    pub client: Client,
    /// Several servers may answer for a stream, and one that has been deposed answers with old news.
    pub is_cluster: bool,
    /// Of each stream that is created through this connection.
    pub replicas: u8,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    lost: Notify,
}

impl Nats {
    #[cfg(test)]
    pub async fn connect(urls: &SecretString) -> anyhow::Result<Self> {
        Self::connect_with(urls, &NatsSettings::default()).await
    }

    /// `urls` is one URL or several, separated by commas. The first that has credentials speaks for all.
    pub async fn connect_with(urls: &SecretString, settings: &NatsSettings) -> anyhow::Result<Self> {
        let state = Arc::new(State::default());
        let observer = state.clone();
        let mut options = settings
            .options()?
            .name("toolgate")
            .request_timeout(None)
            .reconnect_delay_callback(|attempts| RETRY * attempts.saturating_sub(1).min(3) as u32)
            .event_callback(move |event| {
                observer.observe(&event);
                async {}
            });
        let servers: Vec<ServerAddr> = (urls.expose_secret().split(',').map(|url| url.trim().parse().ok()))
            .collect::<Option<_>>()
            .context("the NATS URL must look like nats://[user:password@]host[:port]")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
            Some((user, Some(password))) => {
                options = options.user_and_password(decode(user), decode(password))
            }
            Some((token, None)) => options = options.token(decode(token)),
            None => {}
        }
        // The client logs the addresses that it is given.
        let servers: Vec<_> = servers.into_iter().map(without_credentials).collect::<Result<_, _>>()?;
        // A silent server is given up after three pings, which is worth hurrying only if there is another.
        let ping = Duration::from_secs(if servers.len() > 1 { 1 } else { 5 });
        let options = options.ping_interval(ping).connection_timeout(ping.max(Duration::from_secs(2)));
        let client = options.connect(servers).await;
        let client = client.map_err(|error| anyhow::anyhow!("cannot connect to NATS: {error}"))?;
        let is_cluster = client.server_info().cluster.is_some();
        let replicas = settings.nats_replicas.unwrap_or(if is_cluster { 3 } else { 1 });
        anyhow::ensure!(
            is_cluster || replicas == 1,
            "{replicas} replicas need a NATS cluster, and this server is in none"
        );
        Ok(Self { client, is_cluster, replicas, state })
    }

    pub fn check(&self) -> Result<(), LogError> {
        if self.state.down.load(Ordering::Acquire) {
            return Err(LogError::unavailable("NATS is not connected"));
        }
        Ok(())
    }

    /// Rises with each reconnection.
    pub fn connections(&self) -> u64 {
        self.client.statistics().connects.load(Ordering::Relaxed)
    }

    pub fn check_size(&self, message: &Outgoing) -> Result<(), LogError> {
        let (size, limit) = (message.payload.len(), self.client.max_payload().saturating_sub(HEADER_ROOM));
        if size > limit { Err(LogError::TooLarge { size, limit }) } else { Ok(()) }
    }

    /// Runs an exchange with the server until it ends, the connection breaks, or `limit` has passed.
    pub async fn within<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = Result<T, LogError>>,
    ) -> Result<T, LogError> {
        let lost = self.state.lost.notified();
        self.check()?;
        tokio::select! {
            biased;
            result = timeout(limit, exchange) => {
                result.unwrap_or_else(|_| Err(LogError::uncertain("NATS did not answer in time")))
            }
            () = lost => Err(LogError::uncertain("the connection to NATS broke")),
        }
    }

    pub async fn close(&self) {
        let drained = async {
            self.client.drain().await.map_err(LogError::unavailable)?;
            std::future::pending::<Result<(), _>>().await
        };
        // This ends when the connection does.
        drop(self.within(PATIENCE, drained).await);
    }
}

impl State {
    fn observe(&self, event: &Event) {
        match event {
            Event::Connected => self.down.store(false, Ordering::Release),
            Event::Disconnected | Event::Closed => {
                self.down.store(true, Ordering::Release);
                self.lost.notify_waiters();
            }
            Event::ServerError(error) => tracing::warn!("NATS reports: {error}"),
            _ => {}
        }
    }
}

fn without_credentials(server: ServerAddr) -> std::io::Result<ServerAddr> {
    let mut url = server.into_inner();
    // These fail only for a URL without a host, which has no credentials either.
    let _ = (url.set_username(""), url.set_password(None));
    ServerAddr::from_url(url)
}
