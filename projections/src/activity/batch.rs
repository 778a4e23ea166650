//! Folds a batch of events into at most one new row and one late ending for each call.

use std::collections::{HashMap, hash_map::Entry};

use toolgate_events::{
    ActivityEvent, CorrelationId, ModelName, NodeId, ProjectName, ProviderName, Recorded, RequestId,
    Revision, ServerName, ToolName,
    activity::{CallFinished, Cause, Denial},
    models::{ModelFinished, ModelUsage},
};

use self::State::{Denied, Finished, Running};
use super::{Kind, Status};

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
        let mut rows: Vec<Row> = Vec::with_capacity(events.len());
        let mut positions = HashMap::<RequestId, usize>::with_capacity(events.len());
        let mut endings = HashMap::new();
        for recorded in events {
            if recorded.sequence <= applied {
                continue;
            }
            applied = recorded.sequence;
            // The fields that every opening event has.
            macro_rules! opened {
                ($call:ident, $kind:expr, $state:expr) => {
                    Row {
                        opening: recorded,
                        request_id: $call.request_id,
                        kind: $kind,
                        revision: $call.revision,
                        project: $call.project.as_ref(),
                        session: $call.session.as_ref(),
                        state: $state,
                        server: None,
                        tool: None,
                        provider: None,
                        model: None,
                    }
                };
            }
            let row = match &recorded.event.data {
                ActivityEvent::CallStarted(call) => Row {
                    server: Some(&call.server),
                    tool: Some(&call.tool),
                    ..opened!(call, Kind::Tool, Running)
                },
                ActivityEvent::CallDenied(call) => Row {
                    server: call.server.as_ref(),
                    tool: call.tool.as_ref(),
                    ..opened!(call, Kind::Tool, Denied(call.reason))
                },
                ActivityEvent::ReadStarted(read) => {
                    Row { server: Some(&read.server), ..opened!(read, read.kind.into(), Running) }
                }
                ActivityEvent::ReadDenied(read) => Row {
                    server: read.server.as_ref(),
                    ..opened!(read, read.kind.into(), Denied(read.reason))
                },
                ActivityEvent::ModelStarted(asked) => Row {
                    provider: Some(&asked.provider),
                    model: Some(&asked.model),
                    ..opened!(asked, Kind::Model, Running)
                },
                ActivityEvent::ModelDenied(asked) => Row {
                    provider: asked.provider.as_ref(),
                    model: asked.model.as_ref(),
                    ..opened!(asked, Kind::Model, Denied(asked.reason))
                },
                ActivityEvent::ApprovalDecided(_) => continue,
                ActivityEvent::CallFinished(call)
                | ActivityEvent::ModelFinished(ModelFinished { ending: call, .. }) => {
                    let usage = match &recorded.event.data {
                        ActivityEvent::ModelFinished(model) => model.usage.as_ref(),
                        _ => None,
                    };
                    let ending = Ending { call, usage };
                    match positions.get(&call.request_id).map(|&position| &mut rows[position].state) {
                        Some(state @ Running) => *state = Finished(ending),
                        Some(Finished(earlier)) => settle(earlier, ending),
                        Some(Denied(_)) | None => {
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
}

impl State<'_> {
    pub fn status(self) -> Status {
        match self {
            Running => Status::Running,
            Denied(_) => Status::Denied,
            Finished(ending) => ending.call.outcome.into(),
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        match self {
            Running => None,
            Denied(reason) => Some(reason.into()),
            Finished(ending) => ending.call.cause.map(Into::into),
        }
    }

    /// The duration in milliseconds, input tokens, output tokens and cost.
    pub fn counts(self) -> [Option<u64>; 4] {
        let Finished(Ending { call, usage }) = self else { return [None; 4] };
        let (input, output) = usage.map(|usage| (usage.input_tokens, usage.output_tokens)).unzip();
        [call.duration_ms, input, output, usage.and_then(|usage| usage.cost).map(|cost| cost.0)]
    }
}
