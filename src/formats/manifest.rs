//! The TOML file of `toolgate apply`. A server's table is the API's to check, so it is passed on whole.

use std::{collections::BTreeMap, fmt::Display};

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};
use toolgate_events::{ProjectName, RuleName, ServerName};

use super::{Variables, line_at, secrets};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default)]
    pub projects: BTreeMap<ProjectName, Project>,
    #[serde(default)]
    pub servers: BTreeMap<ServerName, Map<String, Value>>,
    #[serde(default)]
    pub rules: BTreeMap<RuleName, Map<String, Value>>,
    /// The line of each key and list item, by its dotted path.
    #[serde(skip)]
    lines: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    /// Names, emails or ids.
    #[serde(default)]
    pub members: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Manifest {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        // The error's own text would quote the line, which can hold a secret.
        let explain = |error: toml::de::Error| {
            let line = line_at(text, error.span().unwrap_or_default().start);
            anyhow!("line {line}: {}", error.message())
        };
        let table = DeTable::parse(text).map_err(explain)?;
        let mut manifest = Self::deserialize(Deserializer::from(table.clone())).map_err(explain)?;
        manifest.index(text, "", &Spanned::new(table.span(), DeValue::Table(table.into_inner())));
        ensure!(
            !manifest.projects.is_empty() || !manifest.servers.is_empty() || !manifest.rules.is_empty(),
            "the file has no [projects.NAME], [servers.NAME] or [rules.NAME] table"
        );
        Ok(manifest)
    }

    /// A server as the API takes it, with its variables filled in.
    pub fn body(&self, name: &ServerName, variables: &mut Variables) -> Result<Value, Vec<Fault>> {
        let path = format!("servers.{name}");
        let mut body = Value::from(self.servers[name].clone());
        let mut faults = Vec::new();
        if body.get("name").is_some() {
            faults.push(self.fault(&format!("{path}.name"), "the table's heading gives the name"));
        }
        for (field, value) in body.as_object_mut().into_iter().flatten() {
            let connects = ["url", "auth", "env", "command", "args"].contains(&field.as_str());
            let is_secret = secrets::names_a_secret(field);
            each_text(&format!("{path}.{field}"), is_secret, value, &mut |path, is_secret, text| {
                if connects && (is_secret && !secrets::is_reference(text) || secrets::is_written_in(text)) {
                    let advice = r#"a secret must not be written into the file; write "${VARIABLE}" instead"#;
                    return faults.push(self.fault(path, advice));
                }
                match variables.expand(text) {
                    Ok(expanded) => *text = expanded,
                    Err(error) => faults.push(self.fault(path, error)),
                }
            });
        }
        body["name"] = name.to_string().into();
        if faults.is_empty() { Ok(body) } else { Err(faults) }
    }

    pub fn fault(&self, path: &str, message: impl Display) -> Fault {
        Fault { line: self.line_of(path), message: format!("{path}: {message}") }
    }

    /// Places a refusal of the API's, which starts with the field at fault where there is one.
    pub fn refusal(&self, server: &ServerName, detail: &str) -> Fault {
        let field = detail.split(':').next().unwrap_or_default().replace('[', ".").replace(']', "");
        let line = self.line_of(&format!("servers.{server}.{field}"));
        Fault { line, message: format!("servers.{server}: {detail}") }
    }

    fn line_of(&self, path: &str) -> usize {
        let mut paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        paths.find_map(|path| self.lines.get(path).copied()).unwrap_or(1)
    }

    fn index(&mut self, text: &str, path: &str, value: &Spanned<DeValue>) {
        let children: Vec<_> = match value.get_ref() {
            DeValue::Table(table) => {
                table.iter().map(|(key, value)| (key.to_string(), key.span(), value)).collect()
            }
            DeValue::Array(items) => {
                items.iter().enumerate().map(|(index, item)| (index.to_string(), item.span(), item)).collect()
            }
            _ => return,
        };
        for (key, span, child) in children {
            let path = if path.is_empty() { key } else { format!("{path}.{key}") };
            self.index(text, &path, child);
            self.lines.insert(path, line_at(text, span.start));
        }
    }
}

/// Visits each text with its path, and with whether its key, or the flag before it, names a secret.
fn each_text(
    path: &str,
    is_secret: bool,
    value: &mut Value,
    visit: &mut impl FnMut(&str, bool, &mut String),
) {
    match value {
        Value::String(text) => visit(path, is_secret, text),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| {
            each_text(&format!("{path}.{key}"), secrets::names_a_secret(key), value, visit);
        }),
        Value::Array(items) => {
            let mut after_flag = false;
            for (index, item) in items.iter_mut().enumerate() {
                let flag = item.as_str().filter(|word| word.starts_with("--"));
                let takes_secret =
                    flag.is_some_and(|flag| !flag.ends_with("auth") && secrets::names_a_secret(flag));
                each_text(&format!("{path}.{index}"), after_flag && flag.is_none(), item, visit);
                after_flag = takes_secret;
            }
        }
        _ => {}
    }
}
