//! Operations on JSON text that is already known to be well formed.

use serde::Serialize;
use serde_json::value::RawValue;

/// One of our own values as JSON text.
pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our own types serialize to JSON")
}

/// JSON that is written in our source.
pub fn literal(text: &'static str) -> &'static RawValue {
    serde_json::from_str(text).expect("our own literals are JSON")
}

/// The same JSON without white space between its tokens.
pub fn minify(json: &RawValue) -> Box<RawValue> {
    let kept =
        bytes(json).filter(|&(byte, quoted)| quoted || !byte.is_ascii_whitespace()).map(|(byte, _)| byte);
    let text = String::from_utf8(kept.collect()).expect("only ASCII was removed");
    RawValue::from_string(text).expect("white space between tokens means nothing")
}

/// The same JSON for a person to read: only the white space between its tokens differs.
pub fn indent(json: &RawValue) -> String {
    /// Deeper values stay on one line, so that nesting cannot multiply the text's size.
    const MOST_LEVELS: usize = 8;
    let (mut text, mut open, mut last) = (Vec::new(), 0, None);
    for (byte, quoted) in bytes(&minify(json)) {
        let mark = (!quoted).then_some(byte);
        let (is_first, closes) = (matches!(last, Some(b'{' | b'[')), matches!(mark, Some(b'}' | b']')));
        let is_spread = open <= MOST_LEVELS;
        open -= usize::from(closes);
        if is_spread && (is_first != closes || last == Some(b',')) {
            text.push(b'\n');
            text.resize(text.len() + 2 * open, b' ');
        } else if is_spread && last == Some(b':') {
            text.push(b' ');
        }
        text.push(byte);
        open += usize::from(matches!(mark, Some(b'{' | b'[')));
        last = mark;
    }
    String::from_utf8(text).expect("only ASCII was added, between tokens")
}

/// How deeply arrays and objects nest, found without recursion.
pub fn depth(json: &RawValue) -> usize {
    let (mut open, mut deepest) = (0, 0);
    for (byte, quoted) in bytes(json) {
        match byte {
            b'{' | b'[' if !quoted => open += 1,
            b'}' | b']' if !quoted => open -= 1,
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

/// Each byte, and whether it lies inside a string.
fn bytes(json: &RawValue) -> impl Iterator<Item = (u8, bool)> {
    let (mut quoted, mut escaped) = (false, false);
    json.get().bytes().map(move |byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        (byte, quoted)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> &RawValue {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn minifying_keeps_strings_digits_and_order() {
        let text = "{\r\n  \"z\": \"a \\\" b\\\\\",\t\"a\": [ 1.10 , \"é é\" ]\n}";
        assert_eq!(minify(json(text)).get(), r#"{"z":"a \" b\\","a":[1.10,"é é"]}"#);
    }

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        assert_eq!(depth(json("7")), 0);
        assert_eq!(depth(json(r#"{"a":[{"b":"[[[\"{{"}],"c":[]}"#)), 3);
    }
}
