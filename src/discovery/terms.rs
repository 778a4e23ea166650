//! Turns text into search terms: identifiers split, words stemmed, stop words dropped.

use std::collections::HashSet;

use rust_stemmers::{Algorithm, Stemmer};

/// English function words. Those that tell tools apart (`me`, `all`, `not`, `up`, `out`) are not among them.
const STOP_WORDS: &[&str] = &[
    "a", "about", "am", "an", "and", "any", "are", "as", "at", "be", "been", "being", "but", "by", "can",
    "could", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her", "his", "how", "i", "if",
    "in", "into", "is", "it", "its", "may", "might", "must", "my", "of", "on", "or", "our", "please", "s",
    "shall", "she", "should", "so", "some", "such", "t", "than", "that", "the", "their", "them", "then",
    "there", "these", "they", "this", "those", "to", "us", "was", "we", "were", "what", "when", "where",
    "which", "while", "who", "whose", "why", "will", "with", "would", "you", "your",
];

/// The terms of a sentence. A capitalized word such as `GitHub` is a name, and stays whole.
pub fn of_prose(text: &str) -> Vec<String> {
    terms(prose_words(text))
}

/// The terms of a name such as `get_me`, `listIssues` or `ReadHTMLFile`.
pub fn of_identifier(text: &str) -> Vec<String> {
    terms(words(text, |_| true))
}

/// A name as plain words: `list issues` for `listIssues`.
pub fn spelled_out(name: &str) -> String {
    words(name, |_| true).join(" ")
}

/// The first distinct words of a sentence that an English model can read, unstemmed, less the stop words.
pub fn english_words(text: &str, most: usize) -> Vec<String> {
    let mut seen = HashSet::new();
    let readable = prose_words(text).into_iter().filter(|word| word.is_ascii() && !is_stop_word(word));
    readable.filter(|word| seen.insert(word.clone())).take(most).collect()
}

fn terms(words: Vec<String>) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    words.into_iter().filter(|word| !is_stop_word(word)).map(|word| stem(&stemmer, word)).collect()
}

fn prose_words(text: &str) -> Vec<String> {
    words(text, |word| word.starts_with(char::is_lowercase))
}

fn words(text: &str, splits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|letter: char| !letter.is_alphanumeric()) {
        for piece in cut(run, |before, letter, _| is_unspaced(before) != is_unspaced(letter)) {
            if piece.starts_with(is_unspaced) {
                push_pairs(piece, &mut words);
            } else {
                let parts = if splits(piece) { cut(piece, starts_hump) } else { vec![piece] };
                words.extend(parts.into_iter().map(str::to_lowercase));
            }
        }
    }
    words
}

fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

fn stem(stemmer: &Stemmer, word: String) -> String {
    // The stemmer's time grows with the square of a word's length, and no English word is this long.
    if word.len() > 48 { word } else { stemmer.stem(&word).into_owned() }
}

/// Cuts `text` ahead of each letter for which `starts(the letter before, the letter, the rest)` holds.
fn cut(text: &str, starts: impl Fn(char, char, &str) -> bool) -> Vec<&str> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (before, (at, letter)) in text.chars().zip(text.char_indices().skip(1)) {
        if starts(before, letter, &text[at + letter.len_utf8()..]) {
            pieces.push(&text[start..at]);
            start = at;
        }
    }
    pieces.extend(Some(&text[start..]).filter(|last| !last.is_empty()));
    pieces
}

/// An acronym ends where a word begins (`HTMLFile`), but keeps its plural (`URLs`).
fn starts_hump(before: char, letter: char, rest: &str) -> bool {
    letter.is_uppercase() && (!before.is_uppercase() || rest.starts_with(char::is_lowercase) && rest != "s")
}

/// Where spaces do not mark words, each pair of letters is a term, and so is each ideograph.
fn push_pairs(run: &str, terms: &mut Vec<String>) {
    let letters: Vec<char> = run.chars().collect();
    let alone = letters.iter().filter(|&&letter| letters.len() == 1 || is_ideograph(letter));
    terms.extend(alone.map(char::to_string).chain(letters.windows(2).map(String::from_iter)));
}

pub fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
}

/// Chinese, Thai and Lao, Myanmar, Khmer, kana, and Hangul, whose words carry their particles.
fn is_unspaced(letter: char) -> bool {
    is_ideograph(letter)
        || matches!(letter, '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}'
            | '\u{3040}'..='\u{30FF}' | '\u{AC00}'..='\u{D7AF}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_split_and_stemmed() {
        assert_eq!(of_identifier("list_pull-requests"), ["list", "pull", "request"]);
        assert_eq!(of_identifier("ReadHTMLFile.imageURLs"), ["read", "html", "file", "imag", "url"]);
    }

    #[test]
    fn prose_keeps_names_whole_and_loses_every_stop_word() {
        assert_eq!(of_prose("Lists the GitHub issues of a teamId"), ["list", "github", "issu", "team", "id"]);
        assert_eq!(of_prose(&STOP_WORDS.join(" ")), [""; 0]);
    }

    #[test]
    fn other_scripts_have_terms() {
        assert_eq!(of_prose("查天气API"), ["查", "天", "气", "查天", "天气", "api"]);
        assert_eq!(of_prose("Погода, メール"), ["погода", "メー", "ール"]);
    }

    #[test]
    fn fuzzed_text_gives_few_terms_and_each_word_is_found_by_itself() {
        let mut fuzz = crate::fuzz::Fuzz::new(1000);
        while fuzz.goes_on() {
            let text = fuzz.text(&[
                "ReadHTMLFile imageURLs",
                "Lists the teamId's 查天气API",
                "ǅİß メール ทดสอบ",
                "a",
            ]);
            let terms = of_prose(&text);
            fuzz.accepted(terms.is_empty());
            for terms in [&terms, &of_identifier(&text)] {
                assert!(terms.len() <= 2 * text.chars().count());
                assert!(terms.iter().all(|term| !term.is_empty() && !term.contains(char::is_whitespace)));
            }
            assert_eq!(Vec::from_iter(text.split(' ').flat_map(of_prose)), terms);
            assert!(english_words(&text, 3).len() <= 3);
        }
    }
}
