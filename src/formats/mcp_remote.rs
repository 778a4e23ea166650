//! Sees through `mcp-remote`, which clients run to reach a server that the gateway can reach by itself.

use std::collections::BTreeMap;

use anyhow::Context;

const FLAGS_WITHOUT_EFFECT: [&str; 3] = ["--allow-http", "--debug", "--silent"];

#[derive(Default)]
pub struct Remote {
    pub url: String,
    pub transport: Option<&'static str>,
    pub headers: BTreeMap<String, String>,
    /// The flags that have no counterpart.
    pub left_out: Vec<String>,
}

/// The wrapper's own arguments, if the command runs it: directly, or through `npx`, `cmd /c` and their like.
pub fn arguments<'a>(command: &str, args: &'a [String]) -> Option<&'a [String]> {
    let is_wrapper = |word: &str| {
        let file = word.rsplit(['/', '\\']).next().unwrap_or(word);
        matches!(file.split('@').next(), Some("mcp-remote" | "mcp-remote.cmd"))
    };
    let is_url = |word: &String| word.contains("://");
    let start = args.iter().rposition(|word| is_wrapper(word) && !is_url(word)).map(|at| at + 1);
    let own = &args[start.or(is_wrapper(command).then_some(0))?..];
    // Without a URL, the word was something else, such as a folder's name.
    own.iter().any(|word| is_url(word) || word.starts_with("${")).then_some(own)
}

pub fn read(args: &[String]) -> anyhow::Result<Remote> {
    let mut remote = Remote::default();
    let mut words = args.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        match word {
            "--header" => {
                let header = words.next().and_then(|header| header.split_once(':'));
                let (name, value) = header.context("mcp-remote's --header takes Name:value")?;
                remote.headers.insert(name.trim().into(), value.trim().into());
            }
            "--transport" => {
                remote.transport = match words.next() {
                    Some("sse-only") => Some("sse"),
                    Some("http-only") => Some("streamable-http"),
                    _ => None,
                };
            }
            _ if FLAGS_WITHOUT_EFFECT.contains(&word) => {}
            _ if word.starts_with("--") => {
                remote.left_out.extend(word.split(['=', ' ']).next().map(Into::into));
                words.next_if(|value| !value.starts_with("--") && !remote.url.is_empty());
            }
            _ if remote.url.is_empty() && word.contains("://") => remote.url = word.into(),
            _ => {}
        }
    }
    anyhow::ensure!(!remote.url.is_empty(), "mcp-remote is given no URL");
    Ok(remote)
}
