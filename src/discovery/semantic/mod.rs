//! The embedding model's part in search. Nothing waits for it: without it, search is lexical.

mod cache;
mod encoder;
mod files;
mod indexer;
mod meaning;
mod vector;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use anyhow::Result;
use arc_swap::ArcSwap;
use encoder::Encoder;
pub use files::ModelSource;
pub use meaning::Meaning;
use parking_lot::Mutex;
use rten::ThreadPool;
use serde::Serialize;
use tokio::{sync::Semaphore, task::spawn_blocking};
use toolgate_projections::ControlView;

use super::{ListingKey, Source, listings};
use crate::log::Log;

/// The first and the longest wait between attempts to get the model.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_mins(10)];
/// How long a query may wait for its turn at the model, before it is answered without it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "ranking", content = "reason", rename_all = "snake_case")]
pub enum Status {
    Hybrid,
    Lexical(Reason),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    ModelOff,
    ModelLoading,
    ModelUnavailable,
    Indexing,
}

pub struct Semantic {
    source: ModelSource,
    model: OnceLock<Arc<Model>>,
    /// Why the model is of no use now.
    obstacle: Mutex<Option<Reason>>,
    /// In each listing's order. Replaced whole, so that no search waits for the low-priority indexer.
    meanings: ArcSwap<HashMap<ListingKey, Arc<[Meaning]>>>,
}

struct Model {
    encoder: Encoder,
    /// One for each query that may be embedded at once, on a thread of its own.
    idle: Mutex<Vec<Arc<ThreadPool>>>,
    turns: Arc<Semaphore>,
}

/// The meanings that one search needs.
pub struct Meanings {
    pub query: Meaning,
    /// For each source, in its listing's order.
    pub tools: Vec<Arc<[Meaning]>>,
}

impl Semantic {
    pub fn new(source: ModelSource) -> Self {
        let obstacle = if source == ModelSource::Off { Reason::ModelOff } else { Reason::ModelLoading };
        Self { source, model: OnceLock::new(), obstacle: Some(obstacle).into(), meanings: ArcSwap::default() }
    }

    pub fn status(&self, view: &ControlView) -> Status {
        let (obstacle, meanings) = (*self.obstacle.lock(), self.meanings.load());
        let indexing =
            || listings(view).any(|(key, _)| !meanings.contains_key(&key)).then_some(Reason::Indexing);
        obstacle.or_else(indexing).map_or(Status::Hybrid, Status::Lexical)
    }

    /// `None` if this search must be lexical.
    pub async fn meanings(&self, sources: &[Source<'_>], query: &str) -> Option<Meanings> {
        let model = self.model.get().filter(|_| is_mostly_latin(query))?.clone();
        let known = self.meanings.load_full();
        let tools = sources.iter().map(|source| match known.get(&source.key()) {
            None if source.reach.permits().next().is_none() => Some(Arc::default()),
            meanings => meanings.cloned(),
        });
        let tools = tools.collect::<Option<_>>()?;
        let turn =
            tokio::time::timeout(LONGEST_WAIT, model.turns.clone().acquire_owned()).await.ok()?.ok()?;
        let query = query.to_owned();
        let embedding = spawn_blocking(move || {
            let (_turn, threads) = (turn, model.idle.lock().pop());
            let threads = threads.unwrap_or_else(|| ThreadPool::with_num_threads(1).into());
            let meaning = Meaning::of_query(query, &model.encoder, &threads);
            model.idle.lock().push(threads);
            // The error might quote the query.
            meaning
                .inspect_err(|_| tracing::warn!("a search was lexical: the model failed on its query"))
                .ok()
        });
        Some(Meanings { query: embedding.await.ok()??, tools })
    }

    /// Gets the model, and then keeps the meanings in step with the catalog. `file` caches them.
    pub async fn keep(self: Arc<Self>, log: Log, file: PathBuf) {
        if self.source == ModelSource::Off {
            return tracing::info!("search is lexical: the search model is off");
        }
        tracing::info!("search is lexical until the search model is loaded and has read the tools");
        let model = self.load_eventually().await;
        *self.obstacle.lock() = None;
        tracing::info!("the search model is loaded");

        let (sender, views) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = indexer::run(&self, &model.encoder, file, &views) {
                *self.obstacle.lock() = Some(Reason::ModelUnavailable);
                tracing::error!("search is lexical for new tools: {error:#}");
            }
        });
        let mut changes = log.control().changes();
        while sender.send(log.control().view()).is_ok() && changes.changed().await.is_ok() {}
    }

    async fn load_eventually(&self) -> Arc<Model> {
        let [mut wait, longest] = RETRY;
        loop {
            match self.load().await {
                Ok(model) => return self.model.get_or_init(|| model.into()).clone(),
                Err(error) if wait == RETRY[0] => {
                    tracing::warn!("search is lexical until the search model can be had: {error:#}");
                }
                Err(error) => tracing::debug!("still no search model: {error:#}"),
            }
            *self.obstacle.lock() = Some(Reason::ModelUnavailable);
            tokio::time::sleep(wait).await;
            wait = longest.min(wait * 2);
        }
    }

    async fn load(&self) -> Result<Model> {
        let vocabulary = files::VOCABULARY.get(&self.source).await?;
        let network = files::NETWORK.get(&self.source).await?;
        let encoder = spawn_blocking(move || Encoder::load(network, &vocabulary)).await??;
        // Half of the cores stay free for calls, however many searches arrive.
        let turns = (std::thread::available_parallelism()?.get() / 2).max(1);
        Ok(Model { encoder, idle: Mutex::default(), turns: Semaphore::new(turns).into() })
    }
}

/// The model knows English. To it, all texts in another script look alike.
fn is_mostly_latin(query: &str) -> bool {
    let letters = query.chars().filter(|letter| letter.is_alphabetic());
    letters.map(|letter| if letter.is_ascii() { 1 } else { -(letter.len_utf8() as isize) }).sum::<isize>() > 0
}
