//! Finds the servers in the settings of Claude Desktop, Claude Code, Cursor and VS Code, or in an agent's array.

use std::path::{MAIN_SEPARATOR_STR, Path};

use anyhow::{Context, bail, ensure};
use jsonc_parser::{
    CollectOptions, ParseOptions,
    ast::{Object, Value as Node},
    common::Ranged,
    parse_to_ast,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

pub use super::entry::Setup;
use super::{
    Variables,
    agent_servers::AgentServer,
    entry::{Reader, scalar},
    line_at, naming,
};

/// Where a client keeps its servers: `mcp.json` and its like, then `settings.json`, a workspace file, and a
/// dev container.
const PLACES: &[&[&str]] = &[
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];

pub struct Entry {
    /// What the file calls it.
    pub label: String,
    /// A valid server name that no other entry has.
    pub name: String,
    pub line: usize,
    pub found: Found,
    /// The environment variables that it uses.
    pub variables: Vec<String>,
}

#[derive(PartialEq)]
pub enum Found {
    Server(Setup),
    Disabled,
    Faulty(String),
}

/// Every entry in the text of the file at the absolute `path`. A fault in one stays with that one.
pub fn read(text: &str, path: &Path, variables: &Variables) -> anyhow::Result<Vec<Entry>> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    // A Windows path with single backslashes must be an error, and not quietly lose them.
    let options = ParseOptions {
        allow_extended_string_escapes: false,
        allow_missing_commas: false,
        ..Default::default()
    };
    let root =
        parse_to_ast(text, &CollectOptions::default(), &options).context("the file is not JSON")?.value;
    let mut file = File { text, variables, entries: Vec::new() };
    match root {
        Some(Node::Array(items)) => items.elements.into_iter().for_each(|item| file.add_agent_server(item)),
        Some(Node::Object(root)) => file.add_settings(&root, workspace_of(path))?,
        _ => {}
    }
    let mut entries = file.entries;
    ensure!(
        !entries.is_empty(),
        "no MCP servers were found: expected mcpServers, servers, mcp.servers or an array"
    );
    entries.sort_by_key(|entry| entry.found == Found::Disabled);
    let names = naming::assign(&entries.iter().map(|entry| entry.label.as_str()).collect::<Vec<_>>());
    entries.iter_mut().zip(names).for_each(|(entry, name)| entry.name = name);
    Ok(entries)
}

struct File<'a> {
    text: &'a str,
    variables: &'a Variables,
    entries: Vec<Entry>,
}

impl File<'_> {
    fn add_settings(&mut self, root: &Object, workspace: &Path) -> anyhow::Result<()> {
        for place in PLACES {
            self.add_place(root, place, workspace)?;
        }
        for project in root.get_object("projects").iter().flat_map(|projects| &projects.properties) {
            if let Some(settings) = project.value.as_object() {
                self.add_place(settings, &["mcpServers"], Path::new(project.name.as_str()))?;
            }
        }
        Ok(())
    }

    fn add_place(&mut self, parent: &Object, place: &[&str], workspace: &Path) -> anyhow::Result<()> {
        let Some((key, deeper)) = place.split_first() else { return Ok(()) };
        // A key can appear twice, where one snippet was pasted after another.
        for property in parent.properties.iter().filter(|property| property.name.as_str() == *key) {
            match (&property.value, deeper) {
                (Node::Object(servers), []) => self.add_servers(servers, parent, workspace),
                (Node::Object(inner), _) => self.add_place(inner, deeper, workspace)?,
                (Node::NullKeyword(_), _) | (_, [_, ..]) => {}
                _ => bail!("line {}: {key} must be an object", line_at(self.text, property.start())),
            }
        }
        Ok(())
    }

    fn add_servers(&mut self, servers: &Object, parent: &Object, workspace: &Path) {
        let list = |name| {
            parent.get_array(name).into_iter().flat_map(|list| &list.elements).cloned().map(Value::from)
        };
        let disabled: Vec<Value> = list("disabledMcpServers").collect();
        let mut variables = self.variables.clone();
        for input in list("inputs") {
            if let (Some(id), Some(default)) = (input["id"].as_str(), input["default"].as_str()) {
                variables.define(format!("input:{id}"), default);
            }
        }
        define_folders(&mut variables, workspace);
        for server in &servers.properties {
            let (label, entry) = (server.name.as_str(), &Value::from(server.value.clone()));
            let variables = &mut variables.clone();
            let is = |name, wanted: bool| scalar(&entry[name]) == Some(wanted.to_string());
            let setup = if is("disabled", true) || is("enabled", false) || disabled.contains(&label.into()) {
                Ok(None)
            } else {
                Reader { entry, workspace, variables }.read().map(Some)
            };
            self.add(label, server.start(), setup, variables);
        }
    }

    fn add_agent_server(&mut self, node: Node) {
        let (start, item, mut variables) = (node.start(), Value::from(node), self.variables.clone());
        let setup = AgentServer::read(&item, &mut variables).map(|server| {
            let shared = server.token.map(|token| json!({"type": "shared", "token": token.expose_secret()}));
            let auth = shared.unwrap_or(json!({"type": "none"}));
            let fields = json!({"transport": server.transport, "url": server.url, "auth": auth});
            Some(Setup { fields, left_out: Vec::new() })
        });
        self.add(item["name"].as_str().unwrap_or("(no name)"), start, setup, &variables);
    }

    fn add(&mut self, label: &str, start: usize, setup: anyhow::Result<Option<Setup>>, used: &Variables) {
        let found = match setup {
            Ok(setup) => setup.map_or(Found::Disabled, Found::Server),
            Err(error) => Found::Faulty(format!("{error:#}")),
        };
        // Claude Code repeats a server in every project that uses it.
        let is_repeat = |entry: &Entry| entry.label == label && entry.found == found;
        if matches!(found, Found::Faulty(_)) || !self.entries.iter().any(is_repeat) {
            let (line, variables) = (line_at(self.text, start), used.names_read().map(Into::into).collect());
            self.entries.push(Entry { label: label.into(), name: String::new(), line, found, variables });
        }
    }
}

fn workspace_of(file: &Path) -> &Path {
    let folder = file.parent().unwrap_or(file);
    let is_settings = [".vscode", ".cursor", ".devcontainer"].iter().any(|name| folder.ends_with(name));
    folder.parent().filter(|_| is_settings).unwrap_or(folder)
}

fn define_folders(variables: &mut Variables, workspace: &Path) {
    variables.define("workspaceFolder", workspace.to_string_lossy());
    variables.define("workspaceFolderBasename", workspace.file_name().unwrap_or_default().to_string_lossy());
    variables.define("pathSeparator", MAIN_SEPARATOR_STR);
    variables.define("/", MAIN_SEPARATOR_STR);
    if let Some(home) = dirs::home_dir() {
        variables.define("userHome", home.to_string_lossy());
    }
}
