//! Makes a log again from a backup. Until that is done, a marker keeps gateways off and lets it be run again.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};
use toolgate_events::{Stream, Timestamp, now};

use super::{
    Contents, Held, SPENDING_FILE,
    file::{Note, Reader, Record},
    mark, stream_names,
};
use crate::log::{
    LogSettings,
    chain::SIGNATURE_HEADER,
    master_key::MasterKey,
    nats::{Description, Nats, Outgoing, RETRY},
    open::patiently,
    store::{RESTORING, Store},
    visit::Visit,
    write_private,
};

/// How long the replicas of a stream may go without making progress.
const REPLICA_LIMIT: Duration = Duration::from_mins(2);

/// The whole file and the master key are checked before anything is changed.
pub async fn restore(settings: &LogSettings, path: &Path) -> anyhow::Result<Contents> {
    let (time, roots) = check(path).with_context(|| format!("cannot restore {}", path.display()))?;
    MasterKey::find(settings.master_key.as_ref(), &settings.data_dir)?.unwrap(&roots, "backup")?;
    ensure!(
        settings.nats_url.is_none() || !settings.data_dir.join("nats/store").is_dir(),
        "{} holds a private event log, whose spending and Activity a restore would replace: name another folder with --data-dir",
        settings.data_dir.display()
    );
    let visit = Visit::alone(settings).await?;
    let restored = async {
        patiently(&visit.store.nats, || begin(&visit.store)).await?;
        let contents = fill(&visit.store, &settings.data_dir, path, time).await;
        contents.context("the restore did not finish, and can be run again")
    };
    let contents = restored.await;
    let ended = visit.end().await;
    contents.and_then(|contents| ended.map(|()| contents))
}

/// The backup's time, and its wrapped root secrets.
fn check(path: &Path) -> anyhow::Result<(Timestamp, Vec<Vec<u8>>)> {
    let (mut reader, mut time, mut roots) = (Reader::open(path)?, None, Vec::new());
    while let Some(record) = reader.next()? {
        match record {
            Record::Note(Note::Time(taken)) => time = Some(taken),
            Record::Note(Note::Root(root)) => roots.extend(STANDARD.decode(root)),
            _ => {}
        }
    }
    Ok((time.context("it is empty")?, roots))
}

/// Leaves the marker as the only stream.
async fn begin(store: &Store) -> anyhow::Result<()> {
    let names = stream_names(&store.nats).await?;
    if !names.iter().any(|name| name == RESTORING) {
        for name in &names {
            ensure!(
                store.nats.last_sequence(name).await? == 0,
                "there is an event log here already: restore into a new data folder, or an empty NATS account"
            );
        }
    }
    store.nats.ensure_stream(RESTORING, "toolgate.restoring.", json!({})).await?;
    store.disk.sync_everything().await?;
    for name in names.iter().filter(|name| *name != RESTORING) {
        delete(&store.nats, name).await?;
    }
    Ok(())
}

async fn fill(store: &Store, data_dir: &Path, path: &Path, time: Timestamp) -> anyhow::Result<Contents> {
    let (nats, mut reader) = (&store.nats, Reader::open(path)?);
    let (mut names, mut spending) = (Vec::new(), None);
    while let Some(record) = reader.next()? {
        match record {
            Record::Note(Note::Spending(text)) => {
                spending = serde_json::from_str::<Map<String, Value>>(&text).ok()
            }
            Record::Note(Note::Stream(description)) => {
                let name = description.name().to_owned();
                create(nats, description, &mut reader).await.with_context(|| name.clone())?;
                names.push(name);
            }
            Record::Note(Note::Control { sequence, subject, signature, payload }) => {
                let mut message = Outgoing::new(subject, STANDARD.decode(payload)?);
                if let Some(signature) = signature {
                    message.headers.insert(SIGNATURE_HEADER, signature.parse::<async_nats::HeaderValue>()?);
                }
                let is_there = sequence <= nats.last_sequence(Stream::Control.name()).await?;
                ensure!(
                    is_there || nats.append_after(sequence - 1, message).await?,
                    "someone else is writing to the control stream"
                );
            }
            _ => {}
        }
    }
    let mut streams = Vec::new();
    for name in names {
        until_replicated(nats, &name).await?;
        streams.push(Held::of(&nats.describe(&name).await?));
    }
    let (earlier, restored) = (mark::read(nats).await?, now());
    mark::write(nats, restored).await?;
    // The backup's checkpoint lies within the restored log, unless an earlier restore had outdated it.
    spending.take_if(|checkpoint| *checkpoint.get("restored").unwrap_or(&Value::Null) != json!(earlier));
    if let Some(checkpoint) = &mut spending {
        checkpoint.insert("restored".into(), json!(restored));
        write_private(&data_dir.join(SPENDING_FILE), &serde_json::to_string(checkpoint)?)?;
    }
    store.disk.sync_everything().await?;
    delete(nats, RESTORING).await?;
    Ok(Contents { time, streams, spending: spending.is_some() })
}

async fn create(nats: &Nats, mut description: Description, reader: &mut Reader) -> anyhow::Result<()> {
    // Where the stream lay says nothing about the place that it comes to.
    let config = description.config.as_object_mut().context("it has no settings")?;
    config.remove("placement");
    config.insert("num_replicas".into(), json!(nats.replicas));
    let upload = nats.upload(&description).await?;
    while let Some(Record::Chunk(chunk)) = reader.next()?
        && !chunk.is_empty()
    {
        upload.send(chunk).await?;
    }
    upload.finish().await?;
    let (wanted, last) = (description.state.last_seq, nats.last_sequence(description.name()).await?);
    ensure!(last >= wanted, "it ends at sequence {last}, and the backup's at {wanted}");
    Ok(())
}

/// A snapshot is unpacked on one server, and the others fetch the messages from there.
async fn until_replicated(nats: &Nats, name: &str) -> anyhow::Result<()> {
    let (mut deadline, mut least) = (Instant::now() + REPLICA_LIMIT, u64::MAX);
    loop {
        let info: Value = nats.require(&format!("STREAM.INFO.{name}"), &json!({})).await?;
        let replicas = || info["cluster"]["replicas"].as_array().into_iter().flatten();
        let lag = replicas().filter_map(|replica| replica["lag"].as_u64()).sum();
        if lag == 0 && replicas().all(|replica| replica["current"] == true) {
            return Ok(());
        }
        if lag < least {
            (deadline, least) = (Instant::now() + REPLICA_LIMIT, lag);
        }
        ensure!(Instant::now() < deadline, "the replicas of {name} do not catch up");
        sleep(RETRY).await;
    }
}

async fn delete(nats: &Nats, name: &str) -> anyhow::Result<()> {
    nats.require::<IgnoredAny>(&format!("STREAM.DELETE.{name}"), &json!({})).await?;
    Ok(())
}
