//! The steps for a manifest's rules on calls.

use reqwest::{Method, header::IF_MATCH};
use serde_json::{Value, json};

use super::{Planner, Stage, by_name};
use crate::{
    cli::{client::Refusal, directory::Directory, output::cell, preview},
    formats::Variables,
};

impl Planner<'_> {
    pub(super) async fn plan_rules(&mut self) -> anyhow::Result<()> {
        let (client, manifest, directory) = (self.client, self.manifest, Directory::load(self.client).await?);
        let (mut rules, servers) = (by_name(client, "rules").await?, by_name(client, "servers").await?);
        let (prune, in_file) = (self.prune, |server: &str| manifest.servers.contains_key(server));
        let is_pruned = |rule: &Value| prune && rule["server"].as_str().is_some_and(|name| !in_file(name));
        let mut guards_new = Vec::new();
        for (name, table) in &manifest.rules {
            let (path, existing) = (format!("rules.{name}"), rules.remove(&**name));
            let mut body = Value::from(table.clone());
            if let Some(member) = body["member"].as_str() {
                match directory.id_of(member) {
                    Ok(id) => body["member"] = id.into(),
                    Err(error) => {
                        self.faults.insert(manifest.fault(&format!("{path}.member"), error));
                        continue;
                    }
                }
            }
            if is_pruned(&body) {
                let why = "--prune leaves no such server; give it a [servers.NAME] table";
                self.faults.insert(manifest.fault(&format!("{path}.server"), why));
            }
            // The gateway checks the names of a server that it has yet to add when the rule is set.
            let is_for_new =
                body["server"].as_str().is_some_and(|name| in_file(name) && !servers.contains_key(name));
            let (mut trial, mut details) = (body.clone(), Vec::new());
            for field in ["server", "tool"].into_iter().filter(|_| is_for_new) {
                details.extend(trial[field].take().as_str().map(|name| format!("{field}: {name:?}")));
            }
            let request = || client.request(Method::PUT, &["rules", name]);
            match preview::changes(client, request()?.json(&trial)).await {
                Ok(changes) => details.extend(changes),
                Err(error) => {
                    let Refusal(detail) = error.downcast()?;
                    self.faults.insert(manifest.fault(&path, detail));
                }
            }
            if !details.is_empty() {
                // A rule whose server is pruned is gone by then, and is set anew.
                let seen =
                    existing.as_ref().filter(|rule| !is_pruned(rule)).map(|rule| cell(&rule["revision"]));
                let request =
                    seen.into_iter().fold(request()?, |request, seen| request.header(IF_MATCH, seen));
                let action = if existing.is_some() { "change" } else { "add" };
                self.step(Stage::Rules, action, format!("rule {name}"), details, request.json(&body));
            }
            guards_new.extend(is_for_new.then(|| cell(&body["server"])));
        }
        self.add_closed_first(&guards_new)?;
        let mut left = rules.iter().filter(|(_, rule)| !is_pruned(rule));
        left.try_for_each(|(name, _)| {
            self.extra(Stage::RuleRemovals, format!("rule {name}"), &["rules", name])
        })
    }

    /// A new server is open to nobody until its rules are set.
    fn add_closed_first(&mut self, servers: &[String]) -> anyhow::Result<()> {
        let (client, manifest) = (self.client, self.manifest);
        for name in manifest.servers.keys().filter(|name| servers.iter().any(|server| **server == ***name)) {
            let subject = format!("server {name}");
            let planned = self.steps.iter_mut().find(|(_, step, _)| step.subject == subject);
            let (Some((stage, _, request)), Ok(body)) =
                (planned, manifest.body(name, &mut Variables::of_process()))
            else {
                continue;
            };
            let mut closed = body.clone();
            closed["projects"] = json!([]);
            (*stage, *request) =
                (Stage::ClosedServers, client.request(Method::POST, &["servers"])?.json(&closed));
            let opening = client.request(Method::PUT, &["servers", name])?.json(&body);
            self.step(Stage::Servers, "open", subject, Vec::new(), opening);
        }
        Ok(())
    }
}
