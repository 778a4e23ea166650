//! Search: keeps a segment for each server, ranks, and decides how many actions are worth showing.

use std::sync::Arc;

use dashmap::DashMap;
use toolgate_events::ServerName;
use toolgate_projections::{ControlView, Permit};

use super::{
    Found, Source,
    bm25f::{self, Scored},
    look_up,
    segment::Segment,
    terms,
};

/// The best action is a match if it covers this much of the query...
const ENOUGH_COVERAGE: f32 = 0.25;
/// ...or scores this much, since no action covers much of a long query.
const ENOUGH_SCORE: f32 = 0.7;
/// An action that scores under this share of the best is incidental.
const NEAR_BEST: f32 = 0.6;

#[derive(Default)]
pub struct Index {
    segments: DashMap<ServerName, Arc<Segment>>,
}

impl Index {
    /// The actions that best answer `query`. Time grows with its length, which the caller must bound.
    pub fn search<'a>(&self, sources: &[Source<'a>], query: &str) -> Found<'a> {
        if let Some(named) = look_up::exact(sources, query.trim()) {
            return Found::of([named]).with_support(sources);
        }
        let mut terms = terms::of_prose(query);
        terms.sort_unstable();
        terms.dedup();
        let segments: Vec<_> = sources.iter().map(|source| (source, self.segment(source))).collect();
        Found::of(worth_showing(&bm25f::rank(&segments, &terms), &terms)).with_support(sources)
    }

    /// Forgets the servers that `view` no longer has.
    pub fn retain(&self, view: &ControlView) {
        self.segments.retain(|name, _| view.servers.contains_key(name));
    }

    pub(super) fn segment(&self, source: &Source) -> Arc<Segment> {
        let name = &source.reach.server().name;
        let kept = self.segments.get(name).map(|segment| segment.clone());
        kept.filter(|segment| segment.is_current(source)).unwrap_or_else(|| {
            // Built outside the map's lock, so that searches of other servers do not wait for it.
            let segment = Arc::new(Segment::build(source));
            self.segments.insert(name.clone(), segment.clone());
            segment
        })
    }
}

fn worth_showing<'a>(ranked: &[Scored<'a>], query: &[String]) -> impl Iterator<Item = Permit<'a>> {
    let best = ranked.first().filter(|best| {
        best.coverage >= ENOUGH_COVERAGE || best.score >= ENOUGH_SCORE || is_named(best.permit, query)
    });
    let least = best.map_or(f32::INFINITY, |best| best.score * NEAR_BEST);
    ranked.iter().take_while(move |scored| scored.score >= least).map(|scored| scored.permit)
}

/// A query that spells out a tool's name asks for it, however many other words it has.
fn is_named(permit: Permit, query: &[String]) -> bool {
    let name = terms::of_identifier(&permit.definition().name);
    !name.is_empty() && name.iter().all(|term| query.contains(term))
}
