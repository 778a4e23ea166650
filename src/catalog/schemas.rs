//! Checks arguments against the schemas of tool definitions.

use std::sync::Arc;

use dashmap::DashMap;
use jsonschema::Validator;
use serde_json::value::RawValue;
use toolgate_events::Digest;
use toolgate_projections::control::Definition;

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
