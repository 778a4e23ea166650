//! Folds from toolgate's events to the views that answer requests, and the one `authorize` function.

pub mod activity;
mod authorize;
pub mod control;
mod models;
mod sessions;
mod spending;
#[cfg(test)]
mod tests;

pub use authorize::{Caller, Permit, Reach, ReadPermit, authorize, authorize_read};
pub use control::ControlView;
pub use models::{ModelPermit, Provider, authorize_model};
pub use sessions::{Context, Selection, SessionView};
pub use spending::{KeySpending, SpendingView};
