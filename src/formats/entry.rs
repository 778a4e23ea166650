//! One server in a client's settings, as the fields that the API takes.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use super::{Variables, env_file, mcp_remote, oauth, read_text};

const COMMON_FIELDS: [&str; 8] =
    ["type", "transport", "transportType", "description", "disabled", "enabled", "gallery", "version"];

/// It holds secrets, so it has no `Debug`.
#[derive(PartialEq)]
pub struct Setup {
    pub fields: Value,
    /// The names of the settings that have no counterpart in the gateway.
    pub left_out: Vec<String>,
}

/// No error repeats a value, since any of them can be a secret.
pub struct Reader<'a> {
    pub entry: &'a Value,
    /// What relative paths start from.
    pub workspace: &'a Path,
    pub variables: &'a mut Variables,
}

impl Reader<'_> {
    pub fn read(mut self) -> anyhow::Result<Setup> {
        let entry = self.entry.as_object().context("expected an object with a url or a command")?;
        let kind = ["type", "transport", "transportType"].iter().find_map(|name| entry.get(*name));
        let kind = match kind
            .map(|kind| kind.as_str().unwrap_or_default().to_lowercase().replace(['-', '_', ' '], ""))
        {
            None => None,
            Some(kind) if kind == "http" || kind == "streamablehttp" => Some("streamable-http"),
            Some(kind) if kind == "sse" => Some("sse"),
            Some(kind) if kind == "stdio" => Some("stdio"),
            Some(_) => bail!("type: expected http, sse or stdio"),
        };
        let url = self.text("url")?.or(self.text("serverUrl")?);
        let (mut setup, used): (_, &[&str]) = match (url, self.text("command")?, kind) {
            (Some(_), Some(_), None) => bail!("it has both a url and a command; give a type to choose one"),
            (_, Some(command), None | Some("stdio")) => {
                (self.command(command)?, &["command", "args", "env", "envFile", "cwd"])
            }
            (Some(url), _, None | Some("streamable-http" | "sse")) => {
                let mut setup = remote(&url, kind, self.map("headers")?);
                oauth::adopt(self.entry, self.variables, &mut setup)?;
                (setup, &["url", "serverUrl", "headers", "oauth", "auth"])
            }
            (_, _, None) => bail!("it has neither a url nor a command"),
            (_, _, Some("stdio")) => bail!("its type needs a command"),
            _ => bail!("its type needs a url"),
        };
        if let Some(description) = self.entry["description"].as_str() {
            setup.fields["description"] = description.into();
        }
        let is_empty = |value: &Value| [json!(null), json!([]), json!({})].contains(value);
        let unused = entry.iter().filter(|(name, value)| {
            !used.contains(&name.as_str()) && !COMMON_FIELDS.contains(&name.as_str()) && !is_empty(value)
        });
        setup.left_out.extend(unused.map(|(name, _)| name.clone()));
        Ok(setup)
    }

    fn command(&mut self, command: String) -> anyhow::Result<Setup> {
        let mut env = match self.text("envFile")? {
            Some(path) => read_text(&self.workspace.join(path)).and_then(|text| env_file::parse(&text)),
            None => Ok(BTreeMap::new()),
        }
        .context("envFile")?;
        env.extend(self.map("env")?);
        let mut args = match &self.entry["args"] {
            Value::Null => Vec::new(),
            args => (args.as_array().and_then(|args| args.iter().map(scalar).collect()))
                .context("args: expected a list of text")?,
        };
        // Cursor takes a whole command line. A path may hold spaces, and a program's bare name does not.
        let mut command = command;
        if command.split_once(' ').is_some_and(|(program, _)| !program.contains(['/', '\\'])) {
            ensure!(
                !command.contains(['"', '\'']),
                "command: put the program here, and its arguments in args"
            );
            let mut words: Vec<String> = command.split_whitespace().map(Into::into).collect();
            command = words.remove(0);
            args.splice(..0, words.iter().map(|word| word.replace("${", "$${")));
        }
        let mut expand = |args: &[String], local| {
            let expanded = args.iter().map(|arg| self.variables.expand_with(arg, local));
            expanded.collect::<anyhow::Result<Vec<_>>>().context("args")
        };
        if let Some(own) = mcp_remote::arguments(&command, &args) {
            // The wrapper fills in its headers from the environment that the entry gives it.
            let wrapped = mcp_remote::read(&expand(own, &env)?)?;
            let setup = remote(&wrapped.url, wrapped.transport, wrapped.headers);
            return Ok(Setup { left_out: wrapped.left_out, ..setup });
        }
        let args = expand(&args, &BTreeMap::new())?;
        let mut fields = json!({"transport": "stdio", "command": command, "args": args, "env": env, "auth": {"type": "none"}});
        // A client starts a project's commands in the project.
        let is_relative = |word: &String| word == "." || word.starts_with("./") || word.starts_with("../");
        let cwd = self.text("cwd")?.map(|cwd| self.workspace.join(cwd));
        let cwd = cwd.or(args.iter().chain([&command]).any(is_relative).then(|| self.workspace.into()));
        // An empty one clears that of a server that is replaced.
        fields["cwd"] = cwd.unwrap_or_default().to_string_lossy().into();
        Ok(Setup { fields, left_out: Vec::new() })
    }

    fn text(&mut self, name: &'static str) -> anyhow::Result<Option<String>> {
        match &self.entry[name] {
            Value::Null => Ok(None),
            Value::String(text) if text.trim().is_empty() => Ok(None),
            Value::String(text) => self.variables.expand(text.trim()).map(Some).context(name),
            _ => bail!("{name}: expected text"),
        }
    }

    fn map(&mut self, name: &str) -> anyhow::Result<BTreeMap<String, String>> {
        let map = &self.entry[name];
        ensure!(map.is_null() || map.is_object(), "{name}: expected an object of names and values");
        let given = map.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        given
            .map(|(key, value)| {
                let value =
                    scalar(value).context("expected text").and_then(|text| self.variables.expand(&text));
                Ok((key.clone(), value.with_context(|| format!("{name}.{key}"))?))
            })
            .collect()
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn remote(url: &str, transport: Option<&str>, mut headers: BTreeMap<String, String>) -> Setup {
    // Clients that are told no transport find it by trying. The path is the convention that tells them apart.
    let is_legacy =
        url.split(['?', '#']).next().is_some_and(|url| url.trim_end_matches('/').ends_with("/sse"));
    let transport = transport.unwrap_or(if is_legacy { "sse" } else { "streamable-http" });
    let is_negotiation = |name: &String, _: &mut _| {
        name.eq_ignore_ascii_case("accept") || name.eq_ignore_ascii_case("content-type")
    };
    let left_out =
        headers.extract_if(.., is_negotiation).map(|(name, _)| format!("headers.{name}")).collect();
    let auth = if headers.is_empty() {
        json!({"type": "none"})
    } else {
        json!({"type": "shared", "headers": headers})
    };
    Setup { fields: json!({"transport": transport, "url": url, "auth": auth}), left_out }
}
