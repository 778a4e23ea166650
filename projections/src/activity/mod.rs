//! The Activity timeline: one SQL row a call, rebuilt from the activity stream whenever it is lost.

mod batch;
mod database;
mod discretion;
mod error;
mod item;
mod labels;
mod page;
mod query;
mod search;
mod segment;
mod selection;
mod sessions;
mod sql;
mod store;
#[cfg(test)]
mod tests;
mod usage;
mod visibility;
mod write;

pub use discretion::is_refusal_of_access;
pub use error::StoreError;
pub use item::{ActivityItem, ActivityPage, Kind, Status};
pub use query::{ActivityQuery, Cursor, Limit};
pub use sessions::{SessionItem, SessionPage, SessionQuery};
pub use store::ActivityStore;
pub use usage::{Dimension, Interval, Usage, UsageItem, UsageQuery};
pub use visibility::Visibility;

/// The name of the SQLite database in a data folder.
pub const SQLITE_FILE: &str = "activity.db";
