//! The control events of an export, and the rules at any revision among them.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use toolgate_events::{ControlEvent, Digest, Event, Recorded, Revision, Timestamp};
use toolgate_projections::ControlView;

use crate::log::{Milestones, chain::Head};

/// Calls cite revisions nearly in order, so a few recent views serve almost all of them.
const RECENT_VIEWS: usize = 16;
/// NATS expires events by its own clock, and goes on doing so during an export.
const EXPIRY_MARGIN: TimeDelta = TimeDelta::minutes(5);

pub struct Rules {
    events: Vec<(Recorded<ControlEvent>, Digest)>,
    latest: ControlView,
    milestones: Milestones<ControlView>,
    recent: BTreeMap<Revision, ControlView>,
    /// What earlier retentions have let expire.
    horizon: Timestamp,
}

impl Rules {
    pub fn new() -> Self {
        let latest = ControlView::default();
        let milestones = Milestones::new(latest.clone());
        Self { events: Vec::new(), latest, milestones, recent: BTreeMap::new(), horizon: Timestamp::MIN_UTC }
    }

    /// After an error the rules must be dropped.
    pub fn add(&mut self, head: Head, payload: &[u8]) -> anyhow::Result<()> {
        let recorded = Recorded { sequence: head.sequence, event: Event::decode(payload)? };
        self.horizon = self.horizon(recorded.event.time);
        self.latest.apply(&recorded)?;
        self.milestones.offer(head.sequence, || self.latest.clone());
        self.events.push((recorded, head.hash));
        Ok(())
    }

    /// Events up to the returned time may have expired by the time `at`, under one retention or another.
    pub fn horizon(&self, at: Timestamp) -> Timestamp {
        let kept = TimeDelta::days(self.latest.retention_days.into()) - EXPIRY_MARGIN;
        at.checked_sub_signed(kept).map_or(self.horizon, |horizon| horizon.max(self.horizon))
    }

    pub fn began(&self) -> Timestamp {
        self.events.first().map_or(Timestamp::MIN_UTC, |(recorded, _)| recorded.event.time)
    }

    pub fn contains(&self, head: Head) -> bool {
        let entry = self.place(head.sequence).map(|place| self.events[place].1);
        head == Head::EMPTY || entry == Some(head.hash)
    }

    /// The rules at a revision, and the time when the next replaced them.
    pub fn at(&mut self, revision: Revision) -> Option<(&ControlView, Option<Timestamp>)> {
        let place = self.place(revision)?;
        if !self.recent.contains_key(&revision) {
            let milestone = self.milestones.last_where(|view| view.revision <= revision);
            let nearer = self.recent.range(milestone.revision..revision).next_back();
            let mut view = nearer.map_or(milestone, |(_, view)| view).clone();
            let next = self.place(view.revision).map_or(0, |place| place + 1);
            for (recorded, _) in &self.events[next..=place] {
                view.apply(recorded).ok()?;
            }
            if self.recent.len() == RECENT_VIEWS {
                self.recent.pop_first();
            }
            self.recent.insert(revision, view);
        }
        Some((&self.recent[&revision], self.events.get(place + 1).map(|(next, _)| next.event.time)))
    }

    fn place(&self, revision: Revision) -> Option<usize> {
        self.events.binary_search_by_key(&revision, |(recorded, _)| recorded.sequence).ok()
    }
}
