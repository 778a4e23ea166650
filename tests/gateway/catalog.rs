//! The catalog: listings, pinned definitions, and changes of connection.

mod connections;
mod listings;
mod pins;
