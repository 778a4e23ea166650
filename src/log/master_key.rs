//! The master key, which is kept outside NATS and wraps the log's root secret.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use secrecy::{ExposeSecret, SecretString};
use toolgate_events::Stream;

use super::{
    LogError,
    cipher::{Cipher, random},
    folder,
    keys::Keys,
    nats::{Nats, Outgoing, Stored},
    store::{Store, VAULT},
};

pub const MASTER_KEY_VARIABLE: &str = "TOOLGATE_MASTER_KEY";
pub const ROOT_SUBJECT: &str = "toolgate.vault.root";
/// The version of all that a log stores. It is wrapped with the root secret, so no stranger can change it.
const FORMAT: u8 = 1;

pub struct MasterKey {
    key: Option<[u8; 32]>,
    /// Where the key came from, for messages.
    pub source: String,
    file: PathBuf,
}

impl MasterKey {
    /// The given key, or else the one in the data folder, if there is one.
    pub fn find(given: Option<&SecretString>, data_dir: &Path) -> anyhow::Result<Self> {
        let file = data_dir.join("master.key");
        let source = given.map_or_else(|| file.display().to_string(), |_| MASTER_KEY_VARIABLE.to_owned());
        let text = match given.map_or_else(|| fs::read(&file), |key| Ok(key.expose_secret().into())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some(text.with_context(|| format!("cannot read {source}"))?),
        };
        Ok(Self { key: text.map(|text| parse(&text, &source)).transpose()?, source, file })
    }

    /// The key given in `source`, or a new one.
    pub fn successor(&self, given: Option<&SecretString>, source: &str) -> anyhow::Result<Self> {
        let key = given.map_or_else(|| Ok(random()), |key| parse(key.expose_secret().as_bytes(), source))?;
        Ok(Self { key: Some(key), source: source.into(), file: self.file.clone() })
    }

    /// The keys of the log in `store`. Only if that holds nothing at all is a new log begun.
    pub async fn unlock(mut self, store: &Store) -> anyhow::Result<Keys> {
        store.check_not_restoring().await?;
        if store.is_empty().await?
            && let Some(keys) = self.begin(store).await?
        {
            return Ok(keys);
        }
        let lost = |name| format!("the event log has lost its stream {name}: restore it from a backup");
        store.nats.stream(VAULT).await?.with_context(|| lost(VAULT))?;
        let wrapped: Vec<_> =
            wrapped_roots(&store.nats).await?.into_iter().map(|root| root.payload).collect();
        let root = self.unwrap(&wrapped, "event log")?;
        for name in Stream::ALL.map(Stream::name) {
            store.nats.stream(name).await?.with_context(|| lost(name))?;
        }
        Ok(Keys::derive(&root))
    }

    /// The root secret, from whichever of its copies this key opens. `holder` is where they are from.
    pub fn unwrap(&self, wrapped: &[impl AsRef<[u8]>], holder: &str) -> anyhow::Result<Vec<u8>> {
        let source = &self.source;
        let cipher = self.cipher().with_context(|| {
            format!(
                "the {holder} exists, but its master key is missing: set {MASTER_KEY_VARIABLE}, or put it in {source}; \
                 all gateways on one log need the same key"
            )
        })?;
        ensure!(!wrapped.is_empty(), "the {holder} has lost its keys from {VAULT}: restore it from a backup");
        let plain = wrapped.iter().find_map(|root| cipher.decrypt(ROOT_SUBJECT, root.as_ref()));
        match plain.as_deref().and_then(<[u8]>::split_first) {
            Some((&FORMAT, root)) => Ok(root.into()),
            Some((format, _)) => bail!(
                "the {holder} is stored in format {format}, and this program reads format {FORMAT}: \
                 use a newer toolgate"
            ),
            None => bail!("the master key in {source} is not the one that opens this {holder}"),
        }
    }

    pub fn wrap(&self, root: &[u8]) -> anyhow::Result<Outgoing> {
        let cipher = self.cipher().context("there is no master key")?;
        Ok(Outgoing::new(ROOT_SUBJECT.into(), cipher.encrypt(ROOT_SUBJECT, &[&[FORMAT], root].concat())))
    }

    /// Puts the key in the data folder.
    pub fn save(&self) -> anyhow::Result<()> {
        let key = self.key.context("there is no master key")?;
        folder::write_private(&self.file, &format!("{}\n", STANDARD.encode(key)))
    }

    fn cipher(&self) -> Option<Cipher> {
        self.key.as_ref().map(Cipher::new)
    }

    /// `None` if another gateway began the log first.
    async fn begin(&mut self, store: &Store) -> anyhow::Result<Option<Keys>> {
        store.create_streams().await?;
        if self.key.is_none() {
            self.key = Some(random());
            self.save()?;
            tracing::info!("generated a master key in {}; keep a copy of it", self.source);
        }
        let root: [u8; 32] = random();
        let stored = store.nats.append_after(0, self.wrap(&root)?).await?;

        store.disk.sync_vault().await?;
        Ok(stored.then(|| Keys::derive(&root)))
    }
}

/// One for each master key that opens the log, and whatever a stranger has put among them.
pub async fn wrapped_roots(nats: &Nats) -> Result<Vec<Stored>, LogError> {
    let (mut roots, mut after) = (Vec::new(), 0);
    while let Some(message) = nats.next_message(VAULT, ROOT_SUBJECT, after).await? {
        after = message.sequence;
        roots.push(message);
    }
    Ok(roots)
}

fn parse(text: &[u8], source: &str) -> anyhow::Result<[u8; 32]> {
    let bytes = STANDARD.decode(String::from_utf8_lossy(text).trim_start_matches('\u{feff}').trim()).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).with_context(|| {
        format!("{source} must hold 32 bytes in base64, as `openssl rand -base64 32` prints")
    })
}
