//! The Activity database and its checkpoint.

use std::{
    path::Path,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use sqlx::{Any, Executor, Transaction};
use toolgate_events::{ActivityEvent, CorrelationId, Digest, NodeId, Recorded, RequestId, Timestamp};

use super::{
    ActivityItem, ActivityPage, ActivityQuery, SessionPage, SessionQuery, StoreError, Usage, UsageQuery,
    Visibility,
    batch::Batch,
    database::{Database, patiently, set_aside},
    labels::Labels,
    page, segment,
    selection::Selection,
    sessions,
    sql::{bigint, bound_ms},
    usage, write,
};

/// How often a node that waits for another's writing looks at the checkpoint.
const POLL: Duration = Duration::from_millis(10);

/// It repeats the condition of the index of running calls, and so reads no other.
const RUNNING: &str = "SELECT request_id FROM activity WHERE status = 1 AND sequence <= $1 ORDER BY sequence";

const CLEAR: &str = "UPDATE activity_checkpoint SET applied = 0, labelling = 0, pruned_ms = 0; \
    DELETE FROM activity; DELETE FROM activity_labels; DELETE FROM activity_segments";

const ADOPT: &str =
    "UPDATE activity_checkpoint SET log = $1 WHERE log <> $1 AND substr(log, 1, length($2)) = $2";

#[derive(Clone)]
pub struct ActivityStore {
    database: Database,
    identity: Digest,
    /// The log that the rows are to come from: its identity, then a space and the time of its last restore, if any.
    log: Arc<str>,
    /// As this node's last write left them.
    labels: Arc<Mutex<Option<Labels>>>,
    /// Set once the tables have been this log's. Two copies of a log would otherwise take them from each other for ever.
    has_held: Arc<OnceLock<()>>,
}

impl ActivityStore {
    /// Creates or migrates the file. It starts empty if it is damaged, or was built from another log or before a restore.
    pub async fn open_sqlite(
        path: &Path,
        log: Digest,
        restored: Option<Timestamp>,
    ) -> Result<Self, StoreError> {
        let open = || async {
            let store = Self::new(Database::sqlite(path)?, log, restored);
            let prepared = store.prepare().await;
            if prepared.is_err() {
                store.close().await;
            }
            prepared.map(|()| store)
        };
        match open().await {
            Err(StoreError::Damaged) => {
                let aside = set_aside(path)?;
                tracing::warn!(kept = %aside.display(), "the Activity database is damaged, and is rebuilt from the log");
                open().await
            }
            opened => opened,
        }
    }

    /// Only checks the URL, so the server may be down. Call [`Self::prepare`] before anything else.
    pub fn postgres(url: &str, log: Digest, restored: Option<Timestamp>) -> Result<Self, StoreError> {
        Ok(Self::new(Database::postgres(url)?, log, restored))
    }

    fn new(database: Database, identity: Digest, restored: Option<Timestamp>) -> Self {
        let log = restored
            .map_or_else(|| identity.to_string(), |time| format!("{identity} {}", time.timestamp_millis()));
        Self { database, identity, log: log.into(), labels: Arc::default(), has_held: Arc::default() }
    }

    /// Whether other nodes may read and write the same database.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared
    }

    /// Creates or migrates the tables, and makes them this log's. Any node may call it, at any time.
    pub async fn prepare(&self) -> Result<(), StoreError> {
        patiently(self.database.migrate()).await?;
        let claim = sqlx::query("UPDATE activity_checkpoint SET log = $1 WHERE log = ''").bind(&*self.log);
        patiently(async { Ok(claim.execute(&self.database.writer).await?) }).await?;
        match self.checkpoint().await {
            Err(StoreError::OtherLog) if self.has_held.get().is_none() => self.adopt().await?,
            checked => checked.map(drop)?,
        }
        self.has_held.get_or_init(|| ());
        Ok(())
    }

    /// Empties the tables for this log. Of several nodes that try at once, one does.
    async fn adopt(&self) -> Result<(), StoreError> {
        // The file is this gateway's alone, but a server's rows may be another log's only copy.
        let identity = if self.is_shared() { self.identity.to_string() } else { String::new() };
        let mut transaction = self.database.writer.begin().await?;
        let adopt = sqlx::query(ADOPT).bind(&*self.log).bind(identity);
        if adopt.execute(&mut *transaction).await?.rows_affected() > 0 {
            tracing::warn!(
                "the Activity database is of another log, or from before a restore, and is rebuilt"
            );
            transaction.execute(CLEAR).await?;
        }
        transaction.commit().await?;
        self.checkpoint().await.map(drop)
    }

    /// The stream sequence up to which the rows are complete.
    pub async fn checkpoint(&self) -> Result<u64, StoreError> {
        let read =
            sqlx::query_scalar("SELECT applied FROM activity_checkpoint WHERE log = $1").bind(&*self.log);
        let applied = patiently(async { Ok(read.fetch_optional(&self.database.readers).await?) }).await?;
        applied.map(i64::cast_unsigned).ok_or(StoreError::OtherLog)
    }

    /// Waits until the rows are complete up to `sequence`, whichever node writes them.
    pub async fn reach(&self, sequence: u64) -> Result<(), StoreError> {
        while self.checkpoint().await? < sequence {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Begins a write, and keeps other writers out until it ends. Gives `applied` and `labelling`.
    async fn lock(&self) -> Result<(Transaction<'static, Any>, i64, i64), StoreError> {
        let mut transaction = self.database.writer.begin().await?;
        let lock =
            "UPDATE activity_checkpoint SET applied = applied WHERE log = $1 RETURNING applied, labelling";
        let locked = sqlx::query_as(lock).bind(&*self.log).fetch_all(&mut *transaction).await?.pop();
        let (applied, labelling) = locked.ok_or(StoreError::OtherLog)?;
        Ok((transaction, applied, labelling))
    }

    /// Applies the `events` that the stream has after `after` and up to `position`, all or nothing. Those that
    /// another node has applied are left out. It fails if the checkpoint is before `after`, which would leave a gap.
    pub async fn apply(
        &self,
        after: u64,
        events: &[Recorded<ActivityEvent>],
        position: u64,
    ) -> Result<(), StoreError> {
        patiently(async {
            let (mut transaction, applied, labelling) = self.lock().await?;
            if applied < bigint(after) {
                return Err(StoreError::WentBack);
            }
            let mut labels = match self.remember(None) {
                Some(labels) if labels.labelling == labelling => labels,
                _ => Labels::load(&mut transaction, labelling).await?,
            };
            write::batch(&mut transaction, &mut labels, &Batch::fold(events, applied.cast_unsigned()))
                .await?;
            let advance = sqlx::query("UPDATE activity_checkpoint SET applied = $1, labelling = $2");
            let advance = advance.bind(applied.max(bigint(position))).bind(labels.labelling);
            advance.execute(&mut *transaction).await?;
            transaction.commit().await?;
            self.remember(Some(labels));
            Ok(())
        })
        .await
    }

    /// Returns what was remembered before.
    fn remember(&self, labels: Option<Labels>) -> Option<Labels> {
        std::mem::replace(&mut self.labels.lock().unwrap_or_else(PoisonError::into_inner), labels)
    }

    /// Leaves no rows, and the checkpoint at zero.
    pub async fn reset(&self) -> Result<(), StoreError> {
        let (mut transaction, ..) = self.lock().await?;
        transaction.execute(CLEAR).await?;
        Ok(transaction.commit().await?)
    }

    /// The calls that have not finished, each with the node that sent it.
    pub async fn senders(&self) -> Result<Vec<(RequestId, Option<NodeId>)>, StoreError> {
        let running = sqlx::query("SELECT request_id, node FROM activity WHERE status = 1");
        let mut senders = Vec::new();
        for row in patiently(async { Ok(running.fetch_all(&self.database.readers).await?) }).await? {
            senders
                .push((page::request_id(&row)?, page::count(&row, "node")?.map(|node| NodeId(node as u32))));
        }
        Ok(senders)
    }

    /// The calls that started at or before a sequence and have not finished, oldest first.
    pub async fn running(&self, up_to_sequence: u64) -> Result<Vec<RequestId>, StoreError> {
        let running = sqlx::query(RUNNING).bind(bigint(up_to_sequence));
        let rows = patiently(async { Ok(running.fetch_all(&self.database.readers).await?) }).await?;
        Ok(rows.iter().map(page::request_id).collect::<Result<_, _>>()?)
    }

    /// Deletes the calls that started before a time, in short transactions between which `apply` has its turn.
    pub async fn prune(&self, before: Timestamp) -> Result<(), StoreError> {
        let step = || async {
            let (mut transaction, ..) = self.lock().await?;
            let found = segment::prune_one(&mut transaction, bound_ms(before)).await?;
            transaction.commit().await?;
            Ok(found)
        };
        while patiently(step()).await? {}
        Ok(())
    }

    pub async fn page(
        &self,
        visibility: &Visibility,
        query: &ActivityQuery,
    ) -> Result<ActivityPage, StoreError> {
        patiently(async {
            let mut snapshot = self.database.snapshot().await?;
            Ok(match Selection::of(&mut snapshot, visibility, query).await? {
                Some(selection) => page::read(&mut snapshot, visibility, &selection, query).await?,
                None => ActivityPage::default(),
            })
        })
        .await
    }

    /// One page of the sessions, or of those named `id`.
    pub async fn sessions(
        &self,
        visibility: &Visibility,
        id: Option<&CorrelationId>,
        query: &SessionQuery,
    ) -> Result<SessionPage, StoreError> {
        patiently(async {
            Ok(sessions::read(&mut *self.database.snapshot().await?, visibility, id, query).await?)
        })
        .await
    }

    /// Those of `calls` that some page of `query` would show.
    pub async fn among(
        &self,
        calls: &[RequestId],
        visibility: &Visibility,
        query: &ActivityQuery,
    ) -> Result<Vec<ActivityItem>, StoreError> {
        patiently(async {
            let mut snapshot = self.database.snapshot().await?;
            Ok(match Selection::of(&mut snapshot, visibility, query).await? {
                Some(selection) => page::among(&mut snapshot, visibility, &selection, calls).await?,
                None => Vec::new(),
            })
        })
        .await
    }

    /// `None` if the answer would have more than [`Usage::MOST_ITEMS`].
    pub async fn usage(
        &self,
        visibility: &Visibility,
        query: &UsageQuery,
        now: Timestamp,
    ) -> Result<Option<Usage>, StoreError> {
        patiently(async {
            Ok(usage::read(&mut *self.database.snapshot().await?, visibility, query, now).await?)
        })
        .await
    }

    /// Waits for work in progress, and leaves the database as one file.
    pub async fn close(&self) {
        self.database.close().await;
    }
}
