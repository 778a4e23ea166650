//! Secrets that a flag names by their environment variable, since other users can read a command line.

use anyhow::Context;

/// The error does not repeat the name, in case the secret itself was given by mistake.
pub fn named_by(flag: &str, name: &str) -> anyhow::Result<String> {
    let value = std::env::var(name).ok();
    value.with_context(|| format!("{flag} takes the name of an environment variable that is set"))
}
