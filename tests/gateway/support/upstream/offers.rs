//! The fixture's resource, prompt and question.

use serde_json::{Value, json};

use super::{Received, Settings};

const NOTE: &str = "fixture://note";

pub fn capabilities(settings: &Settings) -> Value {
    let tools = json!({"listChanged": true});
    if settings.offers_more {
        let resources = json!({"subscribe": true, "listChanged": true});
        json!({"tools": tools, "resources": resources, "prompts": {"listChanged": true}, "completions": {}})
    } else {
        json!({"tools": tools})
    }
}

pub fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"message": "Which name?", "requestedSchema": schema})
}

pub fn answer(settings: &Settings, request: &Received) -> Result<Value, (i64, &'static str)> {
    let params = &serde_json::from_str::<Value>(&request.body).unwrap()["params"];
    Ok(match if settings.offers_more { request.method.as_str() } else { "" } {
        "resources/list" => json!({"resources": [{"uri": NOTE, "name": "note"}]}),
        "resources/templates/list" => {
            json!({"resourceTemplates": [{"uriTemplate": "fixture://{name}", "name": "any"}]})
        }
        "resources/read" if params["uri"] == NOTE => json!({"contents": [{"uri": NOTE, "text": "A note"}]}),
        "prompts/list" => json!({"prompts": [{"name": "greet", "arguments": [{"name": "name"}]}]}),
        "prompts/get" if params["name"] == "greet" => {
            let text = format!("Greet {}", params["arguments"]["name"].as_str().unwrap_or("everyone"));
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})
        }
        "completion/complete" => json!({"completion": {"values": ["admin", "auditor"]}}),
        "resources/read" | "resources/subscribe" | "prompts/get" => {
            return Err((-32602, "the fixture has no such item"));
        }
        _ => return Err((-32601, "the fixture has no such method")),
    })
}
