//! Names the caller's services in the search helper's description, within a bound.

/// About 60 tokens of ordinary names.
const MOST_BYTES: usize = 200;

/// A sentence that names as many of the services as fit.
pub fn sentence(names: &[&str]) -> String {
    let mut bytes = 0;
    let fitting = names.iter().take_while(|name| {
        bytes += name.len() + ", ".len();
        bytes <= MOST_BYTES
    });
    match names.split_at(fitting.count()) {
        ([], _) => "Services: none yet.".into(),
        (all, []) => format!("Services: {}.", all.join(", ")),
        (some, rest) => format!("Services: {} and {} more.", some.join(", "), rest.len()),
    }
}
