//! The reply to a search: which actions it holds, and how much it says of each.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use toolgate_projections::Permit;

use super::{Source, support};

const MOST_ACTIONS: usize = 5;
/// The most bytes that several whole actions may take: about 600 tokens.
const SMALL_REPLY: usize = 2400;
/// The most bytes that a supporting action may take.
const SMALL_ACTION: usize = 1000;
/// The most bytes of a description in a list.
const SUMMARY: usize = 200;

/// Serializes as the reply's `actions`, best first.
#[derive(Debug, Default)]
pub struct Found<'a> {
    actions: Vec<Permit<'a>>,
    /// Whether the actions come with their parameters and whole descriptions, and so need no look-up.
    whole: bool,
}

#[derive(Serialize)]
struct Action<'a> {
    name: String,
    description: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<&'a RawValue>,
}

impl<'a> Found<'a> {
    pub fn permits(&self) -> impl Iterator<Item = Permit<'a>> {
        self.actions.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    pub(super) fn of(best_first: impl IntoIterator<Item = Permit<'a>>) -> Self {
        let actions: Vec<_> = best_first.into_iter().take(MOST_ACTIONS).collect();
        let whole = match actions[..] {
            [_] => true,
            [first, second] => size(first) + size(second) <= SMALL_REPLY,
            _ => false,
        };
        Self { actions, whole }
    }

    /// Adds the smallest action that supports the best match, if the agent can go straight on to call that.
    pub(super) fn with_support(mut self, sources: &[Source<'a>]) -> Self {
        let Some(&best) = self.actions.first().filter(|_| self.whole) else { return self };
        let room = match self.actions[..] {
            [first, second] => SMALL_ACTION.min(SMALL_REPLY - size(first) - size(second)),
            _ => SMALL_ACTION,
        };
        let siblings = sources.iter().filter(|source| source.reach.server().name == best.server().name);
        let fetchers = support::fetchers(best, siblings.flat_map(|source| source.reach.permits()));
        let smallest = fetchers.min_by_key(|&fetcher| size(fetcher));
        let is_new = |fetcher: Permit| self.permits().all(|shown| shown.action() != fetcher.action());
        let supporting = smallest.filter(|&fetcher| size(fetcher) <= room && is_new(fetcher));
        self.actions.extend(supporting);
        self
    }
}

impl Serialize for Found<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.permits().map(|permit| {
            let definition = permit.definition();
            let description = definition.description.as_str();
            Action {
                name: permit.action(),
                description: if self.whole { description.into() } else { summary(description).into() },
                parameters: self.whole.then_some(&definition.input_schema),
            }
        }))
    }
}

/// About how many bytes an action takes when it is shown whole.
fn size(permit: Permit) -> usize {
    let definition = permit.definition();
    permit.server().name.len()
        + definition.name.len()
        + definition.description.len()
        + definition.input_schema.get().len()
}

/// The start of a description on one line, ending at a sentence or else a word if one ends late enough.
fn summary(description: &str) -> String {
    let mut line = String::new();
    for word in description.split_whitespace() {
        line.extend([if line.is_empty() { "" } else { " " }, word]);
        if line.len() > SUMMARY {
            let head = &line[..line.floor_char_boundary(SUMMARY)];
            let after_last = |marks: &[&str]| {
                let ends = marks.iter().filter_map(|mark| Some(head.rfind(mark)? + mark.trim_end().len()));
                ends.max().filter(|&end| end >= SUMMARY / 4)
            };
            return match after_last(&[". ", "! ", "? ", "。"]) {
                Some(end) => head[..end].into(),
                None => format!("{}…", &head[..after_last(&[" "]).unwrap_or(head.len())]),
            };
        }
    }
    line
}
