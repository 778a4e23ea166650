//! Checks arguments against the schemas of tool definitions.

use std::{collections::HashSet, sync::Arc};

use dashmap::DashMap;
use jsonschema::Validator;
use serde_json::value::RawValue;
use toolgate_events::Digest;
use toolgate_projections::{ControlView, control::Definition};

use crate::json::parse_strictly;

const MAX_FAULTS_REPORTED: usize = 5;

pub struct Schemas {
    pub(super) max_depth: usize,
    /// Only for definitions that have been called: a compiled schema is large, and most tools never are.
    compiled: DashMap<Digest, Arc<Validator>>,
}

impl Schemas {
    pub fn new(max_depth: usize) -> Self {
        Self { max_depth, compiled: DashMap::new() }
    }

    /// The error gives the path of each fault. It may quote the arguments, so it is for the caller alone.
    pub fn check(&self, definition: &Definition, arguments: &RawValue) -> Result<(), String> {
        let arguments =
            parse_strictly(arguments.get(), self.max_depth).map_err(|error| format!("arguments: {error}"))?;
        if !arguments.is_object() {
            return Err("arguments must be a JSON object".into());
        }
        let validator = self.validator(definition)?;
        if validator.is_valid(&arguments) {
            return Ok(());
        }
        let faults = validator.iter_errors(&arguments).take(MAX_FAULTS_REPORTED);
        let faults = faults.map(|fault| {
            format!("arguments{:.200}: {:.500}", fault.instance_path().as_str(), fault.masked().to_string())
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }

    /// Forgets the definitions that no listing in `view` holds.
    pub fn retain(&self, view: &ControlView) {
        let mut unlisted: HashSet<Digest> = self.compiled.iter().map(|entry| *entry.key()).collect();
        let listings = view.servers.values().flat_map(|server| server.listings());
        for tool in listings.flat_map(|listing| listing.values()) {
            if unlisted.is_empty() {
                return;
            }
            unlisted.remove(&tool.definition.digest);
        }
        for digest in unlisted {
            self.compiled.remove(&digest);
        }
    }

    pub(super) fn compile(&self, definition: &Definition) -> Result<Validator, String> {
        let invalid = |error: String| format!("its input schema is invalid: {error:.300}");
        let schema = parse_strictly(definition.input_schema.get(), self.max_depth)
            .map_err(|error| invalid(error.to_string()))?;
        if !schema.is_object() {
            return Err(invalid("it is not an object".into()));
        }
        // Servers read `format` more loosely than the RFCs do, and JSON Schema leaves it to them.
        let options = jsonschema::options().offline().should_validate_formats(false);
        options.build(&schema).map_err(|error| invalid(error.to_string()))
    }

    fn validator(&self, definition: &Definition) -> Result<Arc<Validator>, String> {
        if let Some(validator) = self.compiled.get(&definition.digest) {
            return Ok(validator.clone());
        }
        let validator = Arc::new(self.compile(definition)?);
        self.compiled.insert(definition.digest, validator.clone());
        Ok(validator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolgate_events::{ControlEvent, Event, Recorded, SecretId, control::*};

    use super::*;
    use crate::json::{literal, raw};

    fn apply(view: &mut ControlView, data: impl Into<ControlEvent>) {
        view.apply(&Recorded { sequence: view.revision + 1, event: Event::new(None, data) }).unwrap();
    }

    fn listed(server: &str, definitions: &[&Definition]) -> CatalogListed {
        let definitions = definitions.iter().map(|definition| definition.digest).collect();
        CatalogListed { server: server.parse().unwrap(), definitions }
    }

    #[test]
    fn a_compiled_schema_lasts_while_some_listing_holds_its_definition() {
        let [shared, own] =
            ["shared", "own"].map(|name| Definition::parse(raw(&json!({"name": name}))).unwrap());
        let (schemas, view) = (Schemas::new(8), &mut ControlView::default());
        apply(view, DefinitionsStored { definitions: vec![shared.raw.clone(), own.raw.clone()] });
        for server in ["first", "second"] {
            let config = ServerConfig {
                origin: "https://example.test".into(),
                auth: AuthKind::None,
                connection: SecretId::generate(),
                description: None,
                projects: Scope::All,
                allow: Scope::All,
                resources: false,
                prompts: false,
            };
            apply(view, ServerAdded { server: server.parse().unwrap(), config });
        }
        apply(view, listed("first", &[&shared, &own]));
        apply(view, listed("second", &[&shared]));
        for definition in [&shared, &own] {
            schemas.check(definition, literal("{}")).unwrap();
        }
        let kept = |view: &ControlView| {
            schemas.retain(view);
            [&shared, &own].map(|definition| schemas.compiled.contains_key(&definition.digest))
        };
        assert_eq!(kept(view), [true, true]);

        apply(view, listed("first", &[]));
        assert_eq!(kept(view), [true, false]);

        apply(view, ServerRemoved { server: "second".parse().unwrap() });
        assert_eq!(kept(view), [false, false]);
    }
}
