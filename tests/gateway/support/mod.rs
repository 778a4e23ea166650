//! What the tests share.

pub mod upstream;
pub mod wait;
