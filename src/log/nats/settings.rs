//! How to reach a shared NATS, beyond its URL.

use std::{fs, path::PathBuf};

use anyhow::{Context, anyhow};
use async_nats::ConnectOptions;
use clap::Args;

#[derive(Args, Clone, Debug, Default)]
pub struct NatsSettings {
    /// A .creds file with the NATS user's JWT and seed
    #[arg(long, env = "TOOLGATE_NATS_CREDS", value_name = "FILE", conflicts_with = "nats_nkey")]
    pub nats_creds: Option<PathBuf>,
    /// A file with the NATS user's nkey seed
    #[arg(long, env = "TOOLGATE_NATS_NKEY", value_name = "FILE")]
    pub nats_nkey: Option<PathBuf>,
    /// The PEM certificates that NATS's own must chain to, instead of the system's; requires TLS
    #[arg(long, env = "TOOLGATE_NATS_CA", value_name = "FILE")]
    pub nats_ca: Option<PathBuf>,
    /// A PEM client certificate to show to NATS; requires TLS
    #[arg(long, env = "TOOLGATE_NATS_CERT", value_name = "FILE", requires = "nats_key")]
    pub nats_cert: Option<PathBuf>,
    /// The PEM private key of that certificate
    #[arg(long, env = "TOOLGATE_NATS_KEY", value_name = "FILE", requires = "nats_cert")]
    pub nats_key: Option<PathBuf>,
    /// Copies of each stream that the gateway creates [default: 3 on a cluster, otherwise 1]
    #[arg(long, env = "TOOLGATE_NATS_REPLICAS", value_parser = clap::value_parser!(u8).range(1..=5))]
    pub nats_replicas: Option<u8>,
}

impl NatsSettings {
    /// For another user of the same servers.
    pub fn without_credentials(&self) -> Self {
        Self { nats_creds: None, nats_nkey: None, ..self.clone() }
    }

    pub(super) fn options(&self) -> anyhow::Result<ConnectOptions> {
        let read = |path: &PathBuf| {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut options = ConnectOptions::new();
        if let Some(path) = &self.nats_creds {
            let malformed = |_| anyhow!("{} does not hold a NATS user's JWT and seed", path.display());
            options = options.credentials(&read(path)?).map_err(malformed)?;
        }
        if let Some(path) = &self.nats_nkey {
            options = options.nkey(read(path)?.trim().into());
        }
        // The client reads these again at each connection, but would not say which one it cannot.
        for path in [&self.nats_ca, &self.nats_cert, &self.nats_key].into_iter().flatten() {
            read(path)?;
            options = options.require_tls(true);
        }
        if let Some(path) = &self.nats_ca {
            options = options.add_root_certificates(path.clone());
        }
        if let (Some(certificate), Some(key)) = (&self.nats_cert, &self.nats_key) {
            options = options.add_client_certificate(certificate.clone(), key.clone());
        }
        Ok(options)
    }
}
