//! What the tests share.

pub mod agent;
pub mod api;
pub mod browser;
pub mod checks;
pub mod cluster;
pub mod eras;
pub mod fleet;
pub mod gateway;
pub mod nats;
pub mod pair;
pub mod peers;
#[path = "../../../projections/tests/postgres/mod.rs"]
pub mod postgres;
pub mod provider;
pub mod proxy;
pub mod scene;
pub mod search;
mod steps;
pub mod upstream;
pub mod wait;
