//! What analytics reads: the schema, the feeds, exports, usage and the mirrors in NATS.

mod feed;
mod mirrors;
mod reports;
