//! Ready-to-paste settings that connect an MCP client to the gateway.

use serde_json::json;

/// Each client, with where its settings go, and the settings.
pub fn for_clients(url: &str, token: &str) -> [(&'static str, String); 4] {
    let headers = json!({"Authorization": format!("Bearer {token}")});
    let cursor = json!({"mcpServers": {"toolgate": {"url": url, "headers": headers}}});
    let vs_code = json!({"servers": {"toolgate": {"type": "http", "url": url, "headers": headers}}});
    [
        (
            "Claude Code: run",
            format!(
                "claude mcp add --transport http toolgate {} -H \"Authorization: Bearer {token}\"",
                json!(url)
            ),
        ),
        ("Cursor: ~/.cursor/mcp.json", format!("{cursor:#}")),
        ("VS Code: .vscode/mcp.json (keep it out of version control)", format!("{vs_code:#}")),
        (
            "Codex: ~/.codex/config.toml",
            format!(
                "[mcp_servers.toolgate]\nurl = {}\nbearer_token_env_var = \"TOOLGATE_MCP_TOKEN\"\n# and in your shell: export TOOLGATE_MCP_TOKEN={token}",
                json!(url)
            ),
        ),
    ]
}
