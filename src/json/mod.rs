//! JSON handled as text, so that payloads keep their digits and the order of their fields.

mod object;
mod strict;
mod text;

pub use object::Object;
pub use strict::parse_strictly;
pub use text::{depth, literal, minify, raw};
