//! Reads what a stream already holds, one message at a time, up to a chosen sequence.

use std::collections::VecDeque;

use super::{Cursor, Nats, Start, Stored};
use crate::log::LogError;

pub struct Scan {
    cursor: Cursor,
    unread: VecDeque<Stored>,
    position: u64,
    ended: bool,
}

impl Scan {
    pub(in crate::log) fn new(nats: &Nats, stream: &'static str, after: u64) -> Self {
        let cursor = Cursor::new(nats.clone(), stream, Start::After(after));
        Self { cursor, unread: VecDeque::new(), position: after, ended: false }
    }

    /// `None` once no message is left at or before `last`.
    pub async fn next_through(&mut self, last: u64) -> Result<Option<Stored>, LogError> {
        while self.unread.is_empty() && self.position < last && !self.ended {
            let page = self.cursor.next_patiently().await?;
            (self.unread, self.position, self.ended) = (page.messages.into(), page.position, page.caught_up);
        }
        Ok(self.unread.pop_front_if(|message| message.sequence <= last))
    }
}
