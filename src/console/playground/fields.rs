//! From a schema to a form's fields, and from what was typed to arguments.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

use crate::json::{self, Object};

pub type Typed = HashMap<String, String>;

pub struct Field {
    pub name: String,
    pub description: String,
    pub required: bool,
    pub kind: Kind,
    /// The schema's `default`. It is only shown: applying it is the server's business.
    pub default: String,
    pub typed: String,
}

pub enum Kind {
    Text,
    Number,
    /// Each choice as JSON, and as it is shown.
    Choice(Vec<(String, String)>),
    /// With the property's schema.
    Json(String),
}

impl Field {
    pub fn all(schema: &RawValue, typed: &Typed) -> Vec<Self> {
        let schema = Object::of(schema).unwrap_or_default();
        let required: Vec<String> = read(&schema, "required").unwrap_or_default();
        let Object(properties) = schema.get("properties").and_then(Object::of).unwrap_or_default();
        let field = |(name, schema): (String, &RawValue)| {
            let keywords = Object::of(schema).unwrap_or_default();
            Self {
                description: read(&keywords, "description").unwrap_or_default(),
                required: required.contains(&name),
                kind: Kind::of(schema).unwrap_or_else(|| Kind::Json(json::minify(schema).get().into())),
                default: keywords.get("default").map(shown).unwrap_or_default(),
                // Browsers send every line break as CRLF.
                typed: typed.get(&format!("field.{name}")).map_or("", String::as_str).replace("\r\n", "\n"),
                name,
            }
        };
        properties.into_iter().map(field).collect()
    }

    /// `None` leaves the argument out. Numbers and JSON stay text throughout, and so keep their digits.
    fn value(&self) -> Result<Option<Box<RawValue>>, String> {
        let (Self { name, typed, .. }, trimmed) = (self, self.typed.trim());
        let parsed = || RawValue::from_string(trimmed.into());
        match self.kind {
            Kind::Text => Ok((self.required || !typed.is_empty()).then(|| json::raw(typed))),
            _ if trimmed.is_empty() => Ok(None),
            Kind::Number => {
                let number = parsed().ok().filter(|_| matches!(trimmed.as_bytes()[0], b'-' | b'0'..=b'9'));
                number.map(Some).ok_or_else(|| format!("{name}: expected a number, such as 12 or 0.5"))
            }
            _ => parsed().map(Some).map_err(|error| format!("{name}: this is not JSON: {error}")),
        }
    }
}

pub fn arguments(fields: &[Field]) -> Result<Box<RawValue>, String> {
    let values = fields.iter().map(Field::value).collect::<Result<Vec<_>, _>>()?;
    let given = fields.iter().zip(&values);
    let given = given.filter_map(|(field, value)| Some((field.name.clone(), value.as_deref()?)));
    Ok(json::raw(&Object(given.collect())))
}

impl Kind {
    /// `None` if it takes JSON. A type that may also be null counts as that type.
    fn of(schema: &RawValue) -> Option<Self> {
        let keywords = Object::of(schema)?;
        if let Some(choices) = read::<Vec<&RawValue>>(&keywords, "enum") {
            return Some(Self::choice(choices));
        }
        if let Some(mut options) = read::<Vec<&RawValue>>(&keywords, "anyOf") {
            options.retain(|option| json::minify(option).get() != r#"{"type":"null"}"#);
            return if let [only] = options[..] { Self::of(only) } else { None };
        }
        let mut types = match read(&keywords, "type")? {
            Value::Array(types) => types,
            one => vec![one],
        };
        types.retain(|name| name != "null");
        match types.first().filter(|_| types.len() == 1)?.as_str()? {
            "string" => Some(Self::Text),
            "number" | "integer" => Some(Self::Number),
            "boolean" => Some(Self::choice(["true", "false"].map(json::literal).into())),
            _ => None,
        }
    }

    fn choice(choices: Vec<&RawValue>) -> Self {
        Self::Choice(choices.into_iter().map(|choice| (choice.get().into(), shown(choice))).collect())
    }
}

fn read<'a, T: serde::Deserialize<'a>>(keywords: &Object<'a>, name: &str) -> Option<T> {
    serde_json::from_str(keywords.get(name)?.get()).ok()
}

/// A string without its quotes, and anything else as it is.
fn shown(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}
