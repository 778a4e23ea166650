//! The few kinds of text that may enter the log, each with its own alphabet.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Text that breaks the rule for its kind of name. It never repeats the text, which may be private.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidName(&'static str);

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident if $is_valid:ident else $rule:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if $is_valid(text) { Ok(Self(text.into())) } else { Err(InvalidName($rule)) }
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

names! {
    /// A server's name. It holds no dot, so `server.tool` has one reading.
    ServerName if is_slug
        else "a server name is 1 to 48 characters from a-z, 0-9, _ and -, and starts with a letter or digit";
    /// A project's name.
    ProjectName if is_slug
        else "a project name is 1 to 48 characters from a-z, 0-9, _ and -, and starts with a letter or digit";
    /// The name of a rule on calls, which is its id.
    RuleName if is_slug
        else "a rule name is 1 to 48 characters from a-z, 0-9, _ and -, and starts with a letter or digit";
    /// A model provider's name.
    ProviderName if is_slug
        else "a provider name is 1 to 48 characters from a-z, 0-9, _ and -, and starts with a letter or digit";
    /// A model's name, as its provider spells it.
    ModelName if is_tool_name
        else "a model name is 1 to 256 bytes, with no control characters";
    /// A tool's name, as its server spells it.
    ToolName if is_tool_name
        else "a tool name is 1 to 256 bytes, with no control characters";
    /// A caller's `X-Session-Id`: the only text of a caller's that is recorded.
    CorrelationId if is_correlation_id
        else "a session id is 1 to 128 characters from A-Z, a-z, 0-9, '.', '_', ':' and '-', and is not . or ..";
}

fn is_slug(text: &str) -> bool {
    (1..=48).contains(&text.len())
        && !text.starts_with(['_', '-'])
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

fn is_tool_name(text: &str) -> bool {
    (1..=256).contains(&text.len()) && !text.contains(char::is_control)
}

fn is_correlation_id(text: &str) -> bool {
    // It becomes a segment of a URL's path.
    (1..=128).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_are_short_lower_case_and_dotless() {
        for good in ["a", "9lives", "git-hub_2", &"x".repeat(48)] {
            assert!(good.parse::<ServerName>().is_ok(), "{good}");
        }
        for bad in ["", "-a", "_a", "GitHub", "a.b", "a b", "é", &"x".repeat(49)] {
            assert!(bad.parse::<ServerName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_session_id_cannot_step_out_of_a_path() {
        assert_eq!([".", "..", "a..b"].map(|id| id.parse::<CorrelationId>().is_ok()), [false, false, true]);
    }

    #[test]
    fn deserializing_checks_the_rule() {
        let error = serde_json::from_str::<CorrelationId>(r#""private words""#).unwrap_err().to_string();
        assert!(error.contains("a session id is") && !error.contains("private"), "{error}");
    }
}
