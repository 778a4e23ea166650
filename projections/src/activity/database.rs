//! Connections, and all that differs between SQLite and PostgreSQL. The queries are the same for both.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{
    Any, AnyPool, ConnectOptions, Connection, Executor, Transaction,
    any::{AnyConnectOptions, AnyPoolOptions},
    migrate::Migrator,
    postgres::PgConnectOptions,
};

use super::StoreError;

/// A power cut may lose the last commits, checkpoint included, and the log then supplies them again.
const SQLITE_WRITER: &str = "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; \
    PRAGMA wal_autocheckpoint = 4096; PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY";

/// A node that freezes while it writes must not keep the others out.
/// Each statement is written for one index, and a plan that was made while the tables were small must not skip it.
const POSTGRES: &str = "SET idle_in_transaction_session_timeout = '10s'; \
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off";

const CONNECTIONS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A link that is cut gives no error, only silence.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Database {
    /// Apart from the readers, so that slow pages cannot hold writing up.
    pub writer: AnyPool,
    pub readers: AnyPool,
    pub is_shared: bool,
}

impl Database {
    pub fn sqlite(path: &Path) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        // SQLite gives relative names such as `:memory:` and `file:x` meanings of their own.
        let path = path::absolute(path)?;
        let file = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let url = format!("sqlite:{file}?mode=rwc");
        // A connection to a file does not go stale.
        let pool = || AnyPoolOptions::new().test_before_acquire(false).idle_timeout(None).max_lifetime(None);
        Ok(Self {
            writer: starting_with(SQLITE_WRITER, pool()).max_connections(1).connect_lazy(&url)?,
            readers: pool().max_connections(CONNECTIONS).connect_lazy(&url)?,
            is_shared: false,
        })
    }

    /// Connects only when it is used.
    pub fn postgres(url: &str) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        // The driver's own errors may quote a part of the URL.
        let options = url.parse::<AnyConnectOptions>().ok().filter(|options| {
            matches!(options.database_url.scheme(), "postgres" | "postgresql")
                && PgConnectOptions::try_from(options).is_ok()
        });
        let options = options.ok_or(StoreError::Url)?;
        let pool = || AnyPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
        Ok(Self {
            writer: starting_with(POSTGRES, pool()).connect_lazy_with(options.clone()),
            readers: starting_with(POSTGRES, pool()).connect_lazy_with(options),
            is_shared: true,
        })
    }

    /// On a connection of its own: a pool hides why it cannot connect, and would keep a failed run's lock.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        let options = self.writer.connect_options();
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, options.connect());
        let mut connection = connecting.await.map_err(|_| StoreError::Silent)??;
        let mut migrations = Vec::from_iter(sqlx::migrate!().iter().cloned());
        if self.is_shared {
            migrations.extend(sqlx::migrate!("./migrations/postgres").iter().cloned());
        }
        let migrated = async {
            connection.execute(if self.is_shared { POSTGRES } else { SQLITE_WRITER }).await?;
            Ok(Migrator::with_migrations(migrations).run_direct(None, &mut connection, false).await?)
        }
        .await;
        connection.close().await.ok();
        migrated
    }

    /// For a read of several statements that must agree, whoever writes meanwhile.
    pub async fn snapshot(&self) -> sqlx::Result<Transaction<'static, Any>> {
        let begin = if self.is_shared { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        self.readers.begin_with(begin).await
    }

    pub async fn close(&self) {
        let closing = async {
            self.readers.close().await;
            self.writer.close().await;
        };
        if self.is_shared {
            tokio::time::timeout(CONNECT_TIMEOUT, closing).await.ok();
        } else {
            closing.await;
        }
    }
}

fn starting_with(settings: &'static str, pool: AnyPoolOptions) -> AnyPoolOptions {
    pool.after_connect(move |connection, _| {
        Box::pin(async move { connection.execute(settings).await.map(drop) })
    })
}

pub async fn patiently<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    tokio::time::timeout(SILENCE, work).await.map_err(|_| StoreError::Silent)?
}

/// Renames an SQLite file and its journals, in place of any that were set aside before. Returns the new name.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let named = |ending: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        PathBuf::from(name)
    };
    for journal in ["-wal", "-shm", ""] {
        if named(journal).exists() {
            fs::rename(named(journal), named(&format!(".damaged{journal}")))?;
        }
    }
    Ok(named(".damaged"))
}
