//! Files that people write: their MCP clients' settings, `AGENT_MCP_SERVERS`, and the manifest of `apply`.

pub mod agent_servers;
pub mod clients;
mod entry;
mod env_file;
pub mod manifest;
mod mcp_remote;
mod naming;
mod oauth;
mod secrets;
#[cfg(test)]
mod tests;
mod variables;

use std::{fs::File, io::Read, path::Path};

use anyhow::ensure;
pub use variables::Variables;

/// A long-used `~/.claude.json` runs to tens of megabytes.
const MAX_FILE_MEBIBYTES: u64 = 256;

/// Reads UTF-8, or what a byte order mark names.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let limit = MAX_FILE_MEBIBYTES << 20;
    let size = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))?;
    ensure!(size as u64 <= limit, "the file is larger than the limit of {MAX_FILE_MEBIBYTES} MiB");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "the file is not UTF-8; save it as UTF-8");
    Ok(text.into())
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
