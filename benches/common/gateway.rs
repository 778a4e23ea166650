//! The release program under its default settings, with its data on a real disk.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use toolgate_events::Stream;
use url::Url;

use super::{machine, support::gateway::TestGateway};

/// In the build folder, since the system's temporary folder is often in memory.
pub fn scratch_folder() -> Result<&'static Path> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(folder)?;
    ensure!(!machine::is_in_memory(folder)?, "{} is in memory; build on a real disk", folder.display());
    Ok(folder)
}

/// The one setting that is not a default permits `http://` upstreams.
pub async fn launch() -> Result<TestGateway> {
    // Only the first call sets it, and later ones would set the same.
    drop(tempfile::env::override_temp_dir(scratch_folder()?));
    let mut gateway = TestGateway::prepare(&[]);
    gateway.variables = vec![("ALLOW_INSECURE_MCP".into(), "true".into())];
    gateway.use_search_model();
    gateway.launch().await;
    gateway.wait_for_hybrid_search().await;
    Ok(gateway)
}

/// The gateway and its private nats-server.
pub fn processes(gateway: &TestGateway) -> Result<Vec<u32>> {
    Ok(vec![gateway.pid(), fs::read_to_string(gateway.data_dir().join("nats/server.pid"))?.parse()?])
}

/// How many activity events of each type the log holds, by nats-server's own count.
pub async fn activity_counts(gateway: &TestGateway) -> Result<HashMap<String, usize>> {
    let url: Url = fs::read_to_string(gateway.data_dir().join("nats/url"))?.parse()?;
    let password = url.password().context("the private server's URL has no password")?;
    let login = async_nats::ConnectOptions::with_user_and_password(url.username().into(), password.into());
    let jetstream = async_nats::jetstream::new(login.connect(url.as_str()).await?);
    let subjects = jetstream.get_stream(Stream::Activity.name()).await?.info_with_subjects(">").await?;
    let prefix = Stream::Activity.subject_prefix();
    Ok(subjects.map_ok(|(subject, count)| (subject.replace(prefix, ""), count)).try_collect().await?)
}
