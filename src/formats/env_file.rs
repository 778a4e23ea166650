//! The `NAME=value` files that `envFile` names. As in the editors, and unlike `dotenvy`, a `$` is only text.

use std::collections::BTreeMap;

use anyhow::Context;

pub fn parse(text: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = text.lines().map(str::trim).zip(1..);
    let settings = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    settings
        .map(|(line, number)| setting(line).with_context(|| format!("line {number} is not NAME=value")))
        .collect()
}

fn setting(line: &str) -> Option<(String, String)> {
    let (name, written) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = Some(name.trim()).filter(|name| !name.is_empty() && !name.contains(char::is_whitespace))?;
    let value = match written.trim_start().split_at_checked(1) {
        Some((quote @ ("\"" | "'" | "`"), rest)) => {
            let is_last = |end: &usize| matches!(rest[end + 1..].trim().chars().next(), None | Some('#'));
            let inner = &rest[..rest.match_indices(quote).map(|(end, _)| end).find(is_last)?];
            if quote == "\"" { inner.replace("\\n", "\n").replace("\\\"", "\"") } else { inner.into() }
        }
        _ => written.split(" #").next()?.split("\t#").next()?.trim().into(),
    };
    Some((name.into(), value))
}
