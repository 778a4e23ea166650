//! What the model makes of a tool or a query: a vector for the whole, and one for each main word.

use std::sync::Arc;

use anyhow::Result;
use rten::ThreadPool;
use toolgate_events::{Digest, ServerName};
use toolgate_projections::control::Definition;

use super::{
    cache::Cache,
    encoder::{Encoder, SENTENCE, WORD},
    vector::Vector,
};
use crate::discovery::terms;

const TOOL_WORDS: usize = 24;
const QUERY_WORDS: usize = 10;

pub struct Meaning {
    whole: Arc<Vector>,
    words: Vec<Arc<Vector>>,
}

impl Meaning {
    /// A change to these texts needs a new `cache::VERSION`.
    pub(super) fn of_tool(
        server: &ServerName,
        definition: &Definition,
        (encoder, threads): (&Encoder, &Arc<ThreadPool>),
        cache: &mut Cache,
    ) -> Result<Self> {
        let name = format!("{} {}", terms::spelled_out(server), terms::spelled_out(&definition.name));
        let summary = format!("{name}: {}", first_sentence(&definition.description));
        let words = terms::english_words(&summary, TOOL_WORDS).into_iter().map(|word| {
            cache.get_or_make(Digest::of(&word), || Ok(encoder.embed(&[word], WORD, threads)?.remove(0)))
        });
        let words = words.collect::<Result<_>>()?;
        // The mean of three lengths of text ranks better than any one of them.
        let whole = cache.get_or_make(Digest::of(format!("{server} {}", definition.digest)), || {
            let mut vectors = Vec::new();
            for text in [format!("{name}: {}", definition.description), summary, name] {
                vectors.extend(encoder.embed(&[text], SENTENCE, threads)?);
            }
            Ok(Vector::of_sum(vectors.iter().map(|vector| &vector.0[..])))
        })?;
        Ok(Self { whole, words })
    }

    pub(super) fn of_query(query: String, encoder: &Encoder, threads: &Arc<ThreadPool>) -> Result<Self> {
        let words = encoder.embed(&terms::english_words(&query, QUERY_WORDS), WORD, threads)?;
        let whole = encoder.embed(&[query], SENTENCE, threads)?.remove(0);
        Ok(Self { whole: whole.into(), words: words.into_iter().map(Arc::new).collect() })
    }

    pub fn similarity(&self, tool: &Self) -> f32 {
        self.whole.similarity(&tool.whole)
    }

    /// The mean, over this query's words, of the similarity to the tool's nearest word.
    pub fn word_similarity(&self, tool: &Self) -> f32 {
        let nearest =
            |word: &Vector| tool.words.iter().map(|other| word.similarity(other)).fold(0.0, f32::max);
        self.words.iter().map(|word| nearest(word)).sum::<f32>() / self.words.len().max(1) as f32
    }
}

fn first_sentence(text: &str) -> &str {
    let text = text.trim();
    let ends = [". ", "! ", "? ", "。", "\n"].into_iter().filter_map(|mark| text.find(mark));
    &text[..ends.min().unwrap_or(text.len())]
}
