//! The roster of live nodes: the last message of a stream, replaced only by a conditional append.
//!
//! A deposed NATS leader can answer with an old roster, but cannot accept an append. So a roster is
//! believed once the append that follows it has succeeded, and no sooner.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;
use toolgate_events::{NodeId, Revision, Stream};

use super::Fleet;
use crate::log::{
    LogError,
    chain::{Chain, SIGNATURE_HEADER},
    nats::{BEHIND, Nats, Stored},
    store::NODES,
};

const PREFIX: &str = "toolgate.nodes.";
const SUBJECT: &str = "toolgate.nodes.roster";
/// Enough to find the roster behind a few messages of a stranger's.
const KEPT: u64 = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Roster {
    /// Its own place in the stream, so that a copy counts for nothing.
    sequence: u64,
    /// The highest revision announced.
    pub revision: Revision,
    /// The longest-serving first.
    pub seats: Vec<Seat>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seat {
    pub node: NodeId,
    /// The sequence of its last renewal.
    renewed: u64,
}

/// When this node first saw each renewal. That is after it was sent, so no clock needs to agree with another.
#[derive(Default)]
pub struct Sightings(HashMap<Seat, Instant>);

pub async fn create_stream(nats: &Nats) -> Result<(), LogError> {
    nats.ensure_stream(NODES, PREFIX, json!({"max_msgs": KEPT})).await
}

impl Roster {
    pub async fn read(fleet: &Fleet) -> Result<Self, LogError> {
        let nats = &fleet.0.nats;
        let open = |message: &Stored| {
            let roster = serde_json::from_slice::<Self>(&message.payload).ok()?;
            (fleet.0.keys.is_authentic(message) && roster.sequence == message.sequence).then_some(roster)
        };
        let last = nats.last_message(NODES, ">").await?;
        let sequence = match &last {
            Some(message) => message.sequence,
            None => nats.last_sequence(NODES).await?,
        };
        let mut found = last.as_ref().and_then(open);
        for before in (sequence.saturating_sub(KEPT)..sequence).rev() {
            if found.is_some() {
                break;
            }
            let message = nats.next_message(NODES, ">", before).await?;
            let Some(message) = message.filter(|message| message.sequence == before + 1) else { break };
            found = open(&message);
        }
        match found {
            Some(roster) => Ok(Self { sequence, ..roster }),
            None if sequence == 0 => Ok(Self::default()),
            // The roster was wiped out. One seat stands for whoever held a lease, until all have lapsed.
            None => Ok(Self {
                sequence,
                revision: last_revision(fleet, sequence).await?,
                seats: vec![Seat { node: NodeId(0), renewed: sequence }],
            }),
        }
    }

    pub fn renew(&mut self, node: NodeId) {
        let seat = Seat { node, renewed: self.sequence + 1 };
        match self.seats.iter_mut().find(|seat| seat.node == node) {
            Some(held) => *held = seat,
            None => self.seats.push(seat),
        }
    }

    /// Stores this in place of the roster that it was read as. False if that was not the last one.
    pub async fn write(&mut self, fleet: &Fleet) -> Result<bool, LogError> {
        self.sequence += 1;
        let message = fleet.0.keys.authenticate(SUBJECT.into(), json!(self).to_string().into());
        fleet.0.nats.append_after(self.sequence - 1, message).await
    }
}

/// The last authentic control event, since no view ever reaches a stranger's message. A search that a renewal's
/// time limit cuts short goes on where it was, as long as the roster's stream still ends at `wiped`.
async fn last_revision(fleet: &Fleet, wiped: u64) -> Result<Revision, LogError> {
    let (nats, control) = (&fleet.0.nats, Stream::Control.name());
    let (searched_for, reached) = *fleet.0.search.lock();
    let mut sequence = if searched_for == wiped { reached } else { nats.last_sequence(control).await? };
    while sequence > 0 {
        let message = nats.next_message(control, ">", sequence - 1).await?;
        let message = message.ok_or_else(|| LogError::unavailable(BEHIND))?;
        if Chain::ending_with(fleet.0.keys.public(), message.link(), message.header(SIGNATURE_HEADER))
            .is_some()
        {
            return Ok(message.sequence);
        }
        sequence -= 1;
        *fleet.0.search.lock() = (wiped, sequence);
    }
    Ok(0)
}

impl Sightings {
    /// Removes the seats that have not been renewed for `silence`.
    pub fn unseat_silent(&mut self, roster: &mut Roster, silence: Duration) {
        self.0.retain(|seat, _| roster.seats.contains(seat));
        roster.seats.retain(|seat| self.0.entry(*seat).or_insert_with(Instant::now).elapsed() < silence);
    }
}
