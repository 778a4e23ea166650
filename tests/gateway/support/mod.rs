//! What the tests share.

pub mod agent;
pub mod api;
pub mod gateway;
pub mod nats;
pub mod scene;
pub mod upstream;
pub mod wait;
