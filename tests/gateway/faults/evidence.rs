//! What the upstreams, the log and each gateway have to say once the faults are over.

use std::{collections::BTreeMap, fmt, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use toolgate_events::{ActivityEvent, ControlEvent};

use super::{
    EVENTUALLY,
    load::{History, acknowledged},
    world::World,
};
use crate::support::{api::Api, nats::Streams};

pub struct Evidence {
    pub history: History,
    /// The arguments of each call that the upstream received.
    pub arrivals: Vec<Value>,
    /// How many calls the personal account's upstream carried out.
    pub personal_arrivals: usize,
    pub control: Vec<ControlEvent>,
    pub activity: Vec<ActivityEvent>,
    pub refreshes: usize,
    /// Refreshes with a token that had been used already.
    pub reuses: usize,
    /// Each gateway's answers, by the path of the request.
    pub views: Vec<BTreeMap<&'static str, Vec<Value>>>,
    /// Each gateway's `audit verify`.
    pub audits: Vec<Value>,
}

/// The first answer, or `None` if there was none in all the time allowed.
async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + EVENTUALLY;
    while Instant::now() < deadline {
        match ask().await {
            None => sleep(Duration::from_millis(250)).await,
            answer => return answer,
        }
    }
    None
}

async fn items(admin: &Api, path: &str) -> Option<Vec<Value>> {
    let (mut items, mut next) = (Vec::new(), path.to_owned());
    loop {
        let mut page = acknowledged(admin.request(Method::GET, &next)).await?;
        items.append(page["items"].as_array_mut().unwrap());
        let Some(cursor) = page["next"].as_str() else { return Some(items) };
        next = format!("{path}&cursor={cursor}");
    }
}

pub const ACTIVITY: &str = "/activity?limit=1000";

pub async fn gather(world: &World, history: History) -> Evidence {
    let admins: Vec<_> = world.nodes.iter().map(|node| node.gateway.admin()).collect();
    let mut views = Vec::new();
    // Outcomes may still be on their way. If the views never settle, the checker is shown the last ones.
    eventually(async || {
        items(&admins[0], "/activity?status=running").await.filter(Vec::is_empty)?;
        let mut now = vec![BTreeMap::new(); admins.len()];
        for (admin, view) in admins.iter().zip(&mut now) {
            for path in ["/members", "/projects", "/tokens", ACTIVITY] {
                view.insert(path, items(admin, path).await?);
            }
        }
        views = now;
        views.iter().all(|view| *view == views[0]).then_some(())
    })
    .await;
    assert!(!views.is_empty(), "calls were left running, or a gateway does not answer");

    let mut audits = Vec::new();
    for node in &world.nodes {
        let verify = async || {
            let output = node.gateway.command(&["audit", "verify", "--json"]).output().await.unwrap();
            serde_json::from_slice(&output.stdout).ok()
        };
        audits.push(eventually(verify).await.unwrap_or(json!("no report")));
    }
    let streams = Streams::connect(&world.cluster.servers[0].url()).await;
    let control = eventually(async || streams.try_events().await).await.expect("the control stream");
    let activity = eventually(async || streams.try_events().await).await.expect("the activity stream");
    let arrivals = world.upstream.calls().into_iter();
    let arrivals =
        arrivals.map(|call| serde_json::from_str(call.arguments.unwrap().get()).unwrap()).collect();
    let provider = world.provider.state();
    let (refreshes, reuses) = (provider.refreshes, provider.refused_refreshes);
    let personal_arrivals = provider.calls;
    Evidence { history, arrivals, personal_arrivals, control, activity, refreshes, reuses, views, audits }
}

impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let History { calls, tokens, revocations, projects, command_times } = &self.history;
        let mut told = BTreeMap::<&str, usize>::new();
        calls.iter().for_each(|call| *told.entry(&call.told).or_default() += 1);
        writeln!(out, "calls: {}, answered {told:?}", calls.len())?;
        writeln!(
            out,
            "calls begun after their token's revocation: {}",
            self.history.calls_after_revocation().count()
        )?;
        writeln!(out, "commands acknowledged: {}", tokens.len() + revocations.len() + projects.len())?;
        let mut times = command_times.clone();
        times.sort();
        writeln!(
            out,
            "a command's time: median {:.1?}, longest {:.1?}",
            times[times.len() / 2],
            times.last().unwrap()
        )?;
        let abandoned = self.views[0][ACTIVITY].iter().filter(|row| row["reason"] == "abandoned").count();
        write!(out, "token refreshes: {}\ncalls closed for a dead node: {abandoned}", self.refreshes)
    }
}
