//! Plain BM25 over names and descriptions, to compare with.

use crate::data::{Catalog, text};

const K1: f64 = 1.2;
const B: f64 = 0.75;

pub fn top_five(catalog: &Catalog, query: &str) -> Vec<String> {
    let document = |(name, tool): (String, &serde_json::Value)| {
        (words(&format!("{name} {}", text(&tool["description"]))), name)
    };
    let documents: Vec<_> = catalog.actions().map(document).collect();
    let total = documents.len() as f64;
    let average = documents.iter().map(|(words, _)| words.len() as f64).sum::<f64>() / total;
    let mut scores = vec![0.0; documents.len()];
    for term in words(query) {
        let counts =
            documents.iter().map(|(words, _)| words.iter().filter(|word| **word == term).count() as f64);
        let holders = counts.clone().filter(|&count| count > 0.0).count() as f64;
        let idf = ((total - holders + 0.5) / (holders + 0.5)).ln_1p();
        for ((score, count), (words, _)) in scores.iter_mut().zip(counts).zip(&documents) {
            *score += idf * count / (count + K1 * (1.0 - B + B * words.len() as f64 / average));
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(documents).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(5).map(|(_, (_, name))| name).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}
