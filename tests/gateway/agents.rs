//! The agent runtime: its tools, its loop, and its host for Rust and Python handlers.

mod examples;
mod hosted;
mod hosting;
mod python;
mod relay;
mod rounds;
mod servers;
mod workers;

use serde_json::{Value, json};
use toolgate::{agent::Agent, formats::Variables};

use crate::support::{
    provider::{FixtureProvider, MODEL, Turn},
    upstream::{Behaviour, FixtureUpstream, Tool as Served},
};

type Environment = Vec<(String, String)>;

fn environment(pairs: &[(&str, &str)]) -> Environment {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// The settings for these servers and this model, and further ones that take precedence.
fn settings(servers: Value, model: &FixtureProvider, further: &[(&str, &str)]) -> Environment {
    let servers = servers.to_string();
    let usual = [
        ("AGENT_MCP_SERVERS", &*servers),
        ("ALLOW_INSECURE_MCP", "true"),
        ("OPENAI_BASE_URL", &model.url),
        ("OPENAI_API_KEY", "model-secret"),
        ("AGENT_MODEL", MODEL),
    ];
    environment(&[&usual, further].concat())
}

fn agent(environment: Environment) -> Agent {
    Agent::new(&mut Variables::new(environment)).unwrap()
}

fn only(upstream: &FixtureUpstream) -> Value {
    json!([{"name": "fixture", "url": upstream.url()}])
}

/// What the tools answered, as the model saw it in its request of this number.
fn answers(model: &FixtureProvider, request: usize) -> Vec<String> {
    let messages = model.requests()[request].json()["messages"].take();
    let tools = messages.as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    tools.map(|message| message["content"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_holds(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part} is not in {}", text.to_string());
}
