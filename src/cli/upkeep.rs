//! What an operator does to the log itself, with access to its data folder or its NATS rather than a token.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use secrecy::SecretString;
use serde_json::json;

use super::output;
use crate::{
    commands::bootstrap,
    gateway::settings::{DataFolder, secret_variable},
    log::{
        Log, LogSettings, MASTER_KEY_VARIABLE, NatsSettings,
        backup::{self, Contents},
        rotation::{self, NEW_KEY_VARIABLE},
    },
};

#[derive(Subcommand)]
pub enum Command {
    /// Write the whole log to a file, without its master key. The gateway may keep serving
    Backup(Archive),
    /// Make a log again from a backup, in a new data folder or an empty NATS account
    Restore(Archive),
    /// Replace the master key, with TOOLGATE_NEW_MASTER_KEY or a generated one
    RotateMasterKey {
        /// Let the old key go on opening the log, until this is run again without the flag
        #[arg(long, env = "TOOLGATE_KEEP_OLD")]
        keep_old: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Issue an admin token into the data folder of a stopped gateway, with the master key alone
    RecoverAdmin(Place),
}

#[derive(Args)]
pub struct Archive {
    /// The backup
    file: PathBuf,
    /// Print JSON
    #[arg(long, env = "TOOLGATE_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    json: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Place {
    /// A NATS server with JetStream that keeps the log, instead of a private one
    #[arg(long, env = "TOOLGATE_NATS_URL", hide_env_values = true)]
    nats_url: Option<SecretString>,
    #[command(flatten)]
    nats: NatsSettings,
}

impl Command {
    pub async fn run(self, data: &DataFolder) -> anyhow::Result<()> {
        let data_dir = data.path()?;
        let settings = |Place { nats_url, nats }| LogSettings {
            data_dir: data_dir.clone(),
            nats_url,
            nats,
            master_key: secret_variable(MASTER_KEY_VARIABLE),
            ..LogSettings::default()
        };
        let said = match self {
            Self::Backup(Archive { file, json, place }) => {
                let contents = backup::save(&settings(place), &file).await?;
                let done =
                    format!("Wrote {}. Restoring it takes the master key: keep that apart.", file.display());
                describe(&contents, json, &done)
            }
            Self::Restore(Archive { file, json, place }) => {
                let contents = backup::restore(&settings(place), &file).await?;
                let done = format!(
                    "Restored the log as it was at {}. What was revoked or erased since then is back.\n\
                     If you hold no admin token from that time, run `toolgate recover-admin` before `toolgate serve`.",
                    contents.time
                );
                describe(&contents, json, &done)
            }
            Self::RotateMasterKey { keep_old, place } => {
                let source =
                    rotation::rotate(&settings(place), secret_variable(NEW_KEY_VARIABLE), keep_old).await?;
                let old = if keep_old { "also opens the log" } else { "no longer opens the log" };
                format!(
                    "The master key is now the one in {source}: keep a copy, and start every gateway with it.\n\
                     The old key {old}. Earlier backups still need it."
                )
            }
            Self::RecoverAdmin(place) => {
                let log = Log::open(settings(place)).await?;
                let issued = bootstrap::create_admin(&log, &data_dir, None).await;
                log.close().await;
                issued?;
                format!(
                    "Issued an admin token into {}",
                    data_dir.join(DataFolder::ADMIN_TOKEN_FILE).display()
                )
            }
        };
        Ok(output::print(&said)?)
    }
}

fn describe(contents: &Contents, json: bool, done: &str) -> String {
    if json {
        return json!(contents).to_string();
    }
    let table = output::table(&json!(contents.streams), &["stream", "messages", "last_sequence"], "");
    format!("{table}\n\n{done}")
}
