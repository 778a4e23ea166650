//! Copies a log while it is in use. Each stream is copied before those that its messages refer to.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::time::Instant;
use toolgate_events::{Stream, now};

use super::{
    Contents, Held, SPENDING_FILE,
    file::{Note, Writer},
    stream_names,
};
use crate::log::{
    LogSettings,
    chain::SIGNATURE_HEADER,
    master_key::wrapped_roots,
    nats::{Nats, Snapshot},
    store::{FINGERPRINTS, NODES, SEALS, VAULT},
    visit::Visit,
};

const CONTROL: &str = Stream::Control.name();
/// How long to try for a moment in which nothing is being erased from the vault.
const QUIET_LIMIT: Duration = Duration::from_mins(1);

/// The file appears only once it is whole and on the disk. It takes no master key, and holds none.
pub async fn save(settings: &LogSettings, path: &Path) -> anyhow::Result<Contents> {
    let unwritable = || format!("cannot write {}", path.display());
    ensure!(!path.exists(), "{} exists already, and a backup replaces nothing", path.display());
    let folder = path.with_file_name(".");
    let draft = tempfile::Builder::new().prefix("toolgate-unfinished-").tempfile_in(&folder);
    let draft = draft.with_context(unwritable)?;

    let visit = Visit::to_log(settings).await?;
    let contents = copy_log(&visit.store.nats, &settings.data_dir, draft.as_file()).await;
    let contents = visit.end().await.and(contents).with_context(unwritable)?;
    let keep = || -> io::Result<()> {
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path)?;
        File::open(folder)?.sync_all()
    };
    keep().with_context(unwritable)?;
    Ok(contents)
}

async fn copy_log(nats: &Nats, data_dir: &Path, file: &File) -> anyhow::Result<Contents> {
    let (mut out, time) = (Writer::new(file)?, now());
    out.note(&Note::Time(time))?;
    let spending = match fs::read_to_string(data_dir.join(SPENDING_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        text => out.note(&Note::Spending(text.context(SPENDING_FILE)?)).map(|()| true)?,
    };
    // A call's selection, and what it claimed, were stored before it started.
    let first = [SEALS, FINGERPRINTS, Stream::Activity.name()];
    let mut others = stream_names(nats).await?;
    others
        .retain(|name| !first.contains(&name.as_str()) && ![CONTROL, VAULT, NODES].contains(&name.as_str()));

    let mut streams = Vec::new();
    for name in first.into_iter().chain(others.iter().map(String::as_str)) {
        streams.push(copy_stream(nats, name, &mut out).await?);
    }
    let mut control = copy_stream(nats, CONTROL, &mut out).await?;
    let (revision, roots, vault) = cut_vault(nats).await?;
    streams.push(copy(vault, &mut out).await.context(VAULT)?);
    for root in roots {
        out.note(&Note::Root(root))?;
    }
    while control.last_sequence < revision {
        let message = nats.next_message(CONTROL, ">", control.last_sequence).await?;
        let message = message.context("the control stream has lost its last events")?;
        out.note(&Note::Control {
            sequence: message.sequence,
            subject: message.subject.to_string(),
            signature: message.header(SIGNATURE_HEADER).map(Into::into),
            payload: STANDARD.encode(&message.payload),
        })?;
        (control.messages, control.last_sequence) = (control.messages + 1, message.sequence);
    }
    streams.push(control);
    out.finish()?;
    Ok(Contents { time, streams, spending })
}

/// A revision, and a snapshot with every entry that it needs. Those were stored before it, and only a later
/// event has one erased. So it is enough that nothing is erased until the snapshot has begun.
async fn cut_vault(nats: &Nats) -> anyhow::Result<(u64, Vec<String>, Snapshot)> {
    let deadline = Instant::now() + QUIET_LIMIT;
    loop {
        let erased = nats.describe(VAULT).await?.state.removed();
        let (revision, roots) = tokio::try_join!(nats.last_sequence(CONTROL), wrapped_roots(nats))?;
        let mut snapshot = nats.snapshot(VAULT).await?;
        if snapshot.description.state.removed() == erased {
            return Ok((
                revision,
                roots.iter().map(|root| STANDARD.encode(&root.payload)).collect(),
                snapshot,
            ));
        }
        while snapshot.next_chunk().await?.is_some() {}
        ensure!(Instant::now() < deadline, "secrets are being replaced without a pause: try again");
    }
}

async fn copy_stream(nats: &Nats, name: &str, out: &mut Writer<&File>) -> anyhow::Result<Held> {
    async { copy(nats.snapshot(name).await?, out).await }.await.with_context(|| name.to_owned())
}

async fn copy(mut snapshot: Snapshot, out: &mut Writer<&File>) -> anyhow::Result<Held> {
    out.note(&Note::Stream(snapshot.description.clone()))?;
    while let Some(chunk) = snapshot.next_chunk().await? {
        out.chunk(&chunk)?;
    }
    out.chunk(&[])?;
    Ok(Held::of(&snapshot.description))
}
