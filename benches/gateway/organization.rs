//! Builds an organization through the API, and gives it a past.

use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::TimeDelta;
use clap::Args;
use serde_json::{Value, json};
use toolgate_events::{
    Actor, Event,
    activity::{CallStarted, Outcome},
    now,
};

use crate::{
    common::{
        catalog::{self, Catalog, Server},
        gateway::launch,
        past,
    },
    support::{agent::Agent, api::Api, gateway::TestGateway, upstream::FixtureUpstream},
};

pub const ACTION: &str = "made-up-0.create_invoice_0";
const PROJECTS: usize = 50;
const VERBS: [&str; 5] = ["create", "list", "update", "archive", "export"];
const NOUNS: [&str; 7] = ["invoice", "ticket", "contact", "shipment", "report", "booking", "contract"];

#[derive(Args)]
pub struct Size {
    #[arg(long, default_value = "5000000")]
    pub calls: u64,
    /// The calls are spread over this many days before now
    #[arg(long, default_value = "30")]
    pub days: u16,
    #[arg(long, default_value = "3000")]
    pub tools: usize,
    #[arg(long, default_value = "5000")]
    pub members: usize,
    /// Real tools to begin with; the rest are made up
    #[arg(long)]
    pub catalog: Option<PathBuf>,
}

pub struct Organization {
    pub gateway: TestGateway,
    /// The admin's, with [`ACTION`] selected.
    pub agent: Agent,
    /// The busiest of those who see only their own calls.
    pub member: Api,
    pub member_id: String,
    _upstreams: Vec<FixtureUpstream>,
}

impl Organization {
    pub async fn found(size: &Size) -> Result<Self> {
        let mut gateway = launch().await?;
        let servers = servers(size)?;
        let upstreams = catalog::serve(&servers, &gateway).await?;
        let (admin, agent) = (gateway.admin(), gateway.agent().await);
        let mut callers = Vec::new();
        for number in 0..size.members {
            let project = format!("project-{}", number % PROJECTS);
            if number < PROJECTS {
                admin.post("/projects", json!({"name": project})).await.ok();
            }
            let member = admin.add_member(json!({"name": format!("member-{number}")})).await;
            admin.put(&format!("/projects/{project}/members/{member}")).await;
            let token = admin.issue(json!({"kind": "mcp", "member": member, "project": project})).await.id;
            let actor: Actor = serde_json::from_value(json!({"member": member, "token": token}))?;
            callers.push((actor, serde_json::from_value(json!(project))?));
        }
        let member_id = callers.first().context("there are no members")?.0.member.to_string();
        let member = gateway.api(&admin.issue(json!({"kind": "api", "member": member_id})).await.secret);

        agent.select(ACTION).await;
        agent.execute(ACTION, json!({})).await;
        let real = past::started_calls(&gateway).await.pop().context("the call is not in the log")?;
        let mut actions: Vec<(_, _, _)> = Vec::new();
        for Server { name, .. } in &servers {
            let listed = admin.get(&format!("/servers/{name}/tools")).await.ok();
            for tool in listed["items"].as_array().into_iter().flatten() {
                actions.push(serde_json::from_value(json!([name, tool["name"], tool["digest"]]))?);
            }
        }
        let span = TimeDelta::days(size.days.into());
        let (mut random, mut made, start) = (fastrand::Rng::with_seed(1), 0, now() - span);
        let next = || {
            // A few members and actions make most of the calls.
            let mut skewed = |count: usize| (random.f64().powi(3) * count as f64) as usize;
            let (run, action, millis) = (made / 10, skewed(actions.len()), skewed(5000) as u64);
            // One run of ten calls in five is correlated, and is one member's.
            let session =
                (run % 5 == 0).then(|| format!("run-{run}").parse().expect("it is a correlation id"));
            let caller =
                if session.is_some() { (run / 5) as usize % callers.len() } else { skewed(callers.len()) };
            let ((actor, project), (server, tool, definition)) =
                (callers[caller].clone(), actions[action].clone());
            let data = CallStarted { server, tool, definition, project, session, ..real.data.clone() };
            let time =
                start + TimeDelta::milliseconds(span.num_milliseconds() * made / size.calls.cast_signed());
            made += 1;
            let outcome = if random.u8(..50) == 0 { Outcome::Error } else { Outcome::Ok };
            (Event { id: real.id, time, actor: Some(actor), data }, outcome, millis)
        };
        past::append(&mut gateway, size.calls, next).await?;
        Ok(Self { gateway, agent, member, member_id, _upstreams: upstreams })
    }
}

fn servers(size: &Size) -> Result<Vec<Server>> {
    let real = size.catalog.as_deref().map(Catalog::read).transpose()?.map(|catalog| catalog.servers);
    let real = real.unwrap_or_default();
    let missing = size.tools.saturating_sub(real.iter().map(|server| server.tools.len()).sum()).max(1);
    let tools: Vec<Value> = (0..missing).map(made_up).collect();
    let made_up = tools.chunks(100).enumerate().map(|(number, tools)| Server {
        name: format!("made-up-{number}"),
        description: String::new(),
        tools: tools.into(),
    });
    Ok(made_up.chain(real).collect())
}

fn made_up(number: usize) -> Value {
    let (verb, noun) = (VERBS[number % VERBS.len()], NOUNS[number % NOUNS.len()]);
    let field = |name| json!({"type": "string", "description": format!("The {name} of the {noun}, as its owner wrote it")});
    json!({
        "name": format!("{verb}_{noun}_{number}"),
        "description": format!("Use this to {verb} a {noun} in workspace {number}. It answers with the {noun} as it is now."),
        "inputSchema": {"type": "object", "properties": {"title": field("title"), "note": field("note"), "id": field("id")}},
    })
}
