//! An empty database of either kind.

#[path = "../../../tests/postgres/mod.rs"]
mod postgres;

use postgres::Postgres;
use tempfile::TempDir;

use super::*;

pub enum Fixture {
    Sqlite(TempDir),
    Postgres(Postgres),
}

impl Fixture {
    pub fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub fn postgres() -> Self {
        Self::Postgres(Postgres::start())
    }

    pub fn url(&self) -> String {
        let Self::Postgres(server) = self else { panic!("a file has no URL") };
        server.url()
    }

    /// Each store is a node of its own.
    pub async fn open(&self) -> ActivityStore {
        let log = Digest::of("log");
        let store = match self {
            Self::Sqlite(folder) => {
                ActivityStore::open_sqlite(&folder.path().join("activity.db"), log, None).await
            }
            Self::Postgres(server) => ActivityStore::postgres(&server.url(), log, None),
        };
        let store = store.unwrap();
        store.prepare().await.unwrap();
        store
    }

    pub async fn with(&self, events: &[Recorded<ActivityEvent>]) -> ActivityStore {
        let store = self.open().await;
        store.apply(0, events, events.last().map_or(0, |last| last.sequence)).await.unwrap();
        store
    }
}

/// Makes two tests of each function that takes a [`Fixture`].
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(super::Fixture::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(super::Fixture::postgres()).await;
            }
        }
    )*};
}
pub(crate) use on_both;
