//! NATS itself: the private server, a connection to it or to a shared one, and the JetStream requests in use.

mod connection;
mod cursor;
mod jetstream;
mod message;
mod receipts;
mod scan;
mod server;
mod settings;
mod snapshot;
mod watchdog;

pub use connection::{Nats, PATIENCE, RETRY};
pub use cursor::{Cursor, Page, Start};
pub use jetstream::BEHIND;
pub use message::{Outgoing, Stored, report_foreign};
pub use receipts::Receipts;
pub use scan::Scan;
pub use server::PrivateServer;
pub use settings::NatsSettings;
pub use snapshot::{Description, Snapshot};
pub use watchdog::check_room;
