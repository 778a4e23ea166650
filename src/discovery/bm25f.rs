//! BM25F over the actions that one caller may call. No other action counts, even in the statistics.

use std::sync::Arc;

use toolgate_projections::Permit;

use super::{
    Source,
    segment::{Document, PerField, Segment},
};

const WEIGHTS: PerField = [3.0, 2.0, 1.0, 0.6, 0.3, 0.3];
/// How slowly repeats of a term stop adding to the score: BM25's k1.
const SATURATION: f32 = 1.2;
/// How far a long field is discounted: BM25's b.
const LENGTH_DISCOUNT: f32 = 0.75;

pub struct Matches<'a> {
    /// Every action that the caller may call, by name.
    pub actions: Vec<Scored<'a>>,
    /// The query's terms that none of them has.
    pub unknown: Vec<String>,
}

pub struct Scored<'a> {
    pub permit: Permit<'a>,
    /// Its place among the sources, and in that source's listing.
    pub source: usize,
    pub document: usize,
    pub only_reads: bool,
    /// A term that only this action has, and has strongly, adds almost 1, whatever the catalog's size.
    pub score: f32,
    /// From 0 to 1: the share of the highest score that this query could give.
    pub coverage: f32,
}

pub fn score<'a>(segments: &[(&Source<'a>, Arc<Segment>)], terms: &[String]) -> Matches<'a> {
    let (mut documents, mut offsets) = (Vec::new(), Vec::new());
    for (source, segment) in segments {
        offsets.push(documents.len());
        documents.extend(segment.permitted(source));
    }
    let total = documents.iter().flatten().count() as f32;
    let average: PerField = std::array::from_fn(|field| {
        documents.iter().flatten().map(|(_, document)| document.lengths[field]).sum::<f32>() / total
    });

    let idf = |holders: f32| ((total - holders + 0.5) / (holders + 0.5)).ln_1p();
    let (mut scores, mut highest) = (vec![0.0; documents.len()], 0.0);
    let (mut hits, mut unknown) = (Vec::new(), Vec::new());
    for term in terms {
        for ((_, segment), offset) in segments.iter().zip(&offsets) {
            hits.extend(segment.postings(term).iter().filter_map(|posting| {
                let (_, document) = documents[offset + posting.document].as_ref()?;
                Some((offset + posting.document, strength(&posting.counts, &document.lengths, &average)))
            }));
        }
        unknown.extend(hits.is_empty().then(|| term.clone()));
        // A term that nothing has weighs as the rarest that something has, or it would swamp a small catalog.
        let rarity = idf(hits.len().max(1) as f32) / idf(1.0);
        highest += rarity;
        hits.drain(..).for_each(|(document, strength)| scores[document] += rarity * strength);
    }

    let actions = documents.into_iter().zip(scores).enumerate().filter_map(|(at, (permitted, score))| {
        let (permit, &Document { only_reads, .. }) = permitted?;
        let source = offsets.partition_point(|&offset| offset <= at) - 1;
        let coverage = if score > 0.0 { score / highest } else { 0.0 };
        Some(Scored { permit, source, document: at - offsets[source], only_reads, score, coverage })
    });
    Matches { actions: actions.collect(), unknown }
}

/// How strongly a document holds a term, from 0 to 1.
fn strength(counts: &PerField, lengths: &PerField, average: &PerField) -> f32 {
    let frequency: f32 = (0..WEIGHTS.len())
        .filter(|&field| counts[field] > 0.0)
        .map(|field| {
            let length = 1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * lengths[field] / average[field];
            WEIGHTS[field] * counts[field] / length
        })
        .sum();
    frequency / (SATURATION + frequency)
}
