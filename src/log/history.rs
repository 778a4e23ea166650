//! The control stream as far as it has been read: checked against its chain, and folded into a view.

use toolgate_events::{ControlEvent, Event, Recorded, SecretId, Stream};
use toolgate_projections::ControlView;

use super::{
    chain::{Chain, ChainError, Head, Link, PublicKey, SIGNATURE_HEADER},
    keys::Keys,
    nats::{Outgoing, Stored, report_foreign},
};

/// Checking a signature takes far longer than folding an event, so a run of events shares one check.
pub const RUN: usize = 256;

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

    /// Reads the messages that are new, and shows `each` the history after every one. After an error the history must be dropped.
    pub fn read(&mut self, messages: &[Stored], position: u64, each: impl Fn(&Self)) -> Result<(), String> {
        let mut foreign = Vec::new();
        let known = self.position;
        for run in messages[messages.partition_point(|message| message.sequence <= known)..].chunks(RUN) {
            let trusted = self.is_followed_by(run);
            for message in run {
                if self.take_in(message, trusted)?.is_none() {
                    foreign.push(message.sequence);
                }
                each(self);
            }
        }
        report_foreign(Stream::Control.name(), &foreign);
        self.position = known.max(position);
        Ok(())
    }

    /// The next message's event, or `None` if it is foreign. After an error the history must be dropped.
    /// It may be `trusted` only if `is_followed_by` has held of it.
    pub fn take_in(
        &mut self,
        message: &Stored,
        trusted: bool,
    ) -> Result<Option<Recorded<ControlEvent>>, String> {
        self.position = message.sequence;
        let accepted = if trusted {
            self.chain.trust(message.link());
            Ok(())
        } else {
            self.chain.accept(message.link(), message.header(SIGNATURE_HEADER))
        };
        match accepted {
            Err(ChainError::Foreign) => Ok(None),
            accepted => (accepted.map_err(anyhow::Error::from).and_then(|()| self.fold(message.link())))
                .map(Some)
                .map_err(|error| format!("control event {}: {error}", message.sequence)),
        }
    }

    /// Whether all of `messages` are the next events, at the cost of one signature.
    pub fn is_followed_by(&self, messages: &[Stored]) -> bool {
        messages.split_last().is_some_and(|(last, others)| {
            self.chain
                .continues_with(others.iter().map(Stored::link), (last.link(), last.header(SIGNATURE_HEADER)))
        })
    }

    /// A copy to replay from later, when the released entries are long erased. It goes on after the last
    /// event, since a faulty replica may have passed off the next one as foreign.
    pub fn kept(&self) -> Self {
        Self { view: self.view.for_the_record(), position: self.view.revision, released: Vec::new(), ..*self }
    }

    pub fn head(&self) -> Head {
        self.chain.head()
    }

    fn fold(&mut self, link: Link) -> anyhow::Result<Recorded<ControlEvent>> {
        let recorded = Recorded { sequence: link.sequence, event: Event::decode(link.payload)? };
        self.released.extend(self.view.apply(&recorded)?);
        Ok(recorded)
    }
}
