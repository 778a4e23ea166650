//! `--dry-run` on a change of the rules: the recent calls that it would have denied.

use clap::Args;
use serde_json::Value;

use super::{
    client::Client,
    directory::Directory,
    output::{each, table},
};

#[derive(Args)]
#[command(next_help_heading = "Dry run")]
pub struct DryRun {
    /// Change nothing, and list the recent calls that the change would have denied
    #[arg(long, global = true)]
    dry_run: bool,
    /// How many days of calls to try [default: 7]
    #[arg(long, global = true, requires = "dry_run")]
    days: Option<u16>,
}

/// A client that has one sends every command as a dry run. A route that has none refuses it.
pub struct WhatIf {
    pub days: Option<u16>,
    directory: Directory,
}

impl DryRun {
    pub async fn applied_to(self, mut client: Client) -> anyhow::Result<Client> {
        if self.dry_run {
            client.what_if = Some(WhatIf { days: self.days, directory: Directory::load(&client).await? });
        }
        Ok(client)
    }
}

impl WhatIf {
    /// `None` if the reply is not a dry run's.
    pub fn render(&self, reply: &Value) -> Option<String> {
        let found = reply.get("would_deny")?;
        let (denied, passed, days) = (&found["denied"], &found["passed"], &found["days"]);
        let calls = self.directory.with_names(&found["items"], "member");
        let verdict = match &found["untried"] {
            untried if *untried == 0 => format!("this would have denied {denied}"),
            untried => format!(
                "this condition applies to {untried}. It cannot be tried on them, since the log holds no arguments"
            ),
        };
        let to = found["server"].as_str().map(|server| format!(" to {server}")).unwrap_or_default();
        let lifted = match &found["lifted"] {
            lifted if *lifted == 0 => String::new(),
            lifted => format!(" The rule that it removes refused or held {lifted}."),
        };
        let mut parts = vec![
            table(&reply["changes"], &["field", "kind", "from", "to"], ""),
            format!("Of the {passed} calls{to} that passed in the last {days} days, {verdict}.{lifted}"),
            table(&calls, &["time", "member", "action", "reason", "request_id"], ""),
        ];
        let listed = each(&calls).count();
        parts.extend((*denied != listed).then(|| format!("These are the last {listed}.")));
        parts.push("This was a dry run: nothing was changed.".into());
        parts.retain(|part| !part.is_empty());
        Some(parts.join("\n\n"))
    }
}
