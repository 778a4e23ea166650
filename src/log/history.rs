//! The control stream as far as it has been read: checked against its chain, and folded into a view.

use toolgate_events::{ControlEvent, Event, Recorded, SecretId, Stream};
use toolgate_projections::ControlView;

use super::{
    chain::{Chain, ChainError, Link, PublicKey, SIGNATURE_HEADER},
    keys::Keys,
    nats::{Outgoing, Stored, report_foreign},
};

#[derive(Clone)]
pub struct History {
    pub view: ControlView,
    /// The last sequence read. Foreign messages put it ahead of the view's revision.
    pub position: u64,
    /// Vault entries that the view no longer needs.
    pub released: Vec<SecretId>,
    chain: Chain,
}

impl History {
    pub fn new(key: PublicKey) -> Self {
        Self { view: ControlView::default(), position: 0, released: Vec::new(), chain: Chain::new(key) }
    }

    /// The message that appends `event`, and the history once it is stored. The message is read back the way
    /// that a replay will read it, so an event that would halt the log is refused here.
    pub fn extended(&self, keys: &Keys, mut event: Event<ControlEvent>) -> anyhow::Result<(Outgoing, Self)> {
        event.time = event.time.max(self.view.time);
        let mut message = Outgoing::new(event.subject(), event.encode());
        let link = Link { sequence: self.position + 1, subject: &message.subject, payload: &message.payload };
        let signature = self.chain.sign(&keys.signing, link);
        let mut next = self.clone();
        next.chain.accept(link, Some(&signature))?;
        next.fold(link)?;
        next.position = link.sequence;
        message.headers.insert(SIGNATURE_HEADER, signature);
        Ok((message, next))
    }

    /// Reads the messages that are new. After an error the history must be dropped.
    pub fn read(&mut self, messages: &[Stored], position: u64) -> Result<(), String> {
        let mut foreign = Vec::new();
        let known = self.position;
        for message in messages.iter().filter(|message| message.sequence > known) {
            let link =
                Link { sequence: message.sequence, subject: &message.subject, payload: &message.payload };
            match self.chain.accept(link, message.header(SIGNATURE_HEADER)) {
                Err(ChainError::Foreign) => foreign.push(link.sequence),
                accepted => (accepted.map_err(anyhow::Error::from).and_then(|()| self.fold(link)))
                    .map_err(|error| format!("control event {}: {error}", link.sequence))?,
            }
        }
        report_foreign(Stream::Control.name(), &foreign);
        self.position = known.max(position);
        Ok(())
    }

    fn fold(&mut self, link: Link) -> anyhow::Result<()> {
        let recorded = Recorded { sequence: link.sequence, event: Event::decode(link.payload)? };
        self.released.extend(self.view.apply(&recorded)?);
        Ok(())
    }
}
