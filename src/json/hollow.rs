//! Reads an object around its bulky members. The text is known to be JSON, so they are passed over unchecked.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The text with `null` for the values of the members that are written with these names.
pub fn hollowed(json: &RawValue, names: &[&str]) -> String {
    hollow(json.get(), names).0
}

/// Reads `T`, to which the member `name` is `null`, and gives that member's value beside it.
/// If the name is written with escapes, or its value is `null`, that is left to `T`.
pub fn taking<T: DeserializeOwned>(
    json: &RawValue,
    name: &str,
) -> serde_json::Result<(T, Option<Box<RawValue>>)> {
    let (rest, value) = hollow(json.get(), &[name]);
    #[expect(unsafe_code, reason = "checking it again is the cost that this module avoids")]
    // SAFETY: it is one whole value out of well-formed JSON, without the white space around it.
    let raw = |value: &str| unsafe { RawValue::from_string_unchecked(value.into()) };
    Ok((serde_json::from_str(&rest)?, value.filter(|value| *value != "null").map(raw)))
}

/// Also gives the last value that it took out.
fn hollow<'a>(json: &'a str, names: &[&str]) -> (String, Option<&'a str>) {
    let (mut rest, mut copied, mut taken) = (String::with_capacity(json.len().min(256)), 0, None);
    for (_, value) in members(json).filter(|(name, _)| names.contains(name)) {
        rest.extend([&json[copied..value.start], "null"]);
        (copied, taken) = (value.end, Some(json[value].trim_ascii()));
    }
    (rest + &json[copied..], taken)
}

/// Each name as it is written, and what lies between its colon and the next member. Only an object has any.
fn members(json: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let bytes = json.as_bytes();
    let mut at = if json.starts_with('{') { 1 } else { json.len() };
    let find =
        move |byte, from: usize| Some(from + bytes.get(from..)?.iter().position(|found| *found == byte)?);
    std::iter::from_fn(move || {
        let opening = find(b'"', at)?;
        let closing = closing_quote(bytes, opening)?;
        let (start, mut depth) = (find(b':', closing)? + 1, 0_usize);
        at = start;
        loop {
            match bytes.get(at)? {
                b'"' => at = closing_quote(bytes, at)?,
                b',' | b'}' if depth == 0 => return Some((&json[opening + 1..closing], start..at)),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            at += 1;
        }
    })
}

fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut quotes = memchr::memchr_iter(b'"', &bytes[opening + 1..]).map(|offset| opening + 1 + offset);
    let backslashes = |quote: usize| bytes[..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
    quotes.find(|quote| backslashes(*quote) % 2 == 0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn any(random: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |random: &mut fastrand::Rng| {
            let letters =
                (0..random.usize(..4)).map(|_| random.choice(['a', '"', '\\', ':', ',', '}', '[', 'é']));
            letters.flatten().collect::<String>()
        };
        match random.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => Value::Null,
            1 => json!(random.i32(..)),
            2 => json!(text(random)),
            3 => (0..random.u8(..3)).map(|_| any(random, depth - 1)).collect(),
            _ => {
                let member =
                    |_| (if random.bool() { "a".into() } else { text(random) }, any(random, depth - 1));
                Value::Object((0..3).map(member).collect())
            }
        }
    }

    #[test]
    fn a_member_is_taken_as_a_full_parser_would_take_it() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut value = any(&mut random, 3);
            let text = if random.bool() { format!("{value:#}") } else { value.to_string() };
            let (rest, member) = taking::<Value>(&RawValue::from_string(text.clone()).unwrap(), "a").unwrap();
            let expected = value.get_mut("a").map(Value::take).filter(|member| !member.is_null());
            assert_eq!(member.map(|member| serde_json::from_str(member.get()).unwrap()), expected, "{text}");
            assert_eq!(rest, value, "{text}");
            taken += usize::from(expected.is_some());
        }
        assert!(taken > 1000);
    }
}
