//! Tests of the in-memory views, and the small organization that they share.

mod access;
mod pins;
mod sessions;

use serde_json::{Value, json, value::to_raw_value};
use toolgate_events::{
    Actor, ControlEvent, Digest, Event, MemberId, Payload, Recorded, SecretId, TokenId, activity::Denial, now,
};

use crate::{ControlView, Permit, authorize, control::FoldError};

/// One member with a token, the projects `ops` and `sales`, and a server `chat` that allows its tool `send`.
struct Organization {
    view: ControlView,
    actor: Actor,
}

/// `changes` laid over the fields of `base`.
fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

impl Organization {
    fn new() -> Self {
        let (member, token) = (MemberId::generate(), TokenId::generate());
        let mut new = Self { view: ControlView::default(), actor: Actor { member, token } };
        let config = json!({"profile": SecretId::generate(), "role": "member", "permissions": ["mcp:use"], "disabled": false});
        new.record("member.added", json!({"member": member, "config": config}));
        new.record("project.created", json!({"project": "ops"}));
        new.record("project.created", json!({"project": "sales"}));
        new.use_new_token(json!({}));
        new.add_server();
        new
    }

    fn add_server(&mut self) {
        let config = json!({
            "origin": "https://example.com", "auth": "none", "connection": SecretId::generate(),
            "projects": "all", "allow": ["send"],
        });
        self.record("server.added", json!({"server": "chat", "config": config}));
        self.list(&[("send", "first")]);
    }

    fn try_record(&mut self, kind: &str, data: Value) -> Result<Vec<SecretId>, FoldError> {
        let event = Event::new(None, ControlEvent::decode(kind, &to_raw_value(&data).unwrap()).unwrap());
        self.view.apply(&Recorded { sequence: self.view.revision + 1, event })
    }

    fn record(&mut self, kind: &str, data: Value) -> Vec<SecretId> {
        self.try_record(kind, data).unwrap()
    }

    fn use_new_token(&mut self, changes: Value) {
        self.actor.token = TokenId::generate();
        let Actor { member, token } = self.actor;
        let hash = Digest::of(token.to_string());
        let issued = json!({"token": token, "kind": "mcp", "hash": hash, "member": member, "label": SecretId::generate()});
        self.record("token.issued", with(issued, changes));
    }

    fn configure(&mut self, changes: Value) -> Vec<SecretId> {
        let config = with(json!(self.view.servers["chat"].config), changes);
        self.record("server.updated", json!({"server": "chat", "config": config}))
    }

    /// Lists tools by name and description, and returns their digests.
    fn list(&mut self, tools: &[(&str, &str)]) -> Vec<Digest> {
        let tools: Vec<_> =
            tools.iter().map(|(name, text)| json!({"name": name, "description": text})).collect();
        let digests: Vec<_> = tools.iter().map(|tool| Digest::of(tool.to_string())).collect();
        self.record("definitions.stored", json!({"definitions": tools}));
        self.record("catalog.listed", json!({"server": "chat", "definitions": digests}));
        digests
    }

    fn permit(&self, action: &str) -> Result<Permit<'_>, Denial> {
        authorize(&self.view, self.actor.token, action, now())
    }

    fn denial(&self) -> Option<Denial> {
        self.permit("chat.send").err()
    }
}
