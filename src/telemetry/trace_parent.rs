//! W3C Trace Context's `traceparent`. Only its numbers are kept, so none of a caller's text is passed on.

use std::fmt;

use axum::http::{HeaderMap, HeaderName, HeaderValue};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceParent {
    pub trace: u128,
    pub span: u64,
    pub sampled: bool,
}

impl TraceParent {
    pub const NAME: &str = "traceparent";

    pub fn in_header(headers: &HeaderMap) -> Option<Self> {
        Self::parse(headers.get(const { HeaderName::from_static(Self::NAME) })?.to_str().ok()?)
    }

    pub fn header(self) -> (HeaderName, HeaderValue) {
        (HeaderName::from_static(Self::NAME), self.to_string().try_into().expect("it is digits and dashes"))
    }

    /// `None` for a malformed one, which the standard says to ignore.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let mut number = |digits| {
            let is_hex = |part: &&str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(parts.next().filter(|part| part.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)? as u64, number(2)?);
        // A later version may add fields.
        let is_known = version != 0xff && (version > 0 || parts.next().is_none());
        (is_known && trace != 0 && span != 0).then_some(Self { trace, span, sampled: flags & 1 == 1 })
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::TraceParent;

    #[test]
    fn only_a_well_formed_parent_is_read() {
        let good = "00-000000000000000000000000000000ab-00000000000000cd-01";
        assert_eq!(TraceParent::parse(good).unwrap().to_string(), good);
        assert_eq!(TraceParent::parse(&format!("01{}-more", &good[2..])), TraceParent::parse(good));
        for (from, to) in [
            ("ab", "AB"),
            ("ab", "00"),
            ("cd", "00"),
            ("0cd", "cd"),
            ("-01", "-+1"),
            ("-01", "-01-x"),
            ("00-", "ff-"),
        ] {
            assert_eq!(TraceParent::parse(&good.replacen(from, to, 1)), None, "{to}");
        }
    }
}
