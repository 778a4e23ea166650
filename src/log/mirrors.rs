//! Keeps copies of the three streams in the NATS account from which analytics consumes them.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use clap::Args;
use secrecy::SecretString;
use serde::de::IgnoredAny;
use serde_json::json;
use toolgate_events::Stream;

use super::{Control, LogError, NatsSettings, nats::Nats, store::max_age};

/// Bounds what consumers can keep on the server's disk.
const CONSUMERS_PER_STREAM: u32 = 32;
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args, Debug, Default)]
pub struct MirrorSettings {
    /// Open the private NATS server to analytics consumers at this address; their URL is in nats/analytics-url
    #[arg(long, env = "TOOLGATE_ANALYTICS_LISTEN", value_name = "ADDRESS", conflicts_with = "nats_url")]
    pub analytics_listen: Option<SocketAddr>,
    /// A user of the shared NATS in whose account the gateway keeps mirrors for analytics
    #[arg(long, env = "TOOLGATE_NATS_MIRRORS_URL", hide_env_values = true, requires = "nats_url")]
    pub nats_mirrors_url: Option<SecretString>,
}

pub struct Mirrors {
    nats: Nats,
    origin: Nats,
    control: Control,
}

impl Mirrors {
    pub async fn open(
        url: &SecretString,
        settings: &NatsSettings,
        origin: Nats,
        control: Control,
    ) -> anyhow::Result<Self> {
        let open = async {
            let mirrors = Self {
                nats: Nats::connect_with(url, &settings.without_credentials()).await?,
                origin,
                control,
            };
            mirrors.align().await?;
            anyhow::Ok(mirrors)
        };
        open.await.context("cannot keep the mirrors for analytics")
    }

    pub async fn keep(&self) {
        let mut changes = self.control.changes();
        changes.mark_changed();
        loop {
            drop(tokio::time::timeout(CHECK_INTERVAL, changes.changed()).await);
            if let Err(error) = self.align().await {
                tracing::warn!("checking the mirrors for analytics is put off: {error}");
            }
        }
    }

    /// Creates the mirrors that are missing, and gives them the retention.
    async fn align(&self) -> Result<(), LogError> {
        for stream in Stream::ALL {
            let name = stream.name();
            let age = if stream == Stream::Control { 0 } else { max_age(self.control.view().retention_days) };
            match self.nats.stream(name).await? {
                Some(found) if found.config["mirror"].is_null() => {
                    return Err(LogError::unavailable(format!("{name} is no mirror in that account")));
                }
                Some(mirror) if mirror.state.last_seq <= self.origin.last_sequence(name).await? => {
                    self.nats.set_max_age(name, age).await?;
                    continue;
                }
                // The log was restored from a backup, and the mirror would skip what it records next.
                Some(_) => {
                    _ = self.nats.require::<IgnoredAny>(&format!("STREAM.DELETE.{name}"), &json!({})).await?
                }
                None => {}
            }
            let config = json!({
                "max_age": age,
                "max_consumers": CONSUMERS_PER_STREAM,
                "deny_delete": true,
                "deny_purge": true,
                // These prefixes are imported in `accounts.conf`.
                "mirror": {"name": name, "external": {"api": "origin", "deliver": "mirrored"}},
            });
            self.nats.create_stream(name, config).await?;
        }
        Ok(())
    }
}
