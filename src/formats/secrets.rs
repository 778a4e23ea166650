//! Recognises, by its name, a value that must not be written into a shared file.

const ENDINGS: &[&str] = &[
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "key",
    "passwd",
    "password",
    "secret",
    "token",
    "_pat",
];

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name != "oauth" && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether the text takes its value from the environment, with no default to fall back on.
pub fn is_reference(text: &str) -> bool {
    text.replace("$${", "").contains("${") && !text.contains(":-")
}

/// Whether a URL or an argument spells out a password, or a secret as `name=value`.
pub fn is_written_in(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let password = authority.and_then(|authority| Some(authority.rsplit_once('@')?.0.split_once(':')?.1));
    let pairs = text.split(['?', '&']).filter_map(|pair| pair.split_once('='));
    let named = pairs.filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value);
    named.chain(password).any(|value| !is_reference(value))
}

/// A variable's name for a message, unless it could be a secret that was put in the name's place.
pub fn mention(variable: &str) -> String {
    let conventional = variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    if conventional && (variable.contains('_') || variable.len() < 16) {
        format!("the environment variable {variable}")
    } else {
        "the environment variable that it names".into()
    }
}
