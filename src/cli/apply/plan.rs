//! Checks a whole manifest against the gateway, and lists the requests that would make the two match.

mod rules;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use reqwest::{Method, RequestBuilder, header::IF_MATCH};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cli::{
        client::{Client, Refusal},
        directory::Directory,
        output::{cell, each},
        preview,
    },
    formats::{
        Variables,
        manifest::{Fault, Manifest},
    },
};

pub struct Plan {
    pub steps: Vec<(Step, RequestBuilder)>,
    pub unmentioned: Vec<String>,
}

#[derive(Serialize)]
pub struct Step {
    pub action: &'static str,
    pub subject: String,
    pub details: Vec<String>,
}

/// Steps that take access away come before those that give it, so nobody has more midway than at either end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Removals,
    Projects,
    ClosedServers,
    Rules,
    Servers,
    Memberships,
    RuleRemovals,
    /// Deleting a project changes its servers, whose revisions the earlier steps depend on.
    ProjectRemovals,
}

struct Planner<'a> {
    client: &'a Client,
    manifest: &'a Manifest,
    prune: bool,
    projects: BTreeMap<String, Value>,
    steps: Vec<(Stage, Step, RequestBuilder)>,
    unmentioned: Vec<String>,
    faults: BTreeSet<Fault>,
}

impl Plan {
    pub async fn make(client: &Client, manifest: &Manifest, prune: bool) -> anyhow::Result<Self> {
        let projects = by_name(client, "projects").await?;
        let (steps, unmentioned, faults) = Default::default();
        let mut planner = Planner { client, manifest, prune, projects, steps, unmentioned, faults };
        planner.plan_projects().await?;
        planner.plan_servers().await?;
        planner.plan_rules().await?;
        let faults: Vec<_> =
            planner.faults.iter().map(|Fault { line, message }| format!("line {line}: {message}")).collect();
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        planner.steps.sort_by_key(|(stage, ..)| *stage);
        let steps = planner.steps.into_iter().map(|(_, step, request)| (step, request)).collect();
        Ok(Self { steps, unmentioned: planner.unmentioned })
    }
}

impl Planner<'_> {
    async fn plan_projects(&mut self) -> anyhow::Result<()> {
        let (client, manifest, directory) = (self.client, self.manifest, Directory::load(self.client).await?);
        for (name, project) in &manifest.projects {
            if !self.projects.contains_key(&**name) {
                let request = client.request(Method::POST, &["projects"])?.json(&json!({"name": name}));
                self.step(Stage::Projects, "add", format!("project {name}"), Vec::new(), request);
            }
            let present = self.projects.get(&**name).into_iter().flat_map(|known| each(&known["members"]));
            let present: BTreeSet<String> = present.map(cell).collect();
            let mut wanted = BTreeSet::new();
            for (index, member) in project.members.iter().enumerate() {
                match directory.id_of(member).and_then(|id| directory.name_of(&id).map(|_| id)) {
                    Ok(id) => wanted.insert(id),
                    Err(error) => {
                        self.faults.insert(manifest.fault(&format!("projects.{name}.members.{index}"), error))
                    }
                };
            }
            for id in wanted.symmetric_difference(&present) {
                let subject = format!("member {} in project {name}", directory.name_of(id)?);
                let path = ["projects", name, "members", id];
                if wanted.contains(id) {
                    self.step(
                        Stage::Memberships,
                        "add",
                        subject,
                        Vec::new(),
                        client.request(Method::PUT, &path)?,
                    );
                } else {
                    self.extra(Stage::Removals, subject, &path)?;
                }
            }
        }
        let extra = self.projects.keys().filter(|name| !manifest.projects.contains_key(name.as_str()));
        for name in extra.cloned().collect::<Vec<_>>() {
            self.extra(
                Stage::ProjectRemovals,
                format!("project {name}, with its tokens"),
                &["projects", &name],
            )?;
        }
        Ok(())
    }

    async fn plan_servers(&mut self) -> anyhow::Result<()> {
        let (client, manifest) = (self.client, self.manifest);
        let mut servers = by_name(client, "servers").await?;
        let new = manifest.projects.keys().filter(|name| !self.projects.contains_key(&***name));
        let assumed = [("assume_projects", new.map(ToString::to_string).collect::<Vec<_>>().join(","))];
        for name in manifest.servers.keys() {
            let existing = servers.remove(&**name);
            let mut variables = Variables::of_process();
            let body = match manifest.body(name, &mut variables) {
                Ok(body) => body,
                Err(faults) => {
                    self.faults.extend(faults);
                    continue;
                }
            };
            if !self.check_projects_of(name, &body) {
                continue;
            }
            let request = || match &existing {
                None => client.request(Method::POST, &["servers"]),
                Some(server) => Ok(client
                    .request(Method::PUT, &["servers", name])?
                    .header(IF_MATCH, cell(&server["revision"]))),
            };
            match preview::changes(client, request()?.json(&body).query(&assumed)).await {
                Ok(changes) if changes.is_empty() => {}
                Ok(changes) => {
                    let action = if existing.is_some() { "change" } else { "add" };
                    self.step(
                        Stage::Servers,
                        action,
                        format!("server {name}"),
                        changes,
                        request()?.json(&body),
                    );
                }
                Err(error) => {
                    let Refusal(detail) = error.downcast()?;
                    self.faults.insert(manifest.refusal(name, &variables.conceal(&detail)));
                }
            }
        }
        servers
            .keys()
            .try_for_each(|name| self.extra(Stage::Removals, format!("server {name}"), &["servers", name]))
    }

    /// Whether every project that the server names will be there afterwards.
    fn check_projects_of(&mut self, server: &str, body: &Value) -> bool {
        let before = self.faults.len();
        for (index, name) in each(&body["projects"]).map(cell).enumerate() {
            let why = match self.projects.contains_key(&name) {
                _ if self.manifest.projects.contains_key(name.as_str()) => continue,
                true if !self.prune => continue,
                true => "--prune would remove this project",
                false => "there is no such project",
            };
            let path = format!("servers.{server}.projects.{index}");
            self.faults.insert(self.manifest.fault(&path, format!("{why}; give it a [projects.NAME] table")));
        }
        self.faults.len() == before
    }

    fn step(
        &mut self,
        stage: Stage,
        action: &'static str,
        subject: String,
        details: Vec<String>,
        request: RequestBuilder,
    ) {
        self.steps.push((stage, Step { action, subject, details }, request));
    }

    fn extra(&mut self, stage: Stage, subject: String, path: &[&str]) -> anyhow::Result<()> {
        if self.prune {
            self.step(stage, "remove", subject, Vec::new(), self.client.request(Method::DELETE, path)?);
        } else {
            self.unmentioned.push(subject);
        }
        Ok(())
    }
}

async fn by_name(client: &Client, resource: &str) -> anyhow::Result<BTreeMap<String, Value>> {
    let answer = client.get(&[resource]).await?;
    Ok(each(&answer.value["items"]).map(|item| (cell(&item["name"]), item.clone())).collect())
}
