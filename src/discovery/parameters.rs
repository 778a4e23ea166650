//! What search reads of a tool's input schema.

use serde_json::Value;
use toolgate_projections::control::Definition;

pub struct Parameter {
    pub name: String,
    /// Its description, and the words that it can be set to.
    pub text: String,
    pub required: bool,
}

/// The top-level parameters. A schema of another shape has none, and its tool is found by its other fields.
pub fn of(definition: &Definition) -> Vec<Parameter> {
    let schema: Value = serde_json::from_str(definition.input_schema.get()).unwrap_or_default();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, property)| Parameter {
            name: name.clone(),
            text: Vec::from_iter(
                property["description"].as_str().into_iter().chain(strings(&property["enum"])),
            )
            .join(" "),
            required: strings(&schema["required"]).any(|required| required == name),
        })
        .collect()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
