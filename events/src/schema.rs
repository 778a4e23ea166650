//! The JSON Schema of an event, generated from the types that encode it.

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{ActivityEvent, Actor, ControlEvent, EventId, Payload, SCHEMA_VERSION, SessionEvent, Stream};

/// Collects the types of event, and the definitions that they refer to.
#[derive(Default)]
pub struct Schemas {
    events: Vec<Value>,
    definitions: Map<String, Value>,
}

/// A JSON Schema (draft 2020-12) that every event of every stream satisfies.
pub fn json_schema() -> Value {
    let mut schemas = Schemas::default();
    ControlEvent::describe(&mut schemas);
    SessionEvent::describe(&mut schemas);
    ActivityEvent::describe(&mut schemas);
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A toolgate event",
        "type": "object",
        "required": ["id", "type", "v", "time", "data"],
        "properties": {
            "id": schemas.define::<EventId>(),
            "v": {"const": SCHEMA_VERSION},
            "time": {"type": "string", "format": "date-time"},
            "actor": schemas.define::<Actor>(),
        },
        "oneOf": schemas.events,
        "$defs": schemas.definitions,
    });
    point_at_definitions(&mut schema);
    schema
}

impl Schemas {
    pub(crate) fn event<T: ToSchema>(&mut self, stream: Stream, kind: &str) {
        let (subject, data) = ([stream.subject_prefix(), kind].concat(), self.define::<T>());
        self.events.push(json!({"title": subject, "properties": {"type": {"const": kind}, "data": data}}));
    }

    fn define<T: ToSchema>(&mut self) -> Value {
        let mut schemas = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut schemas);
        self.definitions.extend(schemas.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!({"$ref": format!("#/$defs/{}", T::name())})
    }
}

/// The derived schemas refer to each other as an OpenAPI document would.
fn point_at_definitions(schema: &mut Value) {
    match schema {
        Value::String(text) => *text = text.replace("#/components/schemas/", "#/$defs/"),
        Value::Array(items) => items.iter_mut().for_each(point_at_definitions),
        Value::Object(fields) => fields.values_mut().for_each(point_at_definitions),
        _ => {}
    }
}
