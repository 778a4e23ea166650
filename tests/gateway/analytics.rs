//! What analytics reads: the schema, the feeds, exports, usage, the mirrors in NATS, and telemetry.

mod feed;
mod mirrors;
mod reports;
mod telemetry;
