//! `toolgate apply`

mod plan;

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use plan::{Plan, Step};
use serde_json::json;

use super::{client::Client, preview};
use crate::formats::{manifest::Manifest, read_text};

#[derive(Args)]
pub struct Apply {
    /// A TOML file of [projects.NAME], [servers.NAME] and [rules.NAME] tables
    file: PathBuf,
    /// Show the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the servers, projects, memberships and rules that the file does not mention
    #[arg(long)]
    prune: bool,
}

impl Apply {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let planning =
            async { Plan::make(client, &Manifest::parse(&read_text(&self.file)?)?, self.prune).await };
        let Plan { steps, unmentioned } =
            planning.await.with_context(|| format!("nothing was changed: {}", self.file.display()))?;
        let (mut done, mut outcome) = (Vec::new(), Ok(()));
        for (mut step, request) in steps {
            if !self.dry_run {
                match client.send(request).await {
                    Ok(answer) => step.details.extend(preview::listing_failure(&answer.value)),
                    Err(error) => {
                        let advice = format!("stopped at {}; apply again to do the rest", step.subject);
                        outcome = Err(error.context(advice));
                        break;
                    }
                }
            }
            done.push(step);
        }
        let report = json!({"dry_run": self.dry_run, "changes": done, "unmentioned": unmentioned});
        client.report(&report, &self.render(&done, &unmentioned, outcome.is_ok()))?;
        outcome
    }

    fn render(&self, steps: &[Step], unmentioned: &[String], complete: bool) -> String {
        let mut lines = Vec::new();
        for Step { action, subject, details } in steps {
            lines.push(format!("{action} {subject}"));
            lines.extend(details.iter().map(|detail| format!("    {detail}")));
        }
        lines.extend(
            unmentioned.iter().map(|subject| format!("not in the file (--prune removes it): {subject}")),
        );
        lines.push(match steps.len() {
            0 if complete => "Nothing to change.".into(),
            count if self.dry_run => {
                format!("Changes to make: {count}. This was a dry run: nothing was changed.")
            }
            count => format!("Changes made: {count}."),
        });
        lines.join("\n")
    }
}
