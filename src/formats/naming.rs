//! Turns the labels in a client's settings into distinct server names.

use std::collections::HashSet;

use toolgate_events::ServerName;

/// Leaves room for a number within a name's 48 characters.
const MAX_STEM: usize = 42;

/// A label that is a valid name keeps it, the first time that it appears.
pub fn assign(labels: &[&str]) -> Vec<String> {
    let mut taken = HashSet::new();
    let kept: Vec<bool> = labels
        .iter()
        .map(|label| label.parse::<ServerName>().is_ok() && taken.insert(label.to_string()))
        .collect();
    let name = |(label, kept): (&&str, bool)| {
        let stem = if kept { label.to_string() } else { slug(label) };
        let (mut name, mut number) = (stem.clone(), 1);
        while !kept && !taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    };
    labels.iter().zip(kept).map(name).collect()
}

fn slug(label: &str) -> String {
    let label = deunicode::deunicode(label).to_ascii_lowercase();
    let words = label.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match format!("{:.MAX_STEM$}", joined.trim_start_matches(['_', '-'])).trim_end_matches('-') {
        "" => "server".into(),
        slug => slug.into(),
    }
}
