//! The model's files: from the operator's folder, or from Hugging Face by way of its usual cache.

use std::{
    convert::Infallible,
    env,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::fs;
use toolgate_events::Digest;
use uuid::Uuid;

use crate::upstream::http_client;

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
pub const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";

pub const NETWORK: File = File {
    name: "onnx/model_quantized.onnx",
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};
pub const VOCABULARY: File = File {
    name: "vocab.txt",
    bytes: 231_508,
    sha256: "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3",
};

/// How long a download may go without receiving anything.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum ModelSource {
    Off,
    Hub,
    Folder(PathBuf),
}

impl FromStr for ModelSource {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "off" => Self::Off,
            "hub" => Self::Hub,
            folder => Self::Folder(folder.into()),
        })
    }
}

pub struct File {
    name: &'static str,
    bytes: usize,
    sha256: &'static str,
}

impl File {
    pub async fn get(&'static self, source: &ModelSource) -> Result<Vec<u8>> {
        if let ModelSource::Folder(folder) = source {
            return self.read(folder).await;
        }
        let snapshot = snapshot_folder().context("this user has no home folder: set HF_HOME")?;
        match self.read(&snapshot).await {
            Ok(content) => return Ok(content),
            Err(error) if is_offline() => return Err(error.context("HF_HUB_OFFLINE forbids a download")),
            Err(_) => {}
        }
        let content = self.download().await.with_context(|| format!("cannot download {}", self.name))?;
        if let Err(error) = store(&snapshot.join(self.name), &content).await {
            tracing::warn!("cannot keep the search model in {}: {error}", snapshot.display());
        }
        Ok(content)
    }

    async fn read(&'static self, folder: &Path) -> Result<Vec<u8>> {
        let path = folder.join(self.name);
        let checked = async { self.check(fs::read(&path).await?).await };
        checked.await.with_context(|| format!("cannot use {}", path.display()))
    }

    async fn download(&'static self) -> Result<Vec<u8>> {
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!("{}/{REPOSITORY}/resolve/{REVISION}/{}", hub.trim_end_matches('/'), self.name);
        let received = async {
            let client = http_client().connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
            let mut response = client.get(url).send().await?.error_for_status()?;
            let mut content = Vec::with_capacity(self.bytes);
            while content.len() <= self.bytes
                && let Some(chunk) = response.chunk().await?
            {
                content.extend_from_slice(&chunk);
            }
            Ok(content)
        };
        self.check(received.await.map_err(reqwest::Error::without_url)?).await
    }

    async fn check(&'static self, content: Vec<u8>) -> Result<Vec<u8>> {
        let checking = tokio::task::spawn_blocking(move || {
            let sha256 = Digest::of(&content).0.map(|byte| format!("{byte:02x}")).concat();
            ensure!(sha256 == self.sha256, "its SHA-256 is not that of {REPOSITORY} at {REVISION}");
            Ok(content)
        });
        checking.await?
    }
}

/// Whole or not at all, since other programs share the cache.
async fn store(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let draft = path.with_extension(Uuid::new_v4().to_string());
    fs::create_dir_all(path.with_file_name("")).await?;
    let stored = async {
        fs::write(&draft, content).await?;
        fs::rename(&draft, path).await
    };
    stored.await.inspect_err(|_| drop(std::fs::remove_file(&draft)))
}

/// Where Hugging Face's own clients keep this revision.
fn snapshot_folder() -> Option<PathBuf> {
    let path = |name| variable(name).map(PathBuf::from);
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    let cache = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")))?;
    Some(cache.join(format!("models--{}/snapshots/{REVISION}", REPOSITORY.replace('/', "--"))))
}

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
