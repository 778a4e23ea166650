//! Finds an action by its name, or by a near miss of it.

use toolgate_projections::Permit;

use super::{Found, Source};

/// The action that `server.tool` names, whole. Failing that, those whose name differs from `name`
/// only in case and punctuation, or by leaving the server out.
pub fn look_up<'a>(sources: &[Source<'a>], name: &str) -> Found<'a> {
    if let Some(permit) = exact(sources, name) {
        return Found::of([permit]);
    }
    let wanted: String = letters(name).collect();
    let (mut with_server, mut without) = (Vec::new(), Vec::new());
    for source in sources.iter().filter(|_| !wanted.is_empty()) {
        let tool = wanted.strip_prefix(&String::from_iter(letters(&source.reach.server().name)));
        for permit in source.reach.permits() {
            let is = |wanted: &str| letters(&permit.definition().name).eq(wanted.chars());
            if tool.is_some_and(is) {
                with_server.push(permit);
            } else if is(&wanted) {
                without.push(permit);
            }
        }
    }
    Found::of(with_server.into_iter().chain(without))
}

pub(super) fn exact<'a>(sources: &[Source<'a>], name: &str) -> Option<Permit<'a>> {
    let (server, tool) = name.split_once('.')?;
    let source = sources.iter().find(|source| *source.reach.server().name == *server)?;
    source.reach.permits().find(|permit| *permit.definition().name == *tool)
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}
