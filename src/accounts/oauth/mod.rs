//! The OAuth 2.1 client. It knows nothing of members or the log.

mod client;
mod discovery;
mod id_token;
mod network;
mod openid;
pub mod pkce;
mod tokens;

pub use client::{Client, DOCUMENT_PATH, Registration, document};
pub use discovery::{Provider, parameter};
pub use network::{Network, Zone};
pub use openid::{Claims, OpenId, Question};
pub use tokens::{Issuer, Tokens};
