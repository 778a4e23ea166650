//! A chat with a model that has the three helpers. It pauses at each action.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use toolgate_events::{Actor, RequestId};

use super::{
    gate::Proposal,
    helpers,
    outcome::Outcome,
    thread::{Entry, Thread},
};
use crate::{
    agent::{Tool, ToolResult, Toolbox, Transcript, Turn, WantedCall},
    browser::Session,
    calls::Refusal,
    http::Problem,
    mcp::{
        Conversation,
        protocol::{ToolCall, as_object},
        transport::Era,
    },
    models::{Answer, ChatRequest, Completion},
};

/// Rounds with tools, between one thing that the member does and the next. One without tools follows.
const MOST_ROUNDS: usize = 8;

pub struct Chat {
    /// One of the member's model keys.
    key: Actor,
    pub model: String,
    transcript: Transcript,
    /// What the model has asked for and has no answer to. The first is the one in hand.
    calls: VecDeque<WantedCall>,
}

impl Chat {
    pub fn new(key: Actor, model: String) -> Self {
        Self { key, model, transcript: Transcript::default(), calls: VecDeque::new() }
    }
}

impl Thread {
    pub async fn say(&mut self, session: &Session, message: String) {
        let Some(chat) = &mut self.chat else { return };
        for call in chat.calls.drain(..) {
            chat.transcript.answer(&call.id, &ToolResult::error("This was not run."));
        }
        chat.transcript.0.extend(Transcript::from(&message).0);
        self.entries.push(Entry::Member(message));
        self.go_on(session).await;
    }

    /// Until the model has its answer or an action waits. A failure becomes part of the chat.
    pub async fn go_on(&mut self, session: &Session) {
        if let Err(problem) = self.converse(session).await {
            self.entries.push(Entry::Fault(problem.detail));
        }
    }

    /// In a chat, a step also answers the model's call.
    pub fn record(&mut self, entry: Entry) {
        if let (Entry::Step { outcome, .. }, Some(chat)) = (&entry, &mut self.chat)
            && let Some(call) = chat.calls.pop_front()
        {
            chat.transcript.answer(&call.id, &outcome.result);
        }
        self.entries.push(entry);
    }

    async fn converse(&mut self, session: &Session) -> Result<(), Problem> {
        let mut rounds = 0;
        while self.waiting.is_none() && self.chat.is_some() {
            if self.is_full() {
                return Err(failed("this chat is too long to go on; begin a new one"));
            }
            let helpers = helpers(session, self.context, Some(self.session.clone())).await?;
            let Some(chat) = &mut self.chat else { break };
            if let Some(WantedCall { name, arguments, .. }) = chat.calls.front() {
                let (name, arguments) = (name.clone(), arguments.clone());
                self.help(session, &helpers, name, arguments).await?;
                continue;
            }
            let is_last = rounds == MOST_ROUNDS;
            let toolbox = if is_last { Toolbox::default() } else { toolbox(&helpers)? };
            let Turn { content, calls } = chat.round(&helpers, &toolbox).await?;
            let is_done = is_last || calls.is_empty();
            chat.calls = calls.into();
            let said = content.filter(|text| !text.trim().is_empty());
            let silence = || is_done.then(|| Entry::Fault("the model gave no answer".into()));
            self.entries.extend(said.map(Entry::Model).or_else(silence));
            if is_done {
                break;
            }
            rounds += 1;
        }
        Ok(())
    }

    async fn help(
        &mut self,
        session: &Session,
        helpers: &Conversation,
        name: String,
        arguments: Result<Box<RawValue>, String>,
    ) -> Result<(), Problem> {
        let written = arguments.as_ref().map_or_else(Clone::clone, |object| object.get().into());
        let call = ToolCall { name, arguments: arguments.ok() };
        let reply = match &*call.name {
            _ if call.arguments.is_none() => Err(Refusal::invalid_arguments("give one JSON object")),
            "search_tools" => helpers.search(&call).await,
            "connections" => helpers.connections(&call).await,
            "execute_tool" => match proposal(&call) {
                Ok(proposal) => return self.propose(session, proposal).await,
                Err(refusal) => Err(refusal),
            },
            _ => Err(Refusal::invalid_arguments("use search_tools, execute_tool or connections")),
        };
        let outcome = reply.map_or_else(Outcome::not_sent, |result| Outcome::of_result(&result));
        self.record(Entry::Step { name: call.name, arguments: written, is_action: false, outcome });
        Ok(())
    }
}

impl Chat {
    async fn round(&mut self, helpers: &Conversation, toolbox: &Toolbox) -> Result<Turn, Problem> {
        let body = self.transcript.request(&self.model, toolbox).get().to_owned();
        let completion = Completion {
            gateway: helpers.gateway.clone(),
            actor: self.key,
            request_id: RequestId::generate(),
            session: helpers.session.clone(),
            request: ChatRequest::parse(body.into())?,
        };
        let Answer::Whole(status, _, body) = completion.run().await.map_err(|error| error.0)? else {
            return Err(failed("the provider answered with a stream, which was not asked for"));
        };
        self.transcript.receive(&body).map_err(|_| {
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let said = body["error"]["message"].as_str().unwrap_or("it sent no completion");
            failed(format_args!("the provider answered HTTP {}: {said:.1000}", status.as_u16()))
        })
    }
}

fn proposal(call: &ToolCall) -> Result<Proposal, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wanted {
        name: String,
        arguments: Option<Box<RawValue>>,
        idempotency_key: Option<String>,
    }
    let Wanted { name, arguments, idempotency_key } = call.arguments()?;
    let key = idempotency_key.filter(|key| !key.trim().is_empty());
    Ok(Proposal::new(name, &as_object(arguments.as_deref()), key))
}

fn toolbox(helpers: &Conversation) -> Result<Toolbox, Problem> {
    let listing = helpers.list_helpers(Era::Legacy).map_err(failed)?;
    let listing: Value = serde_json::from_str(listing.get()).map_err(failed)?;
    let tools = listing["tools"].as_array().into_iter().flatten().map(|tool| {
        json!({"name": tool["name"], "description": tool["description"], "input_schema": tool["inputSchema"]})
    });
    let tools: Vec<Tool> = serde_json::from_value(tools.collect()).map_err(failed)?;
    Ok(Toolbox::new(&tools))
}

fn failed(why: impl std::fmt::Display) -> Problem {
    Problem::unavailable("chat_failed", why)
}
