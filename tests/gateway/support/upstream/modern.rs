//! What the fixture does differently as a server of 2026-07-28.

use axum::response::Response;
use serde_json::{Value, json};

use super::{MODERN, Received, framing, offers, protocol::header};

const STATE: &str = "the fixture's state";

pub fn refusal(request: &Received) -> Option<Response> {
    let Ok(message) = serde_json::from_str::<Value>(&request.body) else {
        return Some(framing::json(405, String::new()));
    };
    let (params, meta) = (&message["params"], &message["params"]["_meta"]);
    let code = if meta["io.modelcontextprotocol/protocolVersion"] != MODERN {
        -32022
    } else if !meta["io.modelcontextprotocol/clientCapabilities"].is_object() {
        -32602
    } else if header(request, "mcp-protocol-version") != Some(MODERN)
        || header(request, "mcp-method") != Some(&request.method)
        || header(request, "mcp-name") != params["name"].as_str().or(params["uri"].as_str())
    {
        -32020
    } else {
        return None;
    };
    let error = json!({"code": code, "message": "the fixture is modern", "data": {"supported": [MODERN]}});
    Some(framing::json(400, json!({"jsonrpc": "2.0", "id": message["id"], "error": error}).to_string()))
}

/// Marks a result as complete, unless it has a type.
pub fn typed(message: String) -> String {
    if message.contains(r#""resultType""#) {
        return message;
    }
    let typed = message.replacen(r#""result":{"#, r#""result":{"resultType":"complete","#, 1);
    typed.replacen(r#""complete",}"#, r#""complete"}"#, 1)
}

pub fn elicit(request: &Received) -> Value {
    let params = &serde_json::from_str::<Value>(&request.body).unwrap()["params"];
    let say =
        |text: &str, failed: bool| json!({"content": [{"type": "text", "text": text}], "isError": failed});
    match &params["inputResponses"]["name"] {
        _ if !params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["elicitation"].is_object() => {
            say("the client cannot be asked", true)
        }
        Value::Null => json!({
            "resultType": "input_required",
            "inputRequests": {"name": {"method": "elicitation/create", "params": offers::question()}},
            "requestState": STATE,
        }),
        answer if params["requestState"] == STATE => say(&answer.to_string(), false),
        _ => say("the state did not come back", true),
    }
}
