//! The headers in which a 2026-07-28 request repeats parts of its body.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, value::RawValue};

use super::message;

pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";

/// A header, and the path of the argument that it repeats.
type Mirror = (HeaderName, Vec<String>);

/// Why a tool with this input schema must not be offered, if its `x-mcp-header` annotations are invalid.
pub fn check_mirrors(input_schema: &RawValue) -> Result<(), &'static str> {
    mirrors(input_schema).map(drop)
}

/// The `Mcp-Param-*` headers of a call.
pub fn parameters(input_schema: &RawValue, arguments: &RawValue) -> HeaderMap {
    let header = |(name, path): Mirror| {
        let argument = path.iter().try_fold(arguments, |object, key| {
            message::fields::<BTreeMap<String, &RawValue>>(object)?.remove(key)
        })?;
        match argument.get().as_bytes().first()? {
            b'n' | b'{' | b'[' => None,
            b'"' => Some((name, value(&serde_json::from_str::<String>(argument.get()).ok()?))),
            _ => Some((name, value(argument.get()))),
        }
    };
    mirrors(input_schema).into_iter().flatten().filter_map(header).collect()
}

/// Text as it is if a header can carry it unchanged, and in base64 if not.
pub fn value(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    let mut value = HeaderValue::try_from(text).expect("it is printable ASCII");
    value.set_sensitive(true);
    value
}

fn mirrors(input_schema: &RawValue) -> Result<Vec<Mirror>, &'static str> {
    let mut found = Vec::new();
    if input_schema.get().contains(ANNOTATION) {
        let schema = serde_json::from_str(input_schema.get())
            .map_err(|_| "its input schema cannot be searched for x-mcp-header annotations")?;
        collect(&schema, Some(&[]), &mut found)?;
    }
    Ok(found)
}

/// `path` is known only while the way from the root has led through `properties` alone.
fn collect(schema: &Value, path: Option<&[String]>, found: &mut Vec<Mirror>) -> Result<(), &'static str> {
    for item in schema.as_array().into_iter().flatten() {
        collect(item, None, found)?;
    }
    for (keyword, inner) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => found.push(mirror(schema, path, found)?),
            "const" | "default" | "dependentRequired" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
            | "definitions" => {
                for (name, schema) in inner.as_object().into_iter().flatten() {
                    let path = path.filter(|_| keyword == "properties");
                    collect(
                        schema,
                        path.map(|path| [path, std::slice::from_ref(name)].concat()).as_deref(),
                        found,
                    )?;
                }
            }
            _ => collect(inner, None, found)?,
        }
    }
    Ok(())
}

fn mirror(property: &Value, path: Option<&[String]>, earlier: &[Mirror]) -> Result<Mirror, &'static str> {
    let path = path
        .filter(|path| !path.is_empty())
        .ok_or("an x-mcp-header annotation is not on a plain property")?;
    let name = property[ANNOTATION].as_str().filter(|name| !name.is_empty());
    let name = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let name = name.ok_or("an x-mcp-header annotation is not a valid header name")?;
    if !matches!(property["type"].as_str(), Some("string" | "integer" | "boolean")) {
        Err("an x-mcp-header annotation is on a property that is no string, integer or boolean")
    } else if earlier.iter().any(|(taken, _)| *taken == name) {
        Err("two x-mcp-header annotations name the same header")
    } else if earlier.len() == 64 {
        Err("it has more than the limit of 64 x-mcp-header annotations")
    } else {
        Ok((name, path.to_vec()))
    }
}
