//! An agent that answers with its servers' tools and one of its own, which other agents can call too.
//!
//! `AGENT_INVOKE_TOKEN=... cargo run --example agent`

use serde::Deserialize;
use serde_json::json;
use toolgate::agent::{Agent, Error, Handler, Host, Tool};

#[derive(Deserialize)]
struct Request {
    message: String,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

fn count_words() -> Tool {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    Tool::local("count_words", "Count the words in a text", schema, async |Text { text }| {
        Ok(json!({"words": text.split_whitespace().count()}))
    })
}

pub fn handler(agent: Agent) -> Result<Handler, Error> {
    let handle = move |Request { message }| {
        let agent = agent.clone();
        async move {
            let mut tools = agent.list_all_tools().await;
            tools.push(count_words());
            Ok(agent.run_agent(message, &tools, 5).await?)
        }
    };
    Handler::new(handle).with_tools([count_words()])
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    Host::from_env(([127, 0, 0, 1], 7421).into()).await?.serve(handler(Agent::from_env()?)?).await
}
