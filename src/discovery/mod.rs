//! Finds the few actions that answer a query, among those that a caller may call.

mod bm25f;
mod found;
mod index;
mod look_up;
mod parameters;
mod segment;
mod support;
mod terms;
#[cfg(test)]
mod tests;

pub use found::Found;
pub use index::Index;
pub use look_up::look_up;
use toolgate_projections::Reach;

/// One server that a caller can search.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub reach: Reach<'a>,
    /// The server's description.
    pub description: &'a str,
}
