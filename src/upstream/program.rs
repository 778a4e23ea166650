//! A command that serves MCP on its standard input and output.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

/// Any part of it can hold a secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
}

impl Program {
    /// The error names the field, and repeats nothing of it.
    pub fn check(&self) -> Result<(), &'static str> {
        let named = [&self.command].into_iter().chain(&self.args).chain(&self.cwd);
        if self.command.trim().is_empty() {
            Err("command: it is empty")
        } else if named.chain(self.env.keys()).chain(self.env.values()).any(|text| text.contains('\0')) {
            Err("command: a command, its args, env and cwd cannot hold a NUL character")
        } else if self.env.keys().any(|name| name.is_empty() || name.contains('=')) {
            Err("env: a variable's name cannot be empty or hold =")
        } else if self.cwd.as_ref().is_some_and(|cwd| Path::new(cwd).is_relative()) {
            Err("cwd: give an absolute path on the gateway's machine")
        } else {
            Ok(())
        }
    }
}
