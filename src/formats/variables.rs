//! Fills in `${…}`, in the spellings of Claude Code, Cursor and VS Code.

use std::{cmp::Reverse, collections::BTreeMap, env};

use anyhow::{Context, bail};

use super::secrets::mention;

#[derive(Clone, Default)]
pub struct Variables {
    environment: BTreeMap<String, String>,
    /// Values that come before the environment's, such as `input:id` and `workspaceFolder`.
    defined: BTreeMap<String, String>,
    read: BTreeMap<String, String>,
}

impl Variables {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { environment: environment.into_iter().collect(), ..Self::default() }
    }

    pub fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self::new(env::vars_os().filter_map(text))
    }

    /// An earlier definition stays.
    pub fn define(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.defined.entry(name.into()).or_insert(value.into());
    }

    /// An empty variable counts as unset, since that is how CI passes a missing secret.
    pub fn get(&mut self, name: &str) -> anyhow::Result<String> {
        let value = self.environment.get(name).filter(|value| !value.is_empty());
        let value = value.with_context(|| format!("{} is not set", mention(name)))?;
        self.read.insert(name.into(), value.clone());
        Ok(value.clone())
    }

    /// The environment variables that were used.
    pub fn names_read(&self) -> impl Iterator<Item = &str> {
        self.read.keys().map(String::as_str)
    }

    /// Puts each used variable's name back in the place of its value.
    pub fn conceal(&self, message: &str) -> String {
        let mut read: Vec<_> = self.read.iter().collect();
        read.sort_by_key(|(_, value)| Reverse(value.len()));
        read.into_iter().fold(message.into(), |message, (name, value)| {
            let quoted = format!("{value:?}");
            let name = format!("${{{name}}}");
            message.replace(value, &name).replace(&quoted[1..quoted.len() - 1], &name)
        })
    }

    /// `$${` stands for a literal `${`. What is filled in is not expanded again.
    pub fn expand(&mut self, text: &str) -> anyhow::Result<String> {
        self.expand_with(text, &BTreeMap::new())
    }

    pub(super) fn expand_with(
        &mut self,
        mut text: &str,
        local: &BTreeMap<String, String>,
    ) -> anyhow::Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                text = rest;
                continue;
            }
            let (reference, after) = rest.split_once('}').context("a ${ has no closing }")?;
            expanded += &local.get(reference).cloned().map_or_else(|| self.resolve(reference), Ok)?;
            text = after;
        }
        Ok(expanded + text)
    }

    fn resolve(&mut self, reference: &str) -> anyhow::Result<String> {
        if let Some(value) = self.defined.get(reference) {
            return Ok(value.clone());
        }
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        match (reference.split_once(":-"), reference.split_once(':')) {
            (Some((_, default)), _) if default.contains("${") => {
                bail!("a default cannot hold another ${{…}}")
            }
            (Some((name, default)), _) => Ok(self.get(name).unwrap_or_else(|_| default.into())),
            (_, Some(("input", id))) => {
                bail!(
                    "the editor asks for {id}; put it in an environment variable, and give --input {id}=VARIABLE"
                )
            }
            (_, Some((kind, _))) => {
                bail!("only the editor can fill in ${{{kind}:…}}; write the value instead")
            }
            _ => self.get(reference),
        }
    }
}
