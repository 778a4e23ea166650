//! Queries from files, and the searches that they make.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

pub use crate::common::catalog::*;
use crate::support::agent::Agent;

#[derive(Deserialize)]
pub struct Query {
    pub query: String,
    /// Any of these is right. With none, nothing fits.
    pub expect: Vec<String>,
}

pub fn queries(path: &Path) -> Result<Vec<Query>> {
    let queries =
        serde_json::Deserializer::from_str(&read(path)?).into_iter().collect::<Result<Vec<Query>, _>>();
    let queries =
        queries.with_context(|| format!("{} holds something other than queries", path.display()))?;
    ensure!(
        queries.iter().any(|query| !query.expect.is_empty()),
        "no query in {} has an answer",
        path.display()
    );
    Ok(queries)
}

/// One use of `search_tools`, as a model writes and reads it.
pub struct Exchange {
    pub arguments: String,
    pub reply: String,
    pub actions: Vec<Value>,
}

impl Exchange {
    pub async fn of(agent: &Agent, arguments: Value) -> Result<Self> {
        let reply =
            text(&agent.helper("search_tools", arguments.clone()).await.ok()["result"]["content"][0]["text"]);
        let actions = serde_json::from_value(serde_json::from_str::<Value>(&reply)?["actions"].take());
        let actions = actions.with_context(|| format!("{arguments} was answered with {reply}"))?;
        Ok(Self { arguments: arguments.to_string(), reply, actions })
    }
}
