//! Gives a new gateway its server, a rule, a token and a few calls, and says how to get in.

use std::path::Path;

use anyhow::Context;
use secrecy::ExposeSecret;
use serde_json::{from_value, json};
use tokio::time::Instant;
use toolgate_events::{Actor, RequestId, TokenId, control::TokenKind};

use crate::{
    calls::{Call, Errand, Found},
    cli::client_settings,
    commands::tokens,
    gateway::Gateway,
    json,
    upstream::CallOptions,
};

/// The fourth fails at the server, and the last is left waiting for approval.
const CALLS: [(&str, &str); 6] = [
    ("shop.list_tickets", r#"{"status":"open"}"#),
    ("shop.get_ticket", r#"{"id":1}"#),
    ("shop.search_help_articles", r#"{"query":"damaged"}"#),
    ("shop.get_order", r#"{"id":102}"#),
    ("shop.get_order", r#"{"id":1002}"#),
    ("shop.refund_order", r#"{"id":1002,"amount":24.50,"reason":"damaged"}"#),
];

pub async fn furnish(gateway: &Gateway, sample_url: &str, data_dir: &Path) -> anyhow::Result<()> {
    let admin = *gateway.view().members.keys().next().context("the gateway has no admin")?;

    let description = "A sample shop: orders, products, support tickets and help articles";
    let server = json!({"name": "shop", "url": sample_url, "description": description, "projects": "all", "allow": "all"});
    let view = gateway.command().add_server(from_value(server)?, gateway.settings.permitted()).await?;
    gateway.catalog.refresh(&view.servers["shop"], Instant::now(), None).await?;
    let rule = json!({"server": "shop", "tool": "refund_order", "approval": {}});
    gateway.command().set_rule(&"approve-refunds".parse()?, from_value(rule)?).await?;

    let (token, secret) = (TokenId::generate(), tokens::generate(TokenKind::Mcp));
    let new = json!({"kind": "mcp", "name": "demo agent", "member": admin});
    gateway.command().issue_token(token, &secret, from_value(new)?).await?;
    make_calls(gateway, Actor { member: admin, token }).await?;

    let (url, pass) = (&gateway.public_url, gateway.command().issue_sign_in_link(admin).await?);
    println!("toolgate is listening on {url}, with a sample server named shop.\n");
    println!("To connect an agent:\n");
    for (client, settings) in client_settings::for_clients(&format!("{url}/mcp"), secret.expose_secret()) {
        println!("# {client}\n{settings}\n");
    }
    println!(
        "Open this link, then try the Playground and Activity. A refund is waiting for your approval.\n"
    );
    println!("  {}\n", pass.link(url));
    println!("It works once, for ten minutes. For another: toolgate login --data-dir {}", data_dir.display());
    println!("Ctrl-C ends the demo and deletes its data.");
    Ok(())
}

async fn make_calls(gateway: &Gateway, actor: Actor) -> anyhow::Result<()> {
    let session = "sample-session".parse()?;
    for (action, arguments) in CALLS {
        let call = Call {
            gateway,
            actor,
            session: Some(&session),
            action,
            found: Found::InListing,
            arguments: json::literal(arguments),
            idempotency_key: None,
            approval: None,
        };
        if let Err(refusal) = call.run(RequestId::generate(), CallOptions::default()).await {
            anyhow::ensure!(refusal.awaited().is_some(), "the sample call of {action} failed: {refusal}");
        }
    }
    Ok(())
}
