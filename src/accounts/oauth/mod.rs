//! The OAuth 2.1 client. It knows nothing of members or the log.

mod client;
mod discovery;
mod network;
mod tokens;

pub use client::{Client, DOCUMENT_PATH, Registration, document};
pub use discovery::{Provider, parameter};
pub use network::Network;
pub use tokens::{Issuer, Tokens};
