//! The control stream read again from a milestone, event by event.

use std::vec;

use toolgate_events::{ControlEvent, Recorded, Revision, Stream};
use toolgate_projections::ControlView;

use super::{
    LogError,
    history::{History, RUN},
    nats::{Nats, Scan, Stored},
};

pub struct Past {
    history: History,
    scan: Scan,
    end: Revision,
    run: vec::IntoIter<Stored>,
    /// The run holds nothing foreign.
    trusted: bool,
}

impl Past {
    pub(super) fn new(nats: &Nats, history: History, end: Revision) -> Self {
        let scan = Scan::new(nats, Stream::Control.name(), history.position);
        Self { scan, history, end, run: Default::default(), trusted: false }
    }

    /// The rules after the last event that was read.
    pub fn view(&self) -> &ControlView {
        &self.history.view
    }

    pub async fn next(&mut self) -> Result<Option<Recorded<ControlEvent>>, LogError> {
        while let Some(message) = self.next_message().await? {
            tokio::task::coop::consume_budget().await;
            self.history.released.clear();
            if let Some(recorded) = self.history.take_in(&message, self.trusted).map_err(LogError::Halted)? {
                return Ok(Some(recorded));
            }
        }
        if self.view().revision < self.end {
            let last = self.view().revision;
            return Err(LogError::Halted(format!("the control stream has lost the events after {last}")));
        }
        Ok(None)
    }

    async fn next_message(&mut self) -> Result<Option<Stored>, LogError> {
        if self.run.as_slice().is_empty() {
            let mut run = Vec::new();
            while run.len() < RUN
                && let Some(message) = self.scan.next_through(self.end).await?
            {
                run.push(message);
            }
            (self.trusted, self.run) = (self.history.is_followed_by(&run), run.into_iter());
        }
        Ok(self.run.next())
    }
}
