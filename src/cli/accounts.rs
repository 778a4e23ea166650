//! `toolgate account`

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::Client,
    environment::named_by,
    output::{cell, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Show your account's status at each personal server
    List,
    /// Print the link that connects your account, or connect it with a personal token
    Connect {
        server: String,
        /// The environment variable that holds your token
        #[arg(long, value_name = "VARIABLE")]
        token_env: Option<String>,
        /// The email address that the token belongs to, for an Atlassian API token
        #[arg(long, requires = "token_env")]
        email: Option<String>,
    },
    /// Disconnect your account, and destroy its stored secret
    Disconnect { server: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::List => client.show(&client.get(&["accounts"]).await?, |list| {
                table(&list["items"], &["server", "status", "error"], "None of your servers uses personal accounts.")
            }),
            Self::Connect { server, token_env: None, .. } => {
                client.show(&client.get(&["servers", &server, "account"]).await?, |account| {
                    format!(
                        "{}\nOpen this within ten minutes, in a browser that is signed in (toolgate login):\n\n{}",
                        status(account),
                        cell(&account["link"])
                    )
                })
            }
            Self::Connect { server, token_env: Some(variable), email } => {
                let body = json!({"token": named_by("--token-env", &variable)?, "email": email});
                client.show(&client.submit(Method::PUT, &["servers", &server, "account"], body).await?, status)
            }
            Self::Disconnect { server } => {
                client.show(&client.delete(&["servers", &server, "account"]).await?, |_| format!("Disconnected {server}."))
            }
        }
    }
}

fn status(account: &Value) -> String {
    let trouble = account["error"].as_str().map(|error| format!(" Its tools could not be listed: {error}."));
    format!(
        "{}: {}.{}",
        cell(&account["server"]),
        cell(&account["status"]).replace('_', " "),
        trouble.unwrap_or_default()
    )
}
