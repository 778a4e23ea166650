//! `toolgate project`

use clap::Subcommand;
use reqwest::Method;
use serde_json::json;

use super::{client::Client, directory::Directory, output::table};

#[derive(Subcommand)]
pub enum Command {
    /// Create a project
    #[command(visible_alias = "create")]
    Add { name: String },
    /// List projects and their members
    List,
    /// Delete a project, with its memberships, its access to servers and its tokens
    Remove { name: String },
    /// Put a member (by name, email or id) in a project
    AddMember { name: String, member: String },
    /// Take a member out of a project
    RemoveMember { name: String, member: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let membership = async |method, name: &str, member: &str| {
            let id = Directory::load(client).await?.id_of(member)?;
            client.send(client.request(method, &["projects", name, "members", &id])?).await
        };
        let (answer, done) = match self {
            Self::Add { name } => {
                let answer = client.submit(Method::POST, &["projects"], json!({"name": name})).await?;
                (answer, format!("Created {name}. Next: toolgate project add-member {name} MEMBER"))
            }
            Self::List => {
                let (answer, directory) =
                    tokio::try_join!(client.get(&["projects"]), Directory::load(client))?;
                let items = directory.with_names(&answer.value["items"], "members");
                (
                    answer,
                    table(
                        &items,
                        &["name", "members"],
                        "No projects yet. Create one: toolgate project add NAME",
                    ),
                )
            }
            Self::Remove { name } => (client.delete(&["projects", &name]).await?, format!("Deleted {name}.")),
            Self::AddMember { name, member } => {
                (membership(Method::PUT, &name, &member).await?, format!("{member} is in {name}."))
            }
            Self::RemoveMember { name, member } => {
                (membership(Method::DELETE, &name, &member).await?, format!("{member} is not in {name}."))
            }
        };
        client.show(&answer, |_| done)
    }
}
