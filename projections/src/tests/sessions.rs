//! When a context is open, and when its selections hold.

use std::time::Duration;

use serde_json::json;
use toolgate_events::{
    Actor, ContextId, Event, Revision, SessionEvent, Timestamp, TokenId,
    activity::Denial,
    now,
    sessions::{ActionsSelected, ContextClosed, ContextOpened, ContextRenewed, SelectedAction},
};

use super::Organization;
use crate::SessionView;

/// An organization whose member has one context open for a day.
struct Conversation {
    organization: Organization,
    view: SessionView,
    context: ContextId,
    began: Timestamp,
}

impl Conversation {
    fn new() -> Self {
        let (organization, context) = (Organization::new(), ContextId::generate());
        let new = Self { organization, view: SessionView::default(), context, began: now() };
        new.open(context);
        new
    }

    fn hour(&self, hours: u64) -> Timestamp {
        self.began + Duration::from_hours(hours)
    }

    fn record(&self, data: impl Into<SessionEvent>) {
        self.view.apply(&Event::new(Some(self.organization.actor), data));
    }

    fn open(&self, context: ContextId) {
        self.record(ContextOpened { context, expires_at: self.hour(24) });
    }

    fn renew(&self, until: u64) {
        self.record(ContextRenewed { context: self.context, expires_at: self.hour(until) });
    }

    fn select(&self, revision: Revision) {
        let (server, tool) = self.organization.view.action("chat.send").unwrap();
        let (tool, definition) = (tool.definition.name.clone(), tool.definition.digest);
        let actions = vec![SelectedAction { server: server.name.clone(), tool, definition }];
        self.record(ActionsSelected { context: self.context, revision, actions, expires_at: self.hour(12) });
    }

    fn is_open(&self, hour: u64) -> bool {
        self.view.enter(self.context, self.organization.actor.token, self.hour(hour)).is_some()
    }

    fn denial(&self, hour: u64) -> Option<Denial> {
        let context = self.view.enter(self.context, self.organization.actor.token, self.hour(hour)).unwrap();
        context.selection(self.organization.permit("chat.send").unwrap(), self.hour(hour)).err()
    }
}

#[test]
fn a_context_is_open_to_its_own_token_until_its_latest_expiry() {
    let conversation = Conversation::new();
    assert!(conversation.view.enter(conversation.context, TokenId::generate(), now()).is_none());
    assert!(conversation.is_open(23) && !conversation.is_open(24));
    conversation.renew(40);
    conversation.renew(30);
    conversation.view.sweep(conversation.hour(39));
    assert!(conversation.is_open(39) && !conversation.is_open(40));
    conversation.view.sweep(conversation.hour(40));
    assert!(!conversation.is_open(0));
}

#[test]
fn a_renewal_stands_without_the_opening() {
    let conversation = Conversation { view: SessionView::default(), ..Conversation::new() };
    conversation.renew(40);
    assert!(conversation.is_open(39));
}

#[test]
fn a_closed_context_stays_closed_after_a_late_renewal_or_a_copy_of_its_opening() {
    let conversation = Conversation::new();
    conversation.record(ContextClosed { context: conversation.context });
    conversation.view.sweep(now());
    conversation.renew(40);
    conversation.open(conversation.context);
    assert!(!conversation.is_open(0));
}

#[test]
fn a_selection_ends_with_its_time_or_its_server() {
    let mut conversation = Conversation::new();
    assert_eq!(conversation.denial(0), Some(Denial::NotSelected));
    let first = conversation.organization.view.revision;
    conversation.select(first);
    assert_eq!([conversation.denial(11), conversation.denial(12)], [None, Some(Denial::SelectionExpired)]);

    conversation.organization.record("server.removed", json!({"server": "chat"}));
    conversation.organization.add_server();
    assert_eq!(conversation.denial(0), Some(Denial::SelectionChanged));
    conversation.select(conversation.organization.view.revision);
    conversation.select(first);
    assert_eq!(conversation.denial(0), None);
}

#[test]
fn the_least_recently_used_contexts_are_the_excess() {
    let conversation = Conversation::new();
    let (Actor { token, .. }, idle) = (conversation.organization.actor, ContextId::generate());
    conversation.open(idle);
    assert!(conversation.is_open(1));
    assert_eq!(conversation.view.excess(token, 2), []);
    assert_eq!(conversation.view.excess(token, 1), [idle]);
}
