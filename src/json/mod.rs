//! JSON handled as text, so that payloads keep their digits and the order of their fields.

mod strict;
mod text;

pub use strict::parse_strictly;
pub use text::{depth, minify, raw};
