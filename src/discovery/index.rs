//! Search: keeps a segment for each listing, and ranks with the model where it can.

use std::{collections::HashSet, sync::Arc};

use dashmap::DashMap;
use toolgate_projections::ControlView;

use super::{
    Found, ListingKey, ModelSource, Source, bm25f, listings, look_up, ranking, segment::Segment,
    semantic::Semantic, terms,
};

pub struct Index {
    segments: DashMap<ListingKey, Arc<Segment>>,
    pub semantic: Arc<Semantic>,
}

impl Index {
    pub fn new(model: ModelSource) -> Self {
        Self { segments: DashMap::new(), semantic: Semantic::new(model).into() }
    }

    /// The actions that best answer `query`. Time grows with its length, which the caller must bound.
    pub async fn search<'a>(&self, sources: &[Source<'a>], query: &str) -> Found<'a> {
        if let Some(named) = look_up::exact(sources, query.trim()) {
            return Found::of([named]).with_support(sources);
        }
        let meanings = self.semantic.meanings(sources, query).await;
        let mut terms = terms::of_prose(query);
        terms.sort_unstable();
        terms.dedup();
        let segments: Vec<_> = sources.iter().map(|source| (source, self.segment(source))).collect();
        let matches = bm25f::score(&segments, &terms);
        let ranked = match meanings {
            Some(meanings) => ranking::hybrid(&matches, query, &terms, &meanings),
            None => ranking::lexical(&matches, &terms),
        };
        Found::of(ranked).with_support(sources)
    }

    /// Forgets the listings that `view` no longer has.
    pub fn retain(&self, view: &ControlView) {
        let current: HashSet<_> = listings(view).map(|(key, _)| key).collect();
        self.segments.retain(|key, _| current.contains(key));
    }

    pub(super) fn segment(&self, source: &Source) -> Arc<Segment> {
        let key = source.key();
        let kept = self.segments.get(&key).map(|segment| segment.clone());
        kept.filter(|segment| segment.description == source.description).unwrap_or_else(|| {
            // Outside the map's lock, and with this thread's other tasks moved away, so that nothing waits for it.
            let segment = Arc::new(tokio::task::block_in_place(|| Segment::build(source)));
            self.segments.insert(key, segment.clone());
            segment
        })
    }
}
