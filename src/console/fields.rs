//! What a form or a query string holds. A field that was left empty counts as absent.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::{commands::CommandError, gateway::Gateway};

#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn all<'a>(&'a self, name: &str) -> Vec<&'a str> {
        self.0.iter().filter(|field| field.0 == name).map(|field| field.1.as_str()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.text(name) == value
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Text that is no number stays text, for `request` to refuse by its field's name.
    pub fn number(&self, name: &str) -> Value {
        json!(self.get(name).map(number))
    }

    /// The named fields as a JSON object. A browser's times have neither seconds nor zone, and are taken as UTC.
    pub fn pick(&self, names: &[&str]) -> Value {
        let value = |name: &str, text: &str| match name {
            "since" | "until" | "at" if text.len() == "2027-01-02T09:00".len() => {
                json!(format!("{text}:00Z"))
            }
            _ => json!(text),
        };
        let given = names.iter().filter_map(|name| Some((name.to_string(), value(name, self.get(name)?))));
        Value::Object(given.collect())
    }

    /// Whether each word of the search `q` is in one of these texts.
    pub fn finds(&self, texts: &[&str]) -> bool {
        self.get("q").is_none_or(|words| {
            let text = texts.join(" ").to_lowercase();
            words.to_lowercase().split_whitespace().all(|word| text.contains(word))
        })
    }

    /// The query with one field changed, or dropped if `value` is empty. It leads to the first page.
    pub fn with(&self, name: &str, value: impl ToString) -> String {
        let value = value.to_string();
        let kept = self.0.iter().filter(|field| ![name, "page", "cursor", "saved"].contains(&&*field.0));
        let pairs = kept.map(|(name, value)| (name.as_str(), value)).chain([(name, &value)]);
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(pairs.filter(|pair| !pair.1.is_empty())).finish())
    }
}

pub fn number(text: &str) -> Value {
    text.parse().map_or_else(|_| text.into(), Value::Number)
}

/// A request of the API's, checked as the API checks it.
pub fn request<T: DeserializeOwned>(body: Value) -> Result<T, CommandError> {
    serde_path_to_error::deserialize(body)
        .map_err(|why| CommandError::Invalid(format!("{:.500}", why.to_string())))
}

pub fn unknown_button() -> CommandError {
    CommandError::Invalid("this form has no such button".into())
}

impl FromRequestParts<Arc<Gateway>> for Fields {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<Gateway>) -> Result<Self, Self::Rejection> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}
