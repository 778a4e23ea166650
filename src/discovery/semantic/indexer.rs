//! The background thread that gives every listed tool its meaning.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, mpsc::Receiver},
};

use anyhow::Result;
use rten::ThreadPool;
use toolgate_projections::ControlView;

use super::{Semantic, cache::Cache, encoder::Encoder, meaning::Meaning};
use crate::discovery::listings;

/// Runs until `views` is closed.
pub fn run(
    semantic: &Semantic,
    encoder: &Encoder,
    file: PathBuf,
    views: &Receiver<Arc<ControlView>>,
) -> Result<()> {
    // On Linux alone a priority is the thread's own. The pool's thread inherits it.
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::setpriority_process(None, 19) {
        tracing::warn!("cannot lower the priority of indexing: {error}");
    }
    let threads = Arc::new(ThreadPool::with_num_threads(1));
    let mut cache = Cache::open(file);
    while let Ok(view) = views.recv() {
        let view = views.try_iter().last().unwrap_or(view);
        let mut kept = (**semantic.meanings.load()).clone();
        let current: HashMap<_, _> = listings(&view).collect();
        for (key, listing) in &current {
            if kept.contains_key(key) {
                continue;
            }
            let (server, made_before) = (&key.0, cache.made);
            let tools = listing.values().map(|tool| &tool.definition);
            let meanings = tools.map(|tool| Meaning::of_tool(server, tool, (encoder, &threads), &mut cache));
            kept.insert(key.clone(), meanings.collect::<Result<_>>()?);
            semantic.meanings.store(kept.clone().into());
            tracing::info!(%server, new_vectors = cache.made - made_before, "search is hybrid for a listing");
        }
        kept.retain(|key, _| current.contains_key(key));
        semantic.meanings.store(kept.into());
        if let Err(error) = cache.save() {
            tracing::warn!("cannot keep the search vectors, so a restart will compute them again: {error}");
        }
    }
    Ok(())
}
