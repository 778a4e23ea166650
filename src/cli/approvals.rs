//! `toolgate approval`

use clap::Subcommand;
use reqwest::Method;
use serde_json::json;

use super::{
    client::Client,
    directory::Directory,
    output::{details, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// List the calls that wait for approval
    List {
        /// Also those that were decided or have expired
        #[arg(long)]
        all: bool,
    },
    /// Show a call with its exact arguments
    Show { id: String },
    /// Let the call pass once, when the agent repeats it
    Approve { id: String },
    /// Reject the call
    Reject { id: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let decide = async |id: &str, verb, outcome: &str| {
            let answer = client.submit(Method::POST, &["approvals", id, verb], json!({})).await?;
            client.show(&answer, |_| outcome.into())
        };
        match self {
            Self::List { all } => {
                let request = client.request(Method::GET, &["approvals"])?;
                let request = if all { request } else { request.query(&[("status", "pending")]) };
                let (answer, directory) = tokio::try_join!(client.send(request), Directory::load(client))?;
                let fields = ["id", "status", "member", "server", "tool", "expires_at"];
                client.show(&answer, |list| {
                    table(&directory.with_names(&list["items"], "member"), &fields, "No call is waiting.")
                })
            }
            Self::Show { id } => {
                let (answer, directory) =
                    (client.get(&["approvals", &id]).await?, Directory::load(client).await?);
                let fields =
                    ["id", "status", "member", "server", "tool", "second_person", "expires_at", "decided_by"];
                client.show(&answer, |approval| {
                    let named = directory
                        .with_names(&directory.with_names(&json!([approval]), "member"), "decided_by");
                    // A table would change the white space in them.
                    let arguments = approval["arguments"].as_str().unwrap_or("The arguments were destroyed.");
                    format!("{}\n\n{arguments}", details(&named[0], &fields))
                })
            }
            Self::Approve { id } => {
                decide(&id, "approve", "Approved. The agent can now repeat the call.").await
            }
            Self::Reject { id } => decide(&id, "reject", "Rejected.").await,
        }
    }
}
