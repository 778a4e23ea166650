//! Servers as text, each with what needs the admin's attention.

use serde_json::{Value, json};

use crate::cli::output::{cell, details, each, table};

pub fn list(servers: &Value) -> String {
    let rows = each(&servers["items"]).map(|server| {
        let mut row = server.clone();
        (row["tools"], row["allowed"]) =
            (json!(each(&server["tools"]).count()), json!(named(server, "allowed").len()));
        row["held"] = json!(named(server, "held").len());
        row["url"] = server.get("command").unwrap_or(&server["url"]).clone();
        row
    });
    let otherwise = "No servers yet. Add one: toolgate server add NAME URL --projects all --allow all";
    table(&rows.collect(), &["name", "status", "tools", "allowed", "held", "projects", "url"], otherwise)
}

pub fn whole(server: &Value) -> String {
    let facts = details(
        server,
        &[
            "name",
            "description",
            "transport",
            "url",
            "command",
            "env",
            "auth",
            "projects",
            "allow",
            "resources",
            "prompts",
            "status",
            "listed_at",
        ],
    );
    format!("{facts}\n\n{}\n\n{}", table(&server["tools"], &["name", "status"], "No tools."), summary(server))
}

pub fn added(server: &Value) -> String {
    let name = cell(&server["name"]);
    let next = if server["status"] == "failing" {
        format!("It is tried again by itself. To correct it: toolgate server update {name} --help")
    } else if server["account"].is_string() {
        format!("Its tools appear once a member has connected: toolgate account connect {name}")
    } else if named(server, "allowed").is_empty() {
        format!(
            "Next, see its tools and allow some: toolgate server show {name}; toolgate server allow {name} TOOL"
        )
    } else {
        "Next, connect an agent: toolgate token create".into()
    };
    format!("Added {}\n{next}", summary(server))
}

pub fn summary(server: &Value) -> String {
    let name = cell(&server["name"]);
    let (tools, held) = (each(&server["tools"]).count(), named(server, "held"));
    let mut lines = vec![format!("{name}: {} of {tools} tools allowed.", named(server, "allowed").len())];
    if let Some(error) = server["error"].as_str() {
        lines.push(format!("Its tools could not be listed: {error}."));
    } else if server["status"] == "listing" {
        lines.push("Its tools are still being listed.".into());
    } else if each(&server["unlisted"]).next().is_some() {
        lines.push(format!("Allowed, but not among its tools: {}.", cell(&server["unlisted"])));
    }
    if !held.is_empty() {
        lines.push(format!(
            "Changed by the server, and held: {}. Review: toolgate server accept {name}",
            held.join(", ")
        ));
    }
    lines.extend(
        each(&server["set_aside"])
            .map(|tool| format!("Set aside: {}, since {}.", cell(&tool["name"]), cell(&tool["reason"]))),
    );
    lines.join("\n")
}

/// The names of the server's tools that have this status.
fn named(server: &Value, status: &str) -> Vec<String> {
    each(&server["tools"]).filter(|tool| tool["status"] == status).map(|tool| cell(&tool["name"])).collect()
}
