//! Finds the action that fetches an id or a name that another action needs.

use toolgate_projections::Permit;

use super::{parameters, terms};

/// The last term of a parameter that refers to a thing, as in `channel_id`.
const REFERENCES: [&str; 5] = ["id", "key", "name", "slug", "uuid"];
/// The terms that mark a tool as one that fetches.
const FETCHES: [&str; 5] = ["find", "get", "list", "lookup", "search"];
/// The terms that do not change what a tool fetches.
const NEUTRAL: [&str; 2] = ["all", "avail"];

/// Those of `candidates` that are named for fetching just the thing that a required parameter of
/// `action` refers to, and that need no reference of their own to it.
pub fn fetchers<'a>(
    action: Permit<'a>,
    candidates: impl Iterator<Item = Permit<'a>>,
) -> impl Iterator<Item = Permit<'a>> {
    let needed = things_needed(action);
    let server = terms::of_identifier(&action.server().name);
    let considered = if needed.is_empty() { 0 } else { usize::MAX };
    candidates.take(considered).filter(move |&candidate| {
        let mut thing = terms::of_identifier(&candidate.definition().name);
        let fetches = thing.iter().any(|term| FETCHES.contains(&term.as_str()));
        thing.retain(|term| {
            !server.contains(term)
                && !FETCHES.iter().chain(&NEUTRAL).chain(&REFERENCES).any(|word| word == term)
        });
        fetches && needed.contains(&thing) && !is_circular(candidate, &thing)
    })
}

/// The terms of each thing that a required parameter refers to.
fn things_needed(action: Permit) -> Vec<Vec<String>> {
    let things = required(action).filter_map(|mut name| name.pop_if(|last| is_reference(last)).map(|_| name));
    things.filter(|thing| !thing.is_empty()).collect()
}

/// Whether `fetcher` must be told which `thing` to fetch, as by `thing`, `thing_id` or `id`.
fn is_circular(fetcher: Permit, thing: &[String]) -> bool {
    required(fetcher).any(|name| name.iter().all(|term| thing.contains(term) || is_reference(term)))
}

fn required(action: Permit) -> impl Iterator<Item = Vec<String>> {
    let parameters = parameters::of(action.definition()).into_iter();
    parameters.filter(|parameter| parameter.required).map(|parameter| terms::of_identifier(&parameter.name))
}

fn is_reference(term: &str) -> bool {
    REFERENCES.contains(&term)
}
