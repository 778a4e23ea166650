//! Where a server is: at a URL, or behind a command that the gateway runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::upstream::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    /// Of either protocol era. A server that turns out to speak only HTTP+SSE is served that way.
    StreamableHttp,
    Sse,
    Stdio,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Address {
    StreamableHttp(String),
    Sse(String),
    Stdio(Program),
}

/// A program, or a list of a program and its arguments.
#[derive(Clone, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a program, or a list of a program and its arguments")]
pub enum CommandLine {
    Program(String),
    Words(Vec<String>),
}

/// What a request says about an address.
#[derive(Clone, Default)]
pub struct AddressFields {
    pub transport: Option<Transport>,
    pub url: Option<String>,
    pub command: Option<CommandLine>,
    pub args: Option<Vec<String>>,
    pub env: Option<BTreeMap<String, String>>,
    pub cwd: Option<String>,
}

impl Address {
    pub fn transport(&self) -> Transport {
        match self {
            Self::StreamableHttp(_) => Transport::StreamableHttp,
            Self::Sse(_) => Transport::Sse,
            Self::Stdio(_) => Transport::Stdio,
        }
    }

    pub fn url(&self) -> Option<&str> {
        match self {
            Self::StreamableHttp(url) | Self::Sse(url) => Some(url),
            Self::Stdio(_) => None,
        }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Self::Stdio(program) = self { Some(program) } else { None }
    }
}

impl AddressFields {
    /// The address that these fields describe. What they leave out stays as in `old`.
    pub fn resolve(self, old: Option<&Address>) -> Result<Address, &'static str> {
        let old_transport = old.map(Address::transport);
        let implied = match (&self.url, &self.command) {
            (Some(_), Some(_)) => return Err("url: give a url or a command, not both"),
            (None, Some(_)) => Some(Transport::Stdio),
            (Some(_), None) => old_transport.filter(|old| *old != Transport::Stdio),
            (None, None) => old_transport,
        };
        let at_url = match self.transport.or(implied).unwrap_or(Transport::StreamableHttp) {
            Transport::Stdio => return self.program(old.and_then(Address::program)).map(Address::Stdio),
            Transport::StreamableHttp => Address::StreamableHttp,
            Transport::Sse => Address::Sse,
        };
        if self.command.is_some() || self.args.is_some() || self.env.is_some() || self.cwd.is_some() {
            return Err("transport: command, args, env and cwd belong to the stdio transport");
        }
        let url = self.url.or_else(|| old?.url().map(Into::into));
        url.map(at_url).ok_or("url: give the server's url, or a command")
    }

    fn program(self, old: Option<&Program>) -> Result<Program, &'static str> {
        const NO_COMMAND: &str = "command: the stdio transport takes a command in place of a url";
        let (command, args) = match (self.command, self.args) {
            (None, args) => {
                let old = old.filter(|_| self.url.is_none()).ok_or(NO_COMMAND)?;
                (old.command.clone(), args.unwrap_or_else(|| old.args.clone()))
            }
            (Some(CommandLine::Program(command)), args) => (command, args.unwrap_or_default()),
            (Some(CommandLine::Words(words)), args) => {
                let mut words = words.into_iter();
                (words.next().ok_or(NO_COMMAND)?, words.chain(args.into_iter().flatten()).collect())
            }
        };
        if self.env.is_none() && old.is_some_and(|old| old.command != command && !old.env.is_empty()) {
            return Err(
                "env: stored variables never go to another program, so give env again with this command",
            );
        }
        let env = self.env.or_else(|| Some(old?.env.clone())).unwrap_or_default();
        let cwd = self.cwd.or_else(|| old?.cwd.clone()).filter(|cwd| !cwd.is_empty());
        Ok(Program { command, args, env, cwd })
    }
}
