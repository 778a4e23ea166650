//! Orders the actions, and decides how many of them are worth showing: none, if nothing fits.

use toolgate_projections::Permit;

use super::{
    bm25f::{Matches, Scored},
    intent,
    semantic::Meanings,
    terms,
};

/// The weights of a hybrid score: the similarity of the whole texts, the share of the query that BM25F
/// covers, the similarity word by word, and each of two hints (the intent, and a named server).
const WHOLE: f32 = 0.5;
const COVERAGE: f32 = 0.25;
const WORDS: f32 = 0.25;
const HINT: f32 = 0.06;
/// How many actions are compared word by word.
const SHORTLIST: usize = 40;
/// An action whose hybrid score is this far under the best is incidental.
const HYBRID_MARGIN: f32 = 0.2;

/// Something fits if the best similarity, raised by the best BM25F score and lowered by the share of
/// the query's words that no action has, reaches `ENOUGH_FIT`.
const FIT_SCORE: f32 = 0.15;
const FIT_UNKNOWN: f32 = 0.6;
const ENOUGH_FIT: f32 = 0.22;
/// A catalog with fewer actions lacks many ordinary words, so that their absence says less.
const FULL_VOCABULARY: f32 = 250.0;

/// Without the model, the best action is a match if it covers this much of the query...
const ENOUGH_COVERAGE: f32 = 0.15;
/// ...or scores this much, since no action covers much of a long query.
const ENOUGH_SCORE: f32 = 0.55;
/// An action that scores under this share of the best is incidental.
const NEAR_BEST: f32 = 0.6;

pub fn lexical<'a>(matches: &Matches<'a>, terms: &[String]) -> Vec<Permit<'a>> {
    let matching = matches.actions.iter().filter(|action| action.score > 0.0);
    let ranked = best_first(matching.map(|action| (action.score, action)).collect());
    let best = ranked.first().filter(|(score, best)| {
        best.coverage >= ENOUGH_COVERAGE
            || *score >= ENOUGH_SCORE
            || is_named(&best.permit.definition().name, terms)
    });
    down_to(&ranked, best.map_or(f32::INFINITY, |(score, _)| score * NEAR_BEST))
}

pub fn hybrid<'a>(
    matches: &Matches<'a>,
    query: &str,
    terms: &[String],
    meanings: &Meanings,
) -> Vec<Permit<'a>> {
    let meaning = |action: &Scored| &meanings.tools[action.source][action.document];
    let similar: Vec<_> =
        matches.actions.iter().map(|action| (meanings.query.similarity(meaning(action)), action)).collect();
    if !fits(&similar, unknown_share(matches, query, terms)) {
        return Vec::new();
    }
    let rough =
        similar.into_iter().map(|(whole, action)| (WHOLE * whole + COVERAGE * action.coverage, action));
    let intent = intent::of_query(query);
    let refined = best_first(rough.collect()).into_iter().take(SHORTLIST).map(|(score, action)| {
        let hints =
            intent * f32::from(action.only_reads) + f32::from(is_named(&action.permit.server().name, terms));
        (score + WORDS * meanings.query.word_similarity(meaning(action)) + HINT * hints, action)
    });
    let ranked = best_first(refined.collect());
    down_to(&ranked, ranked.first().map_or(f32::INFINITY, |(best, _)| best - HYBRID_MARGIN))
}

fn fits(similar: &[(f32, &Scored)], unknown_share: f32) -> bool {
    let (mut similarity, mut score, mut coverage) = (0.0, 0.0, 0.0);
    for (whole, action) in similar {
        (similarity, score, coverage) =
            (whole.max(similarity), action.score.max(score), action.coverage.max(coverage));
    }
    let doubt = unknown_share * (similar.len() as f32 / FULL_VOCABULARY).min(1.0);
    // A keyword that only a parameter mentions means little to the model, and is still a match.
    let is_spelled_out = unknown_share == 0.0 && coverage >= ENOUGH_COVERAGE;
    is_spelled_out || similarity + FIT_SCORE * score.min(1.0) - FIT_UNKNOWN * doubt >= ENOUGH_FIT
}

/// The share of the query's terms that no action has. Values (ids, paths, `#channels`) are expected to be new.
fn unknown_share(matches: &Matches, query: &str, terms: &[String]) -> f32 {
    let words =
        query.split_whitespace().map(|word| word.trim_matches(['.', ',', '?', '!', ':', ';', '(', ')', '"']));
    let plain: Vec<_> = words
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
        .flat_map(terms::of_prose)
        .collect();
    matches.unknown.iter().filter(|term| plain.contains(term)).count() as f32 / terms.len().max(1) as f32
}

/// Equals stay in their order, which is by name.
fn best_first<T>(mut scored: Vec<(f32, T)>) -> Vec<(f32, T)> {
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored
}

fn down_to<'a>(ranked: &[(f32, &Scored<'a>)], least: f32) -> Vec<Permit<'a>> {
    ranked.iter().take_while(|(score, _)| *score >= least).map(|(_, action)| action.permit).collect()
}

/// Whether the query spells out a tool's or a server's name, in which "mcp" and "server" say nothing.
fn is_named(name: &str, query: &[String]) -> bool {
    let mut name = terms::of_identifier(name);
    name.retain(|term| term != "mcp" && term != "server");
    !name.is_empty() && name.iter().all(|term| query.contains(term))
}
