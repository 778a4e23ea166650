//! What differs between two sets of settings, field by field, with secrets left out.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_projections::ControlView;
use utoipa::ToSchema;

use crate::{
    catalog::Address,
    commands::{CommandError, Rehearsal},
};

#[derive(Serialize, ToSchema)]
pub struct Change {
    /// Such as `allow` or `auth.token`.
    field: String,
    kind: Kind,
    /// Left out, as `to` is, if the field can hold a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Value>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Added,
    Changed,
    Removed,
}

#[derive(PartialEq)]
pub struct Field {
    value: Value,
    secret: bool,
}

/// For settings that hold no secret.
pub fn open_changes(old: &Value, new: &Value) -> Vec<Change> {
    let [old, new] = [old, new].map(|settings| {
        let mut fields = BTreeMap::new();
        flatten("", settings, false, &mut fields);
        fields
    });
    changes(&old, &new)
}

pub fn changes(old: &BTreeMap<String, Field>, new: &BTreeMap<String, Field>) -> Vec<Change> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter_map(|name| change(name, old.get(name), new.get(name))).collect()
}

fn change(name: &str, old: Option<&Field>, new: Option<&Field>) -> Option<Change> {
    let kind = match (old, new) {
        _ if old == new => return None,
        (None, _) => Kind::Added,
        (_, None) => Kind::Removed,
        _ => Kind::Changed,
    };
    let shown = |field: Option<&Field>| field.filter(|field| !field.secret).map(|field| field.value.clone());
    Some(Change { field: name.into(), kind, from: shown(old), to: shown(new) })
}

/// Every setting of a server, under a dotted name. All that the vault holds is secret, but the description.
pub async fn fields(
    rehearsal: &Rehearsal,
    view: &ControlView,
    server: &str,
) -> Result<BTreeMap<String, Field>, CommandError> {
    let mut fields = BTreeMap::new();
    let Some(server) = view.servers.get(server) else { return Ok(fields) };
    let config = json!(server.config);
    let mut entries = Vec::new();
    for (name, value) in config.as_object().into_iter().flatten() {
        match Deserialize::deserialize(value) {
            Ok(id) => entries.push((name.as_str(), rehearsal.value(id).await?.ok_or(CommandError::Raced)?)),
            Err(_) => flatten(name, value, false, &mut fields),
        }
    }
    for (name, value) in entries {
        if name == "connection" {
            flatten_connection(value, &mut fields)?;
        } else {
            flatten(name, &value, name != "description", &mut fields);
        }
    }
    Ok(fields)
}

/// Under the names that requests use.
fn flatten_connection(
    mut connection: Value,
    fields: &mut BTreeMap<String, Field>,
) -> Result<(), CommandError> {
    let address = Address::deserialize(connection["address"].take()).map_err(|_| CommandError::Raced)?;
    flatten("transport", &json!(address.transport()), false, fields);
    flatten("preset", &connection["preset"].take(), false, fields);
    for secrets in [connection, json!({"url": address.url()}), json!(address.program())] {
        flatten("", &secrets, true, fields);
    }
    // `auth` says the same.
    fields.remove("auth.type");
    Ok(())
}

fn flatten(name: &str, value: &Value, secret: bool, fields: &mut BTreeMap<String, Field>) {
    match value {
        Value::Null => {}
        Value::Object(inner) => inner.iter().for_each(|(key, value)| {
            flatten(format!("{name}.{key}").trim_start_matches('.'), value, secret, fields);
        }),
        _ => drop(fields.entry(name.into()).or_insert(Field { value: value.clone(), secret })),
    }
}
