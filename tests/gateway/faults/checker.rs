//! Compares the upstream's own record, the clients' answers and the log.

use std::collections::HashSet;

use toolgate_events::{ActivityEvent, ControlEvent};

use super::evidence::{ACTIVITY, Evidence};

/// Each names the call, key, command or path concerned.
#[derive(Debug)]
#[expect(dead_code, reason = "the names are read by whoever sees the test fail")]
pub enum Breach {
    SentWithoutRecord(String),
    SentTwice(String),
    KeyUsedTwice(String),
    SentAfterRevocation(String),
    /// The agent was told that it was refused or not sent, or Activity says so.
    SentThoughDenied(String),
    SucceededWithoutArriving(String),
    PersonalCallsMiscounted(String),
    CommandLost(String),
    RefreshTokenReused(usize),
    ViewsDiffer(&'static str),
    AuditFailed(String),
}

pub fn check(evidence: &Evidence) -> Vec<Breach> {
    let mut breaches = Vec::new();
    check_calls(evidence, &mut breaches);
    check_personal_calls(evidence, &mut breaches);
    check_commands(evidence, &mut breaches);
    if evidence.reuses > 0 {
        breaches.push(Breach::RefreshTokenReused(evidence.reuses));
    }
    for (path, items) in &evidence.views[0] {
        if evidence.views.iter().any(|view| view[path] != *items) {
            breaches.push(Breach::ViewsDiffer(path));
        }
    }
    let failed = evidence.audits.iter().filter(|report| report["intact"] != true);
    breaches.extend(failed.map(|report| Breach::AuditFailed(report.to_string())));
    breaches
}

fn check_calls(evidence: &Evidence, breaches: &mut Vec<Breach>) {
    let started: HashSet<&str> = (evidence.activity.iter())
        .filter_map(|event| match event {
            ActivityEvent::CallStarted(call) => call.session.as_deref(),
            _ => None,
        })
        .collect();
    let (mut arrived, mut keys) = (HashSet::new(), HashSet::new());
    for arguments in &evidence.arrivals {
        let label = arguments["label"].as_str().unwrap();
        if !started.contains(label) {
            breaches.push(Breach::SentWithoutRecord(label.into()));
        }
        if !arrived.insert(label) {
            breaches.push(Breach::SentTwice(label.into()));
        }
        if let Some(key) = arguments["key"].as_str().filter(|key| !keys.insert(*key)) {
            breaches.push(Breach::KeyUsedTwice(key.into()));
        }
    }
    let late = evidence.history.calls_after_revocation().filter(|call| arrived.contains(&*call.label));
    breaches.extend(late.map(|call| Breach::SentAfterRevocation(call.label.clone())));

    let told = evidence.history.calls.iter().map(|call| (&*call.label, &*call.told));
    let rows = evidence.views[0][ACTIVITY].iter();
    let shown = rows.filter_map(|row| Some((row["session"].as_str()?, row["status"].as_str()?)));
    for (label, outcome) in told.chain(shown) {
        match (outcome, arrived.contains(label)) {
            // The other upstream keeps no labels, so its calls are counted instead.
            ("ok", _) if !started.contains(label) => breaches.push(Breach::SentWithoutRecord(label.into())),
            ("ok", false) if !label.starts_with("Personal") => {
                breaches.push(Breach::SucceededWithoutArriving(label.into()));
            }
            ("ok" | "unknown" | "outcome_unknown" | "no reply", _) | (_, false) => {}
            (_, true) => breaches.push(Breach::SentThoughDenied(format!("{label}: {outcome}"))),
        }
    }
}

/// Each that succeeded arrived once, each in doubt at most once, and no other.
fn check_personal_calls(evidence: &Evidence, breaches: &mut Vec<Breach>) {
    let count = |answers: &[&str]| {
        let personal = evidence.history.calls.iter().filter(|call| call.label.starts_with("Personal"));
        personal.filter(|call| answers.contains(&call.told.as_str())).count()
    };
    let (succeeded, in_doubt) = (count(&["ok"]), count(&["unknown", "outcome_unknown", "no reply"]));
    let arrived = evidence.personal_arrivals;
    if !(succeeded..=succeeded + in_doubt).contains(&arrived) {
        let counts = format!("{arrived} arrived, {succeeded} succeeded, {in_doubt} in doubt");
        breaches.push(Breach::PersonalCallsMiscounted(counts));
    }
}

fn check_commands(evidence: &Evidence, breaches: &mut Vec<Breach>) {
    let logged: HashSet<String> = (evidence.control.iter())
        .filter_map(|event| match event {
            ControlEvent::ProjectCreated(created) => Some(format!("create {}", created.project)),
            ControlEvent::TokenIssued(issued) => Some(format!("issue {}", issued.token)),
            ControlEvent::TokenRevoked(revoked) => Some(format!("revoke {}", revoked.token)),
            _ => None,
        })
        .collect();
    let history = &evidence.history;
    let acknowledged = (history.projects.iter().map(|name| format!("create {name}")))
        .chain(history.tokens.iter().map(|(id, _)| format!("issue {id}")))
        .chain(history.revocations.keys().map(|id| format!("revoke {id}")));
    breaches.extend(acknowledged.filter(|command| !logged.contains(command)).map(Breach::CommandLost));
}
