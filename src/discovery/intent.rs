//! Whether a query, or a tool, is about reading or about changing something.

use serde::Deserialize;
use toolgate_projections::control::Definition;

use super::terms;

const READING: &[&str] =
    &["describe", "fetch", "find", "get", "list", "query", "read", "retrieve", "search", "show", "view"];
const CHANGING: &[&str] = &[
    "add", "change", "create", "delete", "edit", "make", "move", "remove", "send", "set", "update", "write",
];
const ASKING: &[&str] = &[
    "are", "did", "do", "does", "has", "have", "how", "is", "was", "were", "what", "when", "where", "which",
    "who", "why",
];

/// By its first word: 1 if the query asks to read, -1 if it asks for a change, and otherwise 0.
pub fn of_query(query: &str) -> f32 {
    let first = query.split(|letter: char| !letter.is_alphanumeric()).next().unwrap_or_default();
    let is_in = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(first));
    f32::from(is_in(READING) || is_in(ASKING)) - f32::from(is_in(CHANGING))
}

/// By the tool's annotation, or else by its name.
pub fn only_reads(definition: &Definition) -> bool {
    #[derive(Deserialize)]
    struct Tool {
        annotations: Annotations,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Annotations {
        read_only_hint: bool,
    }
    match serde_json::from_str::<Tool>(definition.raw.get()) {
        Ok(tool) => tool.annotations.read_only_hint,
        Err(_) => terms::spelled_out(&definition.name).split(' ').any(|word| READING.contains(&word)),
    }
}
