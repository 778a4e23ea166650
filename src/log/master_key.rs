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
    cipher::{Cipher, random},
    folder,
    keys::Keys,
    nats::Outgoing,
    store::{Store, VAULT},
};

const VARIABLE: &str = "TOOLGATE_MASTER_KEY";
pub const ROOT_SUBJECT: &str = "toolgate.vault.root";

pub struct MasterKey {
    cipher: Option<Cipher>,
    /// Where the key came from, for error messages.
    source: String,
    file: PathBuf,
}

impl MasterKey {
    /// The given key, or else the one in the data folder, if there is one.
    pub fn find(given: Option<&SecretString>, data_dir: &Path) -> anyhow::Result<Self> {
        let file = data_dir.join("master.key");
        let source = given.map_or_else(|| file.display().to_string(), |_| VARIABLE.to_owned());
        let text = match given.map_or_else(|| fs::read_to_string(&file), |key| Ok(key.expose_secret().into()))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some(text.with_context(|| format!("cannot read {source}"))?),
        };
        let cipher = text.map(|text| {
            let key = STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
            key.map(|key| Cipher::new(&key)).with_context(|| {
                format!("{source} must hold 32 bytes in base64, as `openssl rand -base64 32` prints")
            })
        });
        Ok(Self { cipher: cipher.transpose()?, source, file })
    }

    /// The keys of the log in `store`. Only if that holds nothing at all is a new log begun.
    pub async fn unlock(&self, store: &Store) -> anyhow::Result<Keys> {
        if store.is_empty().await?
            && let Some(keys) = self.begin(store).await?
        {
            return Ok(keys);
        }
        let Some(cipher) = &self.cipher else {
            bail!(
                "the event log exists, but its master key is missing: set {VARIABLE}, or restore {}; \
                 all gateways on one log need the same key",
                self.source
            );
        };
        for name in Stream::ALL.map(Stream::name).into_iter().chain([VAULT]) {
            let exists = store.nats.stream(name).await?.is_some();
            ensure!(exists, "the event log has lost its stream {name}: restore it from a backup");
        }
        let mut after = 0;
        while let Some(message) = store.nats.next_message(VAULT, ROOT_SUBJECT, after).await? {
            if let Some(root) = cipher.decrypt(ROOT_SUBJECT, &message.payload) {
                return Ok(Keys::derive(&root));
            }
            after = message.sequence;
        }
        ensure!(after > 0, "the event log has lost its keys from {VAULT}: restore it from a backup");
        bail!("the master key in {} is not the one that this event log was created with", self.source)
    }

    /// `None` if another gateway began the log first.
    async fn begin(&self, store: &Store) -> anyhow::Result<Option<Keys>> {
        store.create_streams().await?;
        let generated;
        let cipher = match &self.cipher {
            Some(cipher) => cipher,
            None => {
                generated = self.generate()?;
                &generated
            }
        };
        let root: [u8; 32] = random();
        let message = Outgoing::new(ROOT_SUBJECT.into(), cipher.encrypt(ROOT_SUBJECT, &root));
        let stored = store.nats.append_after(0, message).await?;
        store.disk.sync_vault().await?;
        Ok(stored.then(|| Keys::derive(&root)))
    }

    fn generate(&self) -> anyhow::Result<Cipher> {
        let key = random();
        folder::write_private(&self.file, &format!("{}\n", STANDARD.encode(key)))?;
        tracing::info!("generated a master key in {}; keep a copy of it", self.source);
        Ok(Cipher::new(&key))
    }
}
