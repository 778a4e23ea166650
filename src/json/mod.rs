//! JSON handled as text, so that payloads keep their digits and the order of their fields.

mod hollow;
mod object;
mod strict;
mod text;

pub use hollow::{hollowed, taking};
pub use object::Object;
pub use strict::parse_strictly;
pub use text::{depth, indent, literal, minify, raw};
