//! Finds the few actions that answer a query, among those that a caller may call.

mod bm25f;
mod found;
mod index;
mod intent;
mod look_up;
mod parameters;
mod ranking;
mod segment;
mod semantic;
pub mod services;
mod support;
mod terms;
#[cfg(test)]
mod tests;

pub use found::Found;
pub use index::Index;
pub use look_up::look_up;
pub use semantic::ModelSource;
use toolgate_events::{Digest, ServerName};
use toolgate_projections::{ControlView, Reach, control::Listing};

/// One server that a caller can search.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub reach: Reach<'a>,
    /// The server's description.
    pub description: &'a str,
}

/// What is indexed as one: a server's name and the id of one of its listings.
type ListingKey = (ServerName, Digest);

impl Source<'_> {
    fn key(&self) -> ListingKey {
        (self.reach.server().name.clone(), self.reach.listing().id())
    }
}

/// Every listing that has a tool for some caller to find.
fn listings(view: &ControlView) -> impl Iterator<Item = (ListingKey, &Listing)> {
    view.servers.values().flat_map(|server| {
        let listings = server.listings().filter(|listing| !listing.is_empty());
        listings.map(|listing| ((server.name.clone(), listing.id()), listing))
    })
}
