//! How listings and allow-lists move a tool's pin, its standing and the revision that it holds since.

use serde_json::json;
use toolgate_events::{Digest, Revision, SecretId, activity::Denial};

use super::Organization;
use crate::control::FoldError;

impl Organization {
    fn since(&self) -> Revision {
        self.permit("chat.send").unwrap().since()
    }

    #[track_caller]
    fn assert_allowed_just_now(&self) {
        assert_eq!(self.since(), self.view.revision);
    }
}

#[test]
fn a_changed_definition_is_held_until_that_very_one_is_accepted() {
    let mut organization = Organization::new();
    let second = organization.list(&[("send", "second")]);
    assert_eq!(organization.denial(), Some(Denial::DefinitionHeld));
    let third = organization.list(&[("send", "third")]);
    organization.record("definitions.accepted", json!({"server": "chat", "definitions": second}));
    assert_eq!(organization.denial(), Some(Denial::DefinitionHeld));
    organization.record("definitions.accepted", json!({"server": "chat", "definitions": third}));
    organization.assert_allowed_just_now();
}

#[test]
fn a_pin_outlasts_an_empty_listing_and_a_new_connection() {
    let mut organization = Organization::new();
    let old = organization.view.servers["chat"].config.connection;
    organization.list(&[]);
    organization.list(&[("send", "second")]);
    assert_eq!(organization.denial(), Some(Denial::DefinitionHeld));

    assert_eq!(organization.configure(json!({"connection": SecretId::generate()})), [old]);
    assert_eq!(organization.denial(), Some(Denial::UnknownAction));
    organization.list(&[("send", "second")]);
    assert_eq!(organization.denial(), Some(Denial::DefinitionHeld));
    organization.list(&[("send", "first")]);
    organization.assert_allowed_just_now();
}

#[test]
fn allowing_a_name_again_pins_what_is_listed_then() {
    let mut organization = Organization::new();
    organization.list(&[("send", "second")]);
    organization.configure(json!({"allow": []}));
    assert_eq!(organization.denial(), Some(Denial::ActionNotAllowed));
    organization.configure(json!({"allow": ["send"]}));
    organization.assert_allowed_just_now();
    organization.list(&[("send", "first")]);
    assert_eq!(organization.denial(), Some(Denial::DefinitionHeld));
}

#[test]
fn only_a_change_to_the_tool_itself_ends_its_selections() {
    let mut organization = Organization::new();
    let since = organization.since();
    organization.list(&[("send", "first"), ("read", "first")]);
    organization.configure(json!({"allow": "all", "description": SecretId::generate()}));
    assert_eq!(organization.since(), since);

    organization.list(&[("send", "second")]);
    organization.assert_allowed_just_now();
}

#[test]
fn an_event_that_does_not_fit_the_history_is_an_error() {
    for (kind, data) in [
        ("server.removed", json!({"server": "wiki"})),
        ("project.deleted", json!({"project": "legal"})),
        ("catalog.listed", json!({"server": "chat", "definitions": [Digest::of("never stored")]})),
    ] {
        assert!(matches!(Organization::new().try_record(kind, data), Err(FoldError::Missing(_))), "{kind}");
    }
}
