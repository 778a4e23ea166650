//! Each reason for a refusal, and the project that a call is recorded under.

use std::time::Duration;

use serde_json::json;
use toolgate_events::{activity::Denial, now};

use super::{Organization, with};
use crate::authorize;

impl Organization {
    fn membership(&mut self, kind: &str, project: &str) {
        self.record(kind, json!({"project": project, "member": self.actor.member}));
    }

    fn project(&self) -> Option<&str> {
        self.permit("chat.send").unwrap().project().map(|project| &**project)
    }
}

#[test]
fn a_token_must_be_of_the_right_kind_unexpired_and_unrevoked() {
    let mut organization = Organization::new();
    organization.use_new_token(json!({"kind": "api"}));
    assert_eq!(organization.denial(), Some(Denial::WrongTokenKind));

    let expiry = now() + Duration::from_hours(1);
    organization.use_new_token(json!({"expires_at": expiry}));
    let denial_at = |time| authorize(&organization.view, organization.actor.token, "chat.send", time).err();
    assert_eq!(denial_at(expiry - Duration::from_millis(1)), None);
    assert_eq!(denial_at(expiry), Some(Denial::TokenExpired));

    organization.record("token.revoked", json!({"token": organization.actor.token}));
    assert_eq!(organization.denial(), Some(Denial::TokenRevoked));
}

#[test]
fn a_member_must_be_present_enabled_and_permitted() {
    let mut organization = Organization::new();
    let member = organization.actor.member;
    let config = json!(organization.view.members[&member].config);
    for (change, denial) in [
        (json!({"role": "admin", "permissions": ["admin"]}), Some(Denial::PermissionMissing)),
        (json!({}), None),
        (json!({"disabled": true}), Some(Denial::MemberDisabled)),
        (json!({}), Some(Denial::TokenRevoked)),
    ] {
        organization
            .record("member.updated", json!({"member": member, "config": with(config.clone(), change)}));
        assert_eq!(organization.denial(), denial);
    }
    organization.record("member.removed", json!({"member": member}));
    assert_eq!(organization.denial(), Some(Denial::TokenRevoked));
}

#[test]
fn an_action_must_be_listed_and_allowed() {
    let mut organization = Organization::new();
    organization.list(&[("send", "first"), ("admin.erase", "first")]);
    for unknown in ["", "chat", "send", "chat.", "chat.Send", "wiki.send"] {
        assert_eq!(organization.permit(unknown).err(), Some(Denial::UnknownAction), "{unknown}");
    }
    assert_eq!(organization.permit("chat.admin.erase").err(), Some(Denial::ActionNotAllowed));
    organization.configure(json!({"allow": "all"}));
    assert_eq!(organization.permit("chat.admin.erase").unwrap().action(), "chat.admin.erase");
}

#[test]
fn a_call_belongs_to_the_tokens_project_or_else_the_first_that_gave_access() {
    let mut organization = Organization::new();
    organization.membership("project.joined", "sales");
    assert_eq!(organization.project(), None);
    organization.configure(json!({"projects": ["ops"]}));
    assert_eq!(organization.denial(), Some(Denial::NoProjectAccess));
    organization.configure(json!({"projects": ["ops", "sales"]}));
    assert_eq!(organization.project(), Some("sales"));
    organization.membership("project.joined", "ops");
    assert_eq!(organization.project(), Some("ops"));

    organization.use_new_token(json!({"project": "sales"}));
    assert_eq!(organization.project(), Some("sales"));
    organization.configure(json!({"projects": ["ops"]}));
    assert_eq!(organization.denial(), Some(Denial::NoProjectAccess));
    organization.configure(json!({"projects": "all"}));
    assert_eq!(organization.project(), Some("sales"));
    organization.membership("project.left", "sales");
    assert_eq!(organization.denial(), Some(Denial::NoProjectAccess));
}

#[test]
fn a_new_project_inherits_nothing_from_a_deleted_one_of_its_name() {
    let mut organization = Organization::new();
    organization.membership("project.joined", "ops");
    organization.configure(json!({"projects": ["ops"]}));
    organization.use_new_token(json!({"project": "ops"}));

    organization.record("project.deleted", json!({"project": "ops"}));
    organization.record("project.created", json!({"project": "ops"}));

    assert_eq!(organization.denial(), Some(Denial::TokenRevoked));
    assert!(organization.view.members[&organization.actor.member].projects.is_empty());
    organization.use_new_token(json!({}));
    organization.membership("project.joined", "ops");
    assert_eq!(organization.denial(), Some(Denial::NoProjectAccess));
}
