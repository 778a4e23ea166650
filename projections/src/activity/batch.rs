//! Folds a batch of events into at most one new row and one late ending for each call.

use std::collections::{BTreeMap, btree_map::Entry};

use toolgate_events::{
    ActivityEvent, CorrelationId, ModelName, Money, NodeId, ProjectName, ProviderName, Recorded, RequestId,
    Revision, ServerName, ToolName,
    activity::{CallFinished, Cause, Denial},
    models::{ModelFinished, ModelUsage},
};

use super::{ActivityItem, Kind, Status};

#[derive(Default)]
pub struct Batch<'a> {
    /// Endings of rows from earlier batches. They are written first, as they came before any row here.
    pub endings: Vec<Ending<'a>>,
    /// In stream order. A row may repeat one that is stored, and then only its ending counts.
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub opening: &'a Recorded<ActivityEvent>,
    pub request_id: RequestId,
    pub kind: Kind,
    pub revision: Revision,
    pub server: Option<&'a ServerName>,
    pub tool: Option<&'a ToolName>,
    pub project: Option<&'a ProjectName>,
    pub session: Option<&'a CorrelationId>,
    pub provider: Option<&'a ProviderName>,
    pub model: Option<&'a ModelName>,
    pub state: State<'a>,
}

#[derive(Clone, Copy)]
pub enum State<'a> {
    Running,
    Denied(Denial),
    Finished(Ending<'a>),
}

#[derive(Clone, Copy)]
pub struct Ending<'a> {
    pub call: &'a CallFinished,
    pub usage: Option<&'a ModelUsage>,
}

impl<'a> Batch<'a> {
    /// Leaves out redelivered events: those up to `applied`, or up to an earlier one in the batch.
    pub fn fold(events: &'a [Recorded<ActivityEvent>], mut applied: u64) -> Self {
        let mut rows: Vec<Row> = Vec::new();
        let mut positions = BTreeMap::<RequestId, usize>::new();
        let mut endings = BTreeMap::new();
        for recorded in events {
            if recorded.sequence <= applied {
                continue;
            }
            applied = recorded.sequence;
            let row = match &recorded.event.data {
                ActivityEvent::CallStarted(call) => Row {
                    opening: recorded,
                    request_id: call.request_id,
                    kind: Kind::Tool,
                    revision: call.revision,
                    server: Some(&call.server),
                    tool: Some(&call.tool),
                    project: call.project.as_ref(),
                    session: call.session.as_ref(),
                    provider: None,
                    model: None,
                    state: State::Running,
                },
                ActivityEvent::CallDenied(call) => Row {
                    opening: recorded,
                    request_id: call.request_id,
                    kind: Kind::Tool,
                    revision: call.revision,
                    server: call.server.as_ref(),
                    tool: call.tool.as_ref(),
                    project: call.project.as_ref(),
                    session: call.session.as_ref(),
                    provider: None,
                    model: None,
                    state: State::Denied(call.reason),
                },
                ActivityEvent::ReadStarted(read) => Row {
                    opening: recorded,
                    request_id: read.request_id,
                    kind: read.kind.into(),
                    revision: read.revision,
                    server: Some(&read.server),
                    tool: None,
                    project: read.project.as_ref(),
                    session: read.session.as_ref(),
                    provider: None,
                    model: None,
                    state: State::Running,
                },
                ActivityEvent::ReadDenied(read) => Row {
                    opening: recorded,
                    request_id: read.request_id,
                    kind: read.kind.into(),
                    revision: read.revision,
                    server: read.server.as_ref(),
                    tool: None,
                    project: read.project.as_ref(),
                    session: read.session.as_ref(),
                    provider: None,
                    model: None,
                    state: State::Denied(read.reason),
                },
                ActivityEvent::ApprovalDecided(_) => continue,
                ActivityEvent::ModelStarted(asked) => Row {
                    opening: recorded,
                    request_id: asked.request_id,
                    kind: Kind::Model,
                    revision: asked.revision,
                    server: None,
                    tool: None,
                    project: asked.project.as_ref(),
                    session: asked.session.as_ref(),
                    provider: Some(&asked.provider),
                    model: Some(&asked.model),
                    state: State::Running,
                },
                ActivityEvent::ModelDenied(asked) => Row {
                    opening: recorded,
                    request_id: asked.request_id,
                    kind: Kind::Model,
                    revision: asked.revision,
                    server: None,
                    tool: None,
                    project: asked.project.as_ref(),
                    session: asked.session.as_ref(),
                    provider: asked.provider.as_ref(),
                    model: asked.model.as_ref(),
                    state: State::Denied(asked.reason),
                },
                ActivityEvent::CallFinished(call)
                | ActivityEvent::ModelFinished(ModelFinished { ending: call, .. }) => {
                    let usage = match &recorded.event.data {
                        ActivityEvent::ModelFinished(model) => model.usage.as_ref(),
                        _ => None,
                    };
                    let ending = Ending { call, usage };
                    match positions.get(&call.request_id).map(|&position| &mut rows[position].state) {
                        Some(state @ State::Running) => *state = State::Finished(ending),
                        Some(State::Finished(earlier)) => settle(earlier, ending),
                        Some(State::Denied(_)) | None => {
                            settle(endings.entry(call.request_id).or_insert(ending), ending);
                        }
                    }
                    continue;
                }
            };
            if let Entry::Vacant(position) = positions.entry(row.request_id) {
                position.insert(rows.len());
                rows.push(row);
            }
        }
        Self { endings: endings.into_values().collect(), rows }
    }
}

/// The first ending stands, unless it only says that the call was abandoned and a real one follows.
fn settle<'a>(earlier: &mut Ending<'a>, later: Ending<'a>) {
    if earlier.call.cause == Some(Cause::Abandoned) && later.call.cause != Some(Cause::Abandoned) {
        *earlier = later;
    }
}

impl Row<'_> {
    pub fn node(&self) -> Option<NodeId> {
        match &self.opening.event.data {
            ActivityEvent::CallStarted(call) => call.node,
            ActivityEvent::ReadStarted(read) => read.node,
            ActivityEvent::ModelStarted(asked) => asked.node,
            _ => None,
        }
    }

    pub fn item(&self) -> ActivityItem {
        let event = &self.opening.event;
        let (status, reason, duration_ms) = self.state.columns();
        let (input_tokens, output_tokens, cost) = self.state.usage();
        ActivityItem {
            request_id: self.request_id,
            kind: self.kind,
            server: self.server.cloned(),
            action: self.server.zip(self.tool).map(|(server, tool)| [&**server, &**tool].join(".")),
            status,
            reason: reason.map(Into::into),
            time: event.time,
            duration_ms,
            member: event.actor.map(|actor| actor.member),
            project: self.project.cloned(),
            session: self.session.cloned(),
            revision: self.revision,
            provider: self.provider.cloned(),
            model: self.model.cloned(),
            input_tokens,
            output_tokens,
            cost,
        }
    }
}

impl State<'_> {
    /// Input tokens, output tokens and cost.
    pub fn usage(self) -> (Option<u64>, Option<u64>, Option<Money>) {
        match self {
            Self::Finished(Ending { usage: Some(usage), .. }) => {
                (Some(usage.input_tokens), Some(usage.output_tokens), usage.cost)
            }
            _ => (None, None, None),
        }
    }

    /// The status, the reason and the duration in milliseconds.
    pub fn columns(self) -> (Status, Option<&'static str>, Option<u64>) {
        match self {
            Self::Running => (Status::Running, None, None),
            Self::Denied(reason) => (Status::Denied, Some(reason.into()), None),
            Self::Finished(Ending { call: ending, .. }) => {
                (ending.outcome.into(), ending.cause.map(Into::into), ending.duration_ms)
            }
        }
    }
}
