//! Reads any of the three streams, as JSON.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use toolgate_events::{ActivityEvent, Payload, Recorded, RequestId, SessionEvent, Stream, Timestamp};
use toolgate_projections::activity::ActivityItem;

use crate::log::{Batch, ControlReader, Log, LogError, Reader, Start};

pub enum Source {
    Control(ControlReader),
    Sessions(Reader<SessionEvent>),
    Activity(Reader<ActivityEvent>),
}

pub struct Logged {
    pub sequence: u64,
    pub time: Timestamp,
    pub json: Box<RawValue>,
}

pub struct Page {
    pub events: Vec<Logged>,
    pub position: u64,
    pub caught_up: bool,
}

impl Source {
    /// Control events come from the very first, wherever `start` is.
    pub fn open(log: &Log, stream: Stream, start: Start) -> Self {
        match stream {
            Stream::Control => Self::Control(log.read_control()),
            Stream::Sessions => Self::Sessions(log.read(start)),
            Stream::Activity => Self::Activity(log.read(start)),
        }
    }

    /// Can be cancelled.
    pub async fn next(&mut self) -> Result<Page, LogError> {
        match self {
            Self::Control(reader) => reader.next().await.map(page),
            Self::Sessions(reader) => reader.next().await.map(page),
            Self::Activity(reader) => reader.next().await.map(page),
        }
    }
}

impl Logged {
    /// A refusal of access, with no more of its names and its reason than `call` shows.
    pub fn told_as(self, call: &ActivityItem) -> Self {
        let mut event: Value = serde_json::from_str(self.json.get()).unwrap_or_default();
        if let Some(data) = event["data"].as_object_mut() {
            data.retain(|field, _| match field.as_str() {
                "server" => call.server.is_some(),
                field => !["tool", "provider", "model"].contains(&field),
            });
            data.insert("reason".into(), call.reason.clone().into());
        }
        Self { json: crate::json::raw(&event), ..self }
    }

    /// The call that the event is about, whatever its type.
    pub fn call(&self) -> Option<RequestId> {
        #[derive(Deserialize)]
        struct Envelope {
            data: Data,
        }
        #[derive(Deserialize)]
        struct Data {
            request_id: RequestId,
        }
        serde_json::from_str::<Envelope>(self.json.get()).ok().map(|event| event.data.request_id)
    }
}

fn page<P: Payload>(Batch { events, position, caught_up }: Batch<P>) -> Page {
    let logged = |Recorded::<P> { sequence, event }| Logged {
        sequence,
        time: event.time,
        json: serde_json::from_slice(&event.encode()).expect("an event is JSON"),
    };
    Page { events: events.into_iter().map(logged).collect(), position, caught_up }
}
