//! The history of a server, a member or a project: who changed what, from what to what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::Serialize;
use serde_json::{Value, json};
use toolgate_events::{Actor, MemberId, Payload, ProjectName, Recorded, Revision, ServerName, Timestamp};
use toolgate_projections::{ControlView, control::Rule};
use utoipa::ToSchema;

use super::mentions::{Mentions, about};
use crate::log::{Log, LogError, Past};

/// Fields that name a vault value which an auditor may read. Other such fields show only the id.
const READABLE: [&str; 2] = ["profile", "description"];
/// Steps in keeping an account connected, which change nobody's access.
const ROUTINE: [&str; 2] = ["account.connecting", "account.refreshed"];

pub enum Subject {
    Server(ServerName),
    Member(MemberId),
    Project(ProjectName),
    /// Every change, without its values.
    Everything,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct History {
    /// Newest first.
    pub items: Vec<HistoryEntry>,
    /// The `before` of the next page. Null on the last one.
    pub next: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HistoryEntry {
    pub revision: u64,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Null if the gateway acted by itself.
    pub actor: Option<Actor>,
    /// The event's type.
    pub event: &'static str,
    /// The ids and names that the event concerns, by kind: `server`, `member`, `project` and `token`.
    #[schema(value_type = Object)]
    pub about: Fields,
    pub changes: Vec<FieldChange>,
}

/// Null stands for absent, and `{"erased": true}` for a value that the vault no longer holds.
#[derive(Debug, Serialize, ToSchema)]
pub struct FieldChange {
    pub field: String,
    pub from: Value,
    pub to: Value,
}

pub(super) type Fields = BTreeMap<String, Value>;

pub struct Historian {
    log: Log,
    mentions: Mentions,
}

impl Historian {
    pub fn new(log: Log) -> Self {
        Self { log, mentions: Mentions::default() }
    }

    /// The last `limit` entries before a revision. A name's history includes all that have borne it.
    pub async fn history(
        &self,
        subject: &Subject,
        before: Revision,
        limit: usize,
    ) -> Result<History, LogError> {
        let Self { log, mentions } = self;
        let present = log.control().view();
        let mentioned = match subject.name() {
            Some(name) => Some(mentions.of(log, &name).await?),
            None => None,
        };
        // Ever longer stretches are replayed, backwards, so that a page of recent changes costs no whole replay.
        let (mut end, mut length) = (before.min(present.revision + 1), limit as u64 + 1);
        let mut version_at_end = (end > present.revision).then(|| subject.version(&present));
        let mut entries: Vec<HistoryEntry> = Vec::new();
        while end > 1 && entries.len() <= limit {
            if let Some((mentioned, version)) = mentioned.as_ref().zip(version_at_end) {
                let Some(&last) = mentioned.iter().rfind(|revision| **revision < end) else { break };
                // After its last mention, only the removal of something else can have changed it.
                let is_early = |view: &ControlView| {
                    view.revision < last || (view.revision < end && subject.version(view) != version)
                };
                end = log.control().first_milestone_after(is_early).map_or(end, |quiet| end.min(quiet + 1));
            }
            let past = log.control().past(|view| view.revision + length < end);
            let start = past.view().revision + 1;
            version_at_end = Some(subject.version(past.view()));
            entries
                .extend(stretch(past, subject, mentioned.as_deref(), end, limit + 1 - entries.len()).await?);
            (end, length) = (start, length * 4);
        }
        let more = entries.len() > limit;
        entries.truncate(limit);
        let changes = entries.iter_mut().flat_map(|entry| &mut entry.changes);
        for change in changes.filter(|change| READABLE.contains(&&*change.field)) {
            for value in [&mut change.from, &mut change.to] {
                if let Some(id) = value.as_str().and_then(|id| id.parse().ok()) {
                    *value = log.vault().get(id).await?.unwrap_or_else(|| json!({"erased": true}));
                }
            }
        }
        Ok(History { next: entries.last().filter(|_| more).map(|entry| entry.revision), items: entries })
    }
}

/// The last `most` entries from where `past` stands to before the revision `end`, newest first.
async fn stretch(
    mut past: Past,
    subject: &Subject,
    mentioned: Option<&[Revision]>,
    end: Revision,
    most: usize,
) -> Result<VecDeque<HistoryEntry>, LogError> {
    let mut entries = VecDeque::new();
    let (mut version, mut fields) = (subject.version(past.view()), subject.settings(past.view()));
    while let Some(Recorded { sequence, event }) = past.next().await?.filter(|next| next.sequence < end) {
        let (view, mut changes) = (past.view(), Vec::new());
        if version != subject.version(view) {
            let after = subject.settings(view);
            changes = differences(&fields, &after);
            (version, fields) = (subject.version(view), after);
        }
        let kind = event.data.kind();
        let is_mentioned = mentioned.is_none_or(|revisions| revisions.binary_search(&sequence).is_ok());
        if !changes.is_empty() || (is_mentioned && !ROUTINE.contains(&kind)) {
            let (time, actor, about) = (event.time, event.actor, about(&event.data, view));
            entries.push_front(HistoryEntry { revision: sequence, time, actor, event: kind, about, changes });
            entries.truncate(most);
        }
    }
    Ok(entries)
}

impl Subject {
    /// The kind and the id or name by which events mention it.
    fn name(&self) -> Option<(&'static str, String)> {
        match self {
            Self::Server(name) => Some(("server", name.to_string())),
            Self::Member(id) => Some(("member", id.to_string())),
            Self::Project(name) => Some(("project", name.to_string())),
            Self::Everything => None,
        }
    }

    fn settings(&self, view: &ControlView) -> Fields {
        let mut fields = self.fields(view).unwrap_or_default();
        fields.extend(self.rules(view).flat_map(fields_of_rule));
        fields
    }

    fn version(&self, view: &ControlView) -> Vec<Revision> {
        let own = match self {
            Self::Server(name) => view.servers.get(name).map(|server| server.revision),
            Self::Member(id) => view.members.get(id).map(|member| member.revision),
            Self::Project(name) => view.projects.get(name).map(|project| project.revision),
            Self::Everything => None,
        };
        own.into_iter().chain(self.rules(view).map(|rule| rule.revision)).collect()
    }

    /// The rules on calls that name it.
    fn rules<'a>(&self, view: &'a ControlView) -> impl Iterator<Item = &'a Rule> {
        view.rules.values().map(|rule| &**rule).filter(move |rule| match self {
            Self::Server(name) => rule.set.server.as_ref() == Some(name),
            Self::Member(id) => rule.set.member == Some(*id),
            Self::Project(_) | Self::Everything => false,
        })
    }

    fn fields(&self, view: &ControlView) -> Option<Fields> {
        Some(match self {
            Self::Server(name) => {
                let server = view.servers.get(name)?;
                let tools = server.tools.iter().flat_map(|(name, tool)| {
                    [("status", json!(tool.standing)), ("definition", json!(tool.definition.digest))]
                        .map(|(field, value)| (format!("tools.{name}.{field}"), value))
                });
                fields_of(&server.config).chain(tools).collect()
            }
            Self::Member(id) => {
                let member = view.members.get(id)?;
                fields_of(&member.config).chain([("projects".into(), json!(member.projects))]).collect()
            }
            Self::Project(name) => {
                view.projects.get(name)?;
                let members = view.members.values().filter(|member| member.projects.contains(name));
                [("members".into(), members.map(|member| json!(member.id)).collect())].into()
            }
            Self::Everything => return None,
        })
    }
}

fn fields_of_rule(Rule { set, .. }: &Rule) -> impl Iterator<Item = (String, Value)> {
    let reach = fields_of(set).filter(|(field, _)| field != "rule" && field != "demand");
    reach.chain(fields_of(&set.demand)).map(|(field, value)| (format!("rules.{}.{field}", set.rule), value))
}

fn fields_of(config: &impl Serialize) -> impl Iterator<Item = (String, Value)> {
    serde_json::from_value::<Fields>(json!(config)).unwrap_or_default().into_iter()
}

fn differences(before: &Fields, after: &Fields) -> Vec<FieldChange> {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let changed = names.into_iter().filter(|&name| before.get(name) != after.get(name));
    changed
        .map(|name| FieldChange {
            field: name.clone(),
            from: json!(before.get(name)),
            to: json!(after.get(name)),
        })
        .collect()
}
