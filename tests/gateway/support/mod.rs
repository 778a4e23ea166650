//! What the tests share.

pub mod agent;
pub mod api;
pub mod browser;
pub mod checks;
pub mod eras;
pub mod gateway;
pub mod nats;
pub mod peers;
pub mod provider;
pub mod scene;
pub mod search;
mod steps;
pub mod upstream;
pub mod wait;
