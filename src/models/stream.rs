//! Passes a provider's event stream on, each event as soon as it is whole, and reads it to its end for the usage.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::{sync::mpsc, time::timeout};
use toolgate_events::activity::{Cause, Outcome};

use super::{
    error::Failure,
    meter::{Glance, Meter},
};
use crate::upstream::Posted;

/// How long the end of a reply's body may lag its last event, for the connection to be used again.
const LINGER: Duration = Duration::from_secs(1);

pub struct Relay {
    /// `None` once the client has hung up or stopped reading.
    client: Option<mpsc::Sender<Bytes>>,
    meter: Meter,
    hides_usage: bool,
    said_error: bool,
    said_finished: bool,
}

impl Relay {
    pub fn new(client: mpsc::Sender<Bytes>, meter: Meter, hides_usage: bool) -> Self {
        Self { client: Some(client), meter, hides_usage, said_error: false, said_finished: false }
    }

    /// The ending is recorded before the last event leaves, so that the client's next request finds it.
    pub async fn run(mut self, mut reply: Posted) {
        let ended = self.pass(&mut reply).await;
        let Self { client, mut meter, said_error, said_finished, .. } = self;
        let patience = meter.gateway.settings.limits.call_timeout;
        let last = match ended {
            Ok(last) if said_error => {
                meter.finish(Outcome::Error, Some(Cause::ProviderError));
                last
            }
            Ok(last) => {
                meter.finish(Outcome::Ok, None);
                last
            }
            Err(failure) => {
                // A running count that was cut short is not the request's usage.
                meter.reported = meter.reported.filter(|_| said_finished);
                format!("data: {}\n\n", meter.fail(failure).body()).into()
            }
        };
        if let Some(client) = client {
            drop(client.send_timeout(last, patience).await);
        }
        drop(timeout(LINGER, reply.chunk()).await);
    }

    /// Returns the closing event, unsent.
    async fn pass(&mut self, reply: &mut Posted) -> Result<Bytes, Failure> {
        let mut events = Splitter::default();
        while let Some(chunk) = reply.chunk().await? {
            events.buffer.extend_from_slice(&chunk);
            while let Some(event) = events.next_event() {
                let data = data_of(&event);
                if data.trim_ascii() == b"[DONE]" {
                    return Ok(event);
                }
                if self.read(&data) {
                    self.send(event).await;
                }
            }
        }
        let rest = events.buffer.freeze();
        let data = data_of(&rest);
        let shown = self.read(&data);
        if self.said_finished || self.said_error || data.trim_ascii() == b"[DONE]" {
            return Ok(if shown { rest } else { Bytes::new() });
        }
        Err(Failure::new(
            Outcome::Unknown,
            Cause::ConnectionLost,
            "its stream ended before the completion did",
        ))
    }

    /// Says whether the client is to see the event.
    fn read(&mut self, data: &[u8]) -> bool {
        let glance: Glance = serde_json::from_slice(data).unwrap_or_default();
        self.meter.note(&glance);
        self.said_error |= glance.error.is_some();
        self.said_finished |= glance.choices.iter().flatten().any(|choice| choice.finish_reason.is_some());
        !(self.hides_usage && glance.is_only_usage())
    }

    async fn send(&mut self, event: Bytes) {
        if let Some(client) = &self.client
            && client.send_timeout(event, self.meter.gateway.settings.limits.call_timeout).await.is_err()
        {
            self.client = None;
        }
    }
}

/// Cuts a stream at its blank lines. An SSE parser would lose the bytes, and the comments that keep it alive.
#[derive(Default)]
struct Splitter {
    buffer: BytesMut,
    searched: usize,
}

impl Splitter {
    fn next_event(&mut self) -> Option<Bytes> {
        let is_end = |end: &usize| {
            let head = &self.buffer[..*end];
            head.ends_with(b"\n\n") || head.ends_with(b"\n\r\n") || head.ends_with(b"\r\r")
        };
        let end = (self.searched..=self.buffer.len()).find(is_end);
        self.searched = if end.is_some() { 0 } else { self.buffer.len() };
        Some(self.buffer.split_to(end?).freeze())
    }
}

fn data_of(event: &[u8]) -> Vec<u8> {
    let lines = event.split(|byte| matches!(byte, b'\n' | b'\r'));
    lines.filter_map(|line| line.strip_prefix(b"data:")).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_keep_their_bytes_wherever_the_chunks_are_cut() {
        let events =
            [": alive\n\n", "data: {\"a\":\r\ndata: \"é\"}\r\n\r\n", "data: 1\r\r", "data:[DONE]\n\n"];
        for size in 1..40 {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            for chunk in events.concat().as_bytes().chunks(size) {
                splitter.buffer.extend_from_slice(chunk);
                found.extend(std::iter::from_fn(|| splitter.next_event()));
            }
            assert_eq!(found, events);
        }
        assert_eq!(data_of(events[1].as_bytes()), r#" {"a": "é"}"#.as_bytes());
    }

    #[test]
    fn a_fuzzed_stream_is_cut_at_each_blank_line_and_loses_no_byte() {
        let mut fuzz = crate::fuzz::Fuzz::new(1000);
        while fuzz.goes_on() {
            let (mut stream, mut payloads) = (String::new(), Vec::new());
            for _ in 0..3 {
                let (end, json) = (fuzz.pick(&["\n", "\r\n", "\r"]), fuzz.json(2).replace(['\r', '\n'], ""));
                stream += &format!(": a{end}data:{json}{end}{end}");
                payloads.push(json.into_bytes());
            }
            let input = fuzz.bytes(&[&stream]);
            let (mut splitter, mut events) = (Splitter::default(), Vec::new());
            for chunk in input.chunks(fuzz.random.usize(1..50)) {
                splitter.buffer.extend_from_slice(chunk);
                events.extend(std::iter::from_fn(|| splitter.next_event()));
            }
            assert_eq!([events.concat(), splitter.buffer.to_vec()].concat(), input);
            let data = Vec::from_iter(events.iter().map(|event| data_of(event)));
            assert!(fuzz.accepted(data == payloads) || input != stream.as_bytes());
        }
    }
}
