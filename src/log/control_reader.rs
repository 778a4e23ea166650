//! Follows the control stream for a reader that wants its events rather than the view.

use tokio::time::sleep;
use toolgate_events::{ControlEvent, Event, Recorded, Stream};

use super::{
    Batch, Log, LogError,
    chain::{Chain, ChainError, Link, SIGNATURE_HEADER},
    nats::{Cursor, RETRY, Start},
};

pub struct ControlReader {
    cursor: Cursor,
    chain: Chain,
}

impl Log {
    /// It begins at the first event, since each is checked against the one before.
    pub fn read_control(&self) -> ControlReader {
        ControlReader {
            cursor: Cursor::new(self.0.store.reads.clone(), Stream::Control.name(), Start::After(0)),
            chain: Chain::new(self.0.keys.public()),
        }
    }
}

impl ControlReader {
    /// Waits through any outage, and can be cancelled. After an error the reader must be dropped.
    /// An event is durable only once the view has reached it.
    pub async fn next(&mut self) -> Result<Batch<ControlEvent>, LogError> {
        let page = loop {
            match self.cursor.next().await {
                Ok(page) => break page,
                Err(_) => sleep(RETRY).await,
            }
        };
        let mut batch = Batch { events: Vec::new(), position: page.position, caught_up: page.caught_up };
        for message in &page.messages {
            let sequence = message.sequence;
            let link = Link { sequence, subject: &message.subject, payload: &message.payload };
            let event = match self.chain.accept(link, message.header(SIGNATURE_HEADER)) {
                Err(ChainError::Foreign) => continue,
                Err(error) => Err(error.to_string()),
                Ok(()) => Event::decode(link.payload).map_err(|error| error.to_string()),
            };
            let event = event.map_err(|why| LogError::Halted(format!("control event {sequence}: {why}")))?;
            batch.events.push(Recorded { sequence, event });
        }
        Ok(batch)
    }
}
