//! Gives each invocation a worker to itself, so that a crash or a timeout takes no other with it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    channel::Fault,
    worker::{Recipe, Worker},
};

/// The least time that the first import gets, however short the invocations' limit is.
const MIN_IMPORT_TIME: Duration = Duration::from_secs(60);

pub struct Pool {
    recipe: Recipe,
    places: Semaphore,
    idle: Mutex<Vec<Worker>>,
}

impl Pool {
    /// Starts the first worker, and returns the handler's `TOOLS` if it serves any.
    pub async fn start(
        recipe: Recipe,
        size: usize,
        patience: Duration,
    ) -> anyhow::Result<(Arc<Self>, Option<Vec<Box<RawValue>>>)> {
        let (worker, file) = (Worker::spawn(&recipe)?, recipe.handler.display().to_string());
        let patience = patience.max(MIN_IMPORT_TIME);
        let tools = match timeout(patience, worker.load(&recipe)).await {
            Ok(Ok(tools)) => Ok(serde_json::from_str(tools.get())?),
            Ok(Err(Fault::Raised(raised))) => {
                Err(anyhow!("{}\n{}", raised.message, raised.frames.trim_end()))
            }
            Ok(Err(Fault::Ended(cause))) => Err(cause.into()),
            Err(_) => Err(anyhow!("importing it took more than {}", humantime::format_duration(patience))),
        };
        let tools = tools.context(format!("cannot load {file}"))?;
        Ok((Self { recipe, places: Semaphore::new(size), idle: vec![worker].into() }.into(), tools))
    }

    /// Dropping the future ends its worker, whatever that is stuck in.
    pub async fn run(
        self: Arc<Self>,
        method: &'static str,
        input: Box<RawValue>,
    ) -> anyhow::Result<Box<RawValue>> {
        let _place = self.places.acquire().await?;
        let worker = self.take().await.map_err(logged)?;
        let answer = worker.ask(method, &input).await;
        self.idle.lock().extend(Some(worker).filter(Worker::is_alive));
        answer.map_err(logged)
    }

    async fn take(&self) -> Result<Worker, Fault> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Worker::is_alive);
        if let Some(worker) = idle {
            return Ok(worker);
        }
        let worker = Worker::spawn(&self.recipe).map_err(Fault::Ended)?;
        worker.load(&self.recipe).await.map(|_| worker)
    }
}

fn logged(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Raised(raised) => {
            tracing::warn!("the handler raised {}\n{}", raised.summary, raised.frames.trim_end());
            anyhow!(raised.message)
        }
        Fault::Ended(cause) => cause.into(),
    }
}
