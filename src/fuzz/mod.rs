//! Fuzz tests of the parsers that other modules can reach. A private parser has its own beside it.

mod cases;
mod formats;
mod headers;
mod json;

pub use cases::Fuzz;
