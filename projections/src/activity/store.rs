//! The Activity database and its checkpoint.

use std::{
    path::{self, Path},
    sync::{Arc, Mutex, PoisonError},
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AnyPool, Executor, any::AnyPoolOptions, migrate::MigrateError};
use toolgate_events::{ActivityEvent, CorrelationId, Digest, Recorded, RequestId, Timestamp};

use super::{
    ActivityItem, ActivityPage, ActivityQuery, SessionPage, SessionQuery, Usage, UsageQuery, Visibility,
    batch::Batch,
    blocks, page, sessions,
    sql::{ROWS_PER_STATEMENT, bigint, bound_ms},
    usage::{self, Tail},
    write,
};

/// A power cut may lose the last commits, checkpoint included, and the log then supplies them again.
const SQLITE_WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; \
    PRAGMA wal_autocheckpoint = 8192; PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY";

const READERS: u32 = 4;

/// It repeats the condition of the partial index on `status`, and so reads no finished call.
const RUNNING: &str = "SELECT request_id FROM activity \
    WHERE status <> 'ok' AND status = 'running' AND sequence <= $1 ORDER BY sequence";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the Activity database has no usable path: {0}")]
    Path(#[from] std::io::Error),
    #[error("the Activity database cannot be migrated: {0}")]
    Migration(#[from] MigrateError),
    #[error("the Activity database failed: {0}")]
    Database(#[from] sqlx::Error),
}

#[derive(Clone)]
pub struct ActivityStore {
    /// One connection, so that writers queue in turn and slow pages cannot hold them up.
    writer: AnyPool,
    readers: AnyPool,
    tail: Arc<Mutex<Option<Tail>>>,
}

impl ActivityStore {
    /// Creates or migrates the database, and empties it if it was built from another log than `log`.
    pub async fn open_sqlite(path: &Path, log: Digest) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        // SQLite gives relative names such as `:memory:` and `file:x` meanings of their own.
        let path = path::absolute(path)?;
        let file = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let url = format!("sqlite:{file}?mode=rwc");
        // A connection to a file does not go stale.
        let pool = || AnyPoolOptions::new().test_before_acquire(false).idle_timeout(None).max_lifetime(None);
        let writer = pool()
            .max_connections(1)
            .after_connect(|connection, _| {
                Box::pin(async { connection.execute(SQLITE_WRITER).await.map(drop) })
            })
            .connect(&url)
            .await?;
        sqlx::migrate!().run(&writer).await?;
        let store = Self {
            writer,
            tail: Arc::default(),
            readers: pool().max_connections(READERS).connect(&url).await?,
        };
        store.adopt(log.to_string()).await?;
        Ok(store)
    }

    async fn adopt(&self, log: String) -> Result<(), StoreError> {
        let built_from: String =
            sqlx::query_scalar("SELECT log FROM activity_checkpoint").fetch_one(&self.writer).await?;
        if built_from != log {
            self.reset().await?;
            sqlx::query("UPDATE activity_checkpoint SET log = $1").bind(log).execute(&self.writer).await?;
        }
        Ok(())
    }

    /// The stream sequence up to which the rows are complete.
    pub async fn checkpoint(&self) -> Result<u64, StoreError> {
        let applied = sqlx::query_scalar("SELECT applied FROM activity_checkpoint").fetch_one(&self.readers);
        Ok(i64::cast_unsigned(applied.await?))
    }

    /// Applies those of `events` that lie past the checkpoint and moves it up to `position`, all or nothing.
    pub async fn apply(&self, events: &[Recorded<ActivityEvent>], position: u64) -> Result<(), StoreError> {
        let mut transaction = self.writer.begin().await?;
        // Read by a write, which keeps other writers out until the commit.
        let checkpoint = "UPDATE activity_checkpoint SET applied = applied RETURNING applied, rolled_up";
        let (applied, rolled_up): (i64, i64) =
            sqlx::query_as(checkpoint).fetch_one(&mut *transaction).await?;
        let mut tail = Tail::at(rolled_up, applied, self.remember(None));
        let added = write::batch(&mut transaction, &Batch::fold(events, applied.cast_unsigned())).await?;
        tail.extend(added, bigint(position));
        usage::advance(&mut transaction, &mut tail).await?;
        let advanced = sqlx::query("UPDATE activity_checkpoint SET applied = $1").bind(tail.through);
        advanced.execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.remember(Some(tail));
        Ok(())
    }

    /// Returns what was remembered before.
    fn remember(&self, tail: Option<Tail>) -> Option<Tail> {
        std::mem::replace(&mut self.tail.lock().unwrap_or_else(PoisonError::into_inner), tail)
    }

    /// Leaves no rows, and the checkpoint at zero.
    pub async fn reset(&self) -> Result<(), StoreError> {
        let mut transaction = self.writer.begin().await?;
        let clear = "UPDATE activity_checkpoint SET applied = 0, rolled_up = 0, pruned_ms = 0; \
            DELETE FROM activity; DELETE FROM activity_blocks; DELETE FROM usage_rollups";
        transaction.execute(clear).await?;
        Ok(transaction.commit().await?)
    }

    /// The calls that started at or before a sequence and have not finished, oldest first.
    pub async fn running(&self, up_to_sequence: u64) -> Result<Vec<RequestId>, StoreError> {
        let ids: Vec<String> =
            sqlx::query_scalar(RUNNING).bind(bigint(up_to_sequence)).fetch_all(&self.readers).await?;
        Ok(ids.iter().map(|id| page::parse(id)).collect::<Result<_, _>>()?)
    }

    /// Deletes the calls that started before a time, in short transactions between which `apply` has its turn.
    pub async fn prune(&self, before: Timestamp) -> Result<(), StoreError> {
        usage::prune(&self.writer, bound_ms(before)).await?;
        while blocks::prune_one(&self.writer, bound_ms(before)).await? {}
        Ok(())
    }

    pub async fn page(
        &self,
        visibility: &Visibility,
        query: &ActivityQuery,
    ) -> Result<ActivityPage, StoreError> {
        Ok(page::read(&self.readers, visibility, query).await?)
    }

    /// One page of the sessions, or of those named `id`.
    pub async fn sessions(
        &self,
        visibility: &Visibility,
        id: Option<&CorrelationId>,
        query: &SessionQuery,
    ) -> Result<SessionPage, StoreError> {
        Ok(sessions::read(&self.readers, visibility, id, query).await?)
    }

    /// Those of `calls` that some page of `query` would show.
    pub async fn among(
        &self,
        calls: &[RequestId],
        visibility: &Visibility,
        query: &ActivityQuery,
    ) -> Result<Vec<ActivityItem>, StoreError> {
        let (mut connection, mut items) = (self.readers.acquire().await?, Vec::new());
        for calls in calls.chunks(ROWS_PER_STATEMENT) {
            let sql = page::matching(page::among(calls), visibility, query);
            items.extend(page::items(&mut connection, sql).await?);
        }
        Ok(items)
    }

    /// `None` if the answer would have more than [`Usage::MOST_ITEMS`].
    pub async fn usage(
        &self,
        visibility: &Visibility,
        query: &UsageQuery,
        now: Timestamp,
    ) -> Result<Option<Usage>, StoreError> {
        Ok(usage::read(&self.readers, visibility, query, now).await?)
    }

    /// Waits for work in progress, and leaves the database as one file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}
