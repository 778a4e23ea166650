//! `toolgate login`

use clap::Args;
use reqwest::Method;
use serde_json::json;

use super::{client::Client, directory::Directory, output::cell};

#[derive(Args)]
pub struct Login {
    /// Whom the link signs in (name, email or id) [default: you]
    #[arg(long)]
    member: Option<String>,
}

impl Login {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let member = match self.member {
            Some(member) => Some(Directory::load(client).await?.id_of(&member)?),
            None => None,
        };
        client.show(&client.submit(Method::POST, &["login"], json!({"member": member})).await?, |reply| {
            format!("This link signs a browser in, once, within ten minutes:\n\n{}", cell(&reply["link"]))
        })
    }
}
