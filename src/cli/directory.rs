//! The names by which commands know members.

use std::collections::HashMap;

use anyhow::bail;
use serde_json::Value;
use toolgate_events::MemberId;

use super::{client::Client, output::each};

/// The members that the caller may see.
pub struct Directory(Value);

impl Directory {
    pub async fn load(client: &Client) -> anyhow::Result<Self> {
        Ok(Self(client.get(&["members"]).await?.value["items"].take()))
    }

    pub fn knows(&self, member: &str) -> bool {
        each(&self.0).any(|known| ["id", "name", "email"].iter().any(|field| known[*field] == member))
    }

    /// An id stands for itself, since a removed member's calls are still in Activity.
    pub fn id_of(&self, member: &str) -> anyhow::Result<String> {
        if member.parse::<MemberId>().is_ok() {
            return Ok(member.into());
        }
        let matches = each(&self.0).filter(|known| known["name"] == member || known["email"] == member);
        match matches.filter_map(|known| known["id"].as_str()).collect::<Vec<_>>().as_slice() {
            [id] => Ok((*id).into()),
            [] => bail!("no member has the name or email {member}; `toolgate member list` shows them"),
            ids => bail!("several members are called {member}; give one of these ids: {}", ids.join(", ")),
        }
    }

    pub fn name_of(&self, id: &str) -> anyhow::Result<&str> {
        let name = each(&self.0).find(|known| known["id"] == id).and_then(|known| known["name"].as_str());
        name.ok_or_else(|| anyhow::anyhow!("no member has the id {id}"))
    }

    /// The items, with names in place of the ids in `field`.
    pub fn with_names(&self, items: &Value, field: &str) -> Value {
        let names: HashMap<&Value, &Value> =
            each(&self.0).map(|member| (&member["id"], &member["name"])).collect();
        let name = |id: &Value| names.get(id).copied().unwrap_or(id).clone();
        let named = each(items).map(|item| {
            let mut named = item.clone();
            named[field] = item[field]
                .as_array()
                .map_or_else(|| name(&item[field]), |ids| ids.iter().map(name).collect());
            named
        });
        named.collect()
    }
}
