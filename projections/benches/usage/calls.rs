//! Calls by 5,000 members in 50 projects to 3,000 tools, all equally likely, which is the hardest mix.
//! One in 20 is a model request, one in 10 is a step of a session, and one in 25 fails or is denied.

use std::{collections::VecDeque, str::FromStr};

use chrono::TimeDelta;
use toolgate_events::{
    ActivityEvent, Actor, Digest, Event, MemberId, Money, Recorded, RequestId, Timestamp, TokenId,
    activity::{CallDenied, CallFinished, CallStarted, Cause, Denial, Outcome},
    models::{ModelFinished, ModelStarted, ModelUsage},
    now,
};

/// What the gateway reads at once under load.
const BATCH: usize = 4096;
const IN_FLIGHT: usize = 256;
const STEPS_IN_SESSION: u64 = 20;

pub struct Calls {
    pub started: u64,
    pub sequence: u64,
    pub members: Vec<MemberId>,
    pub end: Timestamp,
    count: u64,
    endings: VecDeque<ActivityEvent>,
    random: fastrand::Rng,
    token: TokenId,
    definition: Digest,
}

impl Calls {
    pub fn new(count: u64) -> Self {
        Self {
            started: 0,
            sequence: 0,
            members: Vec::from_iter((0..5000).map(|_| MemberId::generate())),
            end: now(),
            count,
            endings: VecDeque::new(),
            random: fastrand::Rng::with_seed(1),
            token: TokenId::generate(),
            definition: Digest::of("tool"),
        }
    }

    pub fn next_batch(&mut self) -> Vec<Recorded<ActivityEvent>> {
        let mut events = Vec::with_capacity(BATCH);
        while events.len() < BATCH && self.started < self.count {
            let ago =
                TimeDelta::days(90).num_milliseconds() as u64 * (self.count - self.started) / self.count;
            let ending = if self.endings.len() < IN_FLIGHT { None } else { self.endings.pop_front() };
            let event = ending.map_or_else(|| self.open(), |ending| Event::new(None, ending));
            let time = self.end - TimeDelta::milliseconds(ago.cast_signed());
            self.sequence += 1;
            events.push(Recorded { sequence: self.sequence, event: Event { time, ..event } });
        }
        events
    }

    fn open(&mut self) -> Event<ActivityEvent> {
        self.started += 1;
        let (random, request_id) = (&mut self.random, RequestId::generate());
        let session = self.started.is_multiple_of(10).then_some(self.started / 10 / STEPS_IN_SESSION);
        let member = session.map_or(random.usize(..), |session| session as usize) % self.members.len();
        let actor = Some(Actor { member: self.members[member], token: self.token });
        let session = session.map(|session| named("run-", session));
        let (project, revision) = (Some(named("p", member as u64 % 50)), 1 + self.started / 1000);
        let (server, tool) = (named("s", random.u64(..100)), named("t", random.u64(..30)));
        let (rule, approval) = (None, None);
        let (outcome, cause) = match random.u8(..50) {
            0 => {
                let (reason, server, tool) = (Denial::NotSelected, Some(server), Some(tool));
                let denied = CallDenied {
                    request_id,
                    reason,
                    revision,
                    server,
                    tool,
                    project,
                    session,
                    rule,
                    approval,
                };
                return Event::new(actor, denied);
            }
            1 => (Outcome::Error, Some(Cause::ToolError)),
            _ => (Outcome::Ok, None),
        };
        let ending = CallFinished { request_id, outcome, cause, duration_ms: Some(random.u64(..2000)) };
        if random.u8(..20) == 0 {
            let (input_tokens, output_tokens) = (random.u64(..100_000), random.u64(..4000));
            let usage =
                Some(ModelUsage { input_tokens, output_tokens, cost: Some(Money(input_tokens * 3000)) });
            self.endings.push_back(ModelFinished { ending, usage, charged: None }.into());
            let (provider, model) = (named("provider", 1), named("m", random.u64(..10)));
            let asked = ModelStarted {
                request_id,
                node: None,
                provider,
                model,
                revision,
                project,
                session,
                reserved: None,
            };
            return Event::new(actor, asked);
        }
        self.endings.push_back(ending.into());
        let (definition, continues, rules) = (self.definition, None, Vec::new());
        let call = CallStarted {
            node: None,
            request_id,
            server,
            tool,
            definition,
            revision,
            project,
            session,
            continues,
            rules,
            approval,
        };
        Event::new(actor, call)
    }
}

pub fn named<T: FromStr<Err: std::fmt::Debug>>(prefix: &str, number: u64) -> T {
    format!("{prefix}{number}").parse().expect("a valid name")
}
