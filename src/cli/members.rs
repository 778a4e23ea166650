//! `toolgate member`

use anyhow::bail;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    client::Client,
    directory::Directory,
    output::{cell, details, table},
};

const FIELDS: [&str; 7] = ["id", "name", "email", "role", "projects", "disabled", "permissions"];

#[derive(Subcommand)]
pub enum Command {
    /// Add a member
    Add {
        name: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Print a link that lets a member in, adding them first if they are new
    Invite {
        /// A new member's name, or a member's name, email or id
        member: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// List members
    List,
    /// Show a member (by name, email or id), or yourself
    Show { member: Option<String> },
    /// Change a member
    Update {
        member: String,
        #[arg(long)]
        name: Option<String>,
        /// Stop or restore all of the member's access
        #[arg(long, num_args = 0..=1, default_missing_value = "true")]
        disabled: Option<bool>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Remove a member, revoke their tokens, and erase their name and email address
    Remove { member: String },
}

#[derive(Args, Serialize)]
pub struct Fields {
    #[arg(long)]
    email: Option<String>,
    #[arg(long, value_parser = ["member", "auditor", "admin"])]
    role: Option<String>,
    /// Replaces the role's: any of mcp:use, model:use, activity:all, audit:read and admin, with commas
    #[arg(long, value_delimiter = ',')]
    permissions: Option<Vec<String>>,
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let id_of = async |member: &str| Directory::load(client).await?.id_of(member);
        let answer = match self {
            Self::Add { name, fields } => {
                client.submit(Method::POST, &["members"], fields.with(Some(name), None)).await?
            }
            Self::Invite { member, fields } => return invite(client, member, fields).await,
            Self::List => {
                return client
                    .show(&client.get(&["members"]).await?, |list| table(&list["items"], &FIELDS[..6], ""));
            }
            Self::Show { member: None } => client.get(&["me"]).await?,
            Self::Show { member: Some(member) } => client.get(&["members", &id_of(&member).await?]).await?,
            Self::Update { member, name, disabled, fields } => {
                client
                    .submit(Method::PATCH, &["members", &id_of(&member).await?], fields.with(name, disabled))
                    .await?
            }
            Self::Remove { member } => {
                let answer = client.delete(&["members", &id_of(&member).await?]).await?;
                return client.show(&answer, |_| format!("Removed {member}."));
            }
        };
        client.show(&answer, |member| details(member, &FIELDS))
    }
}

async fn invite(client: &Client, member: String, fields: Fields) -> anyhow::Result<()> {
    let directory = Directory::load(client).await?;
    let id = if !directory.knows(&member) {
        cell(&client.submit(Method::POST, &["members"], fields.with(Some(member), None)).await?.value["id"])
    } else if fields.email.is_none() && fields.role.is_none() && fields.permissions.is_none() {
        directory.id_of(&member)?
    } else {
        bail!("{member} is a member already; invite them with no flags, or use `toolgate member update`");
    };
    client.show(&client.submit(Method::POST, &["members", &id, "invitation"], json!({})).await?, |reply| {
        format!("Send them this link. It works once, within seven days:\n\n{}", cell(&reply["link"]))
    })
}

impl Fields {
    fn with(self, name: Option<String>, disabled: Option<bool>) -> Value {
        let mut body = json!(self);
        (body["name"], body["disabled"]) = (json!(name), json!(disabled));
        body
    }
}
