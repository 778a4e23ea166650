//! The names on `/mcp/tools`. Each depends on its own server and tool alone, so no other tool can change it.

use toolgate_events::Digest;
use toolgate_projections::{Caller, ControlView};

/// What model providers take as a function's name.
const MAX_LENGTH: usize = 64;
const SEPARATOR: &str = "__";
const HASH_DIGITS: usize = 12;

/// `server__tool` where that is valid and has one reading. Otherwise what fits of it, and a hash.
pub fn listed(server: &str, tool: &str) -> String {
    let plain = [server, SEPARATOR, tool].concat();
    let has_one_reading = plain.find(SEPARATOR) == Some(server.len()) && !looks_hashed(&plain);
    if has_one_reading && is_valid(&plain) {
        return plain;
    }
    let stem = plain.chars().map(|letter| if is_allowed(letter) { letter } else { '_' });
    let hash = Digest::of(format!("{server}.{tool}")).0;
    let hash = hash[..HASH_DIGITS / 2].iter().map(|byte| format!("{byte:02x}"));
    format!("{}_{}", stem.take(MAX_LENGTH - HASH_DIGITS - 1).collect::<String>(), hash.collect::<String>())
}

/// The action that is listed under `name`, allowed or not.
pub fn action(view: &ControlView, caller: Caller<'_>, name: &str) -> Option<String> {
    view.servers.values().find_map(|server| {
        let rest = name.strip_prefix(&*server.name)?.strip_prefix(SEPARATOR)?;
        let is_it = |tool: &&str| listed(&server.name, tool) == name;
        let tool = if looks_hashed(name) {
            caller.reach(server).ok()?.listing().keys().map(|tool| &**tool).find(is_it)
        } else {
            Some(rest).filter(is_it)
        };
        Some(format!("{}.{}", server.name, tool?))
    })
}

pub fn is_valid(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

fn is_allowed(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// A tool that is named like this is hashed too, so that it cannot take the name of another.
fn looks_hashed(name: &str) -> bool {
    name.rsplit_once('_')
        .is_some_and(|(_, end)| end.len() == HASH_DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_valid_and_never_shared() {
        let (long, longer, longest_server) = ("t".repeat(100), "t".repeat(101), "s".repeat(48));
        let imitation = listed("a", "b.c")["a__".len()..].to_owned();
        let mut seen = HashSet::new();
        for server in ["a", "a_", "a__b", &longest_server] {
            for tool in ["b", "_b", "c", "b__c", "b.c", "b_c", "é", &long, &longer, &imitation] {
                let name = listed(server, tool);
                assert!(name.len() <= 64 && name.chars().all(is_allowed), "{name}");
                assert!(name.starts_with(&format!("{server}__")), "{name}");
                assert!(seen.insert(name), "{server} {tool}");
            }
        }
    }

    #[test]
    fn ordinary_names_stay_plain() {
        assert_eq!(listed("git-hub", "get-item"), "git-hub__get-item");
        assert_eq!(listed("a", "x__y"), "a__x__y");
    }
}
