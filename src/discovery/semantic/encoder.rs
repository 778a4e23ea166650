//! Runs the embedding model: texts in, a vector for each out.

use std::sync::Arc;

use anyhow::Result;
use rten::{Model, ModelOptions, RunOptions, ThreadPool, ValueView};
use rten_text::{
    models::{Model as _, WordPiece},
    normalizers::{self, BertOptions, Normalizer},
    pre_tokenizers::{self, PreTokenizer},
};

use super::vector::{DIMENSIONS, Vector};
use crate::discovery::terms::is_ideograph;

/// The ids of `[CLS]` and `[SEP]`, which open and close every text.
const MARKS: [i32; 2] = [101, 102];
/// How many tokens of a text are read, the marks included. Time grows with it.
pub const SENTENCE: usize = 64;
pub const WORD: usize = 6;
/// Ample for `SENTENCE` tokens.
const MOST_BYTES: usize = 1024;

pub struct Encoder {
    network: Model,
    pieces: WordPiece,
}

impl Encoder {
    pub fn load(network: Vec<u8>, vocabulary: &[u8]) -> Result<Self> {
        let ids = str::from_utf8(vocabulary)?.lines().map(String::from).zip(0..).collect();
        Ok(Self {
            // Packing the weights once makes a short text three times faster.
            network: ModelOptions::with_all_ops().prepack_weights(true).load(network)?,
            pieces: WordPiece::from_vocab(ids, Default::default()),
        })
    }

    /// Blocks while `threads` compute. Texts that are embedded together affect each other's rounding.
    pub fn embed(
        &self,
        texts: &[String],
        most_tokens: usize,
        threads: &Arc<ThreadPool>,
    ) -> Result<Vec<Vector>> {
        let rows = texts.iter().map(|text| self.tokens(text, most_tokens)).collect::<Result<Vec<_>>>()?;
        let Some(width) = rows.iter().map(Vec::len).max() else { return Ok(Vec::new()) };
        let padded = rows.iter().flat_map(|row| (0..width).map(|at| row.get(at).copied().unwrap_or(0)));
        let ids: Vec<i32> = padded.collect();
        let mask: Vec<i32> = ids.iter().map(|&id| i32::from(id != 0)).collect();
        let types = vec![0; ids.len()];

        let mut inputs = Vec::new();
        for (name, values) in [("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)] {
            let values = ValueView::from_shape([rows.len(), width], values.as_slice())?;
            inputs.push((self.network.node_id(name)?, values.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        let [states] =
            self.network.run_n(inputs, [self.network.node_id("last_hidden_state")?], Some(options))?;
        let (_, states) = states.into_shape_vec::<f32, 3>()?;
        let texts = states.chunks(width * DIMENSIONS).zip(&rows);
        Ok(texts.map(|(states, row)| Vector::of_sum(states.chunks(DIMENSIONS).take(row.len()))).collect())
    }

    fn tokens(&self, text: &str, most: usize) -> Result<Vec<i32>> {
        let normalizer = normalizers::Bert::new(BertOptions { lowercase: true, strip_accents: true });
        let (text, _) = normalizer.normalize(&text[..text.floor_char_boundary(MOST_BYTES)])?;
        // The model was trained with each ideograph as a word.
        let spaced = text.chars().flat_map(|letter| {
            let space = is_ideograph(letter).then_some(' ');
            [space, Some(letter), space]
        });
        let mut tokens = vec![MARKS[0]];
        for word in pre_tokenizers::Bert::new().pre_tokenize(&spaced.flatten().collect::<String>())? {
            tokens.extend(self.pieces.encode(word)?.into_iter().map(u32::cast_signed));
        }
        tokens.truncate(most - 1);
        tokens.push(MARKS[1]);
        Ok(tokens)
    }
}
