//! Commands on members.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use toolgate_events::{
    MemberId,
    control::{MemberAdded, MemberConfig, MemberRemoved, MemberUpdated, Permission, Role},
};
use toolgate_projections::{ControlView, control::Member};
use utoipa::ToSchema;

use super::{Command, CommandError, Committed, check_line, nullable};

/// What the vault keeps of a member.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub email: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    pub name: String,
    pub email: Option<String>,
    pub role: Option<Role>,
    /// Replaces the role's permissions.
    pub permissions: Option<BTreeSet<Permission>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    name: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    email: Option<Option<String>>,
    /// Also resets the permissions to the role's, unless they are given.
    role: Option<Role>,
    permissions: Option<BTreeSet<Permission>>,
    /// Disabling revokes all of the member's tokens, for good.
    disabled: Option<bool>,
}

impl Command {
    pub async fn add_member(mut self, member: MemberId, new: NewMember) -> Committed {
        let profile = self.stage(&Profile { name: new.name, email: new.email }.checked()?).await?;
        let role = new.role.unwrap_or_default();
        let permissions = new.permissions.unwrap_or_else(|| role.permissions());
        let config = MemberConfig { profile, role, permissions, disabled: false };
        self.commit(|_| Ok(Some(MemberAdded { member, config: config.clone() }.into()))).await
    }

    pub async fn update_member(mut self, id: MemberId, change: MemberChange) -> Committed {
        let old_id = find(&*self.preview()?, id)?.config.profile;
        let old: Profile = self.recall(old_id).await?;
        let Profile { name, email } = old.clone();
        let new =
            Profile { name: change.name.unwrap_or(name), email: change.email.unwrap_or(email) }.checked()?;
        let new_id = if new == old { None } else { Some(self.stage(&new).await?) };
        let permissions = change.permissions.or(change.role.map(Role::permissions));
        let precondition = self.precondition;
        self.commit(|view| {
            let member = find(view, id)?;
            precondition.check(view, member.revision)?;
            if new_id.is_some() && member.config.profile != old_id {
                return Err(CommandError::Raced);
            }
            let config = MemberConfig {
                profile: new_id.unwrap_or(member.config.profile),
                role: change.role.unwrap_or(member.config.role),
                permissions: permissions.as_ref().unwrap_or(&member.config.permissions).clone(),
                disabled: change.disabled.unwrap_or(member.config.disabled),
            };
            if config.disabled || !config.permissions.contains(&Permission::Admin) {
                check_not_last_admin(view, member)?;
            }
            Ok((config != member.config).then(|| MemberUpdated { member: id, config }.into()))
        })
        .await
    }

    pub async fn remove_member(self, id: MemberId) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let member = find(view, id)?;
            precondition.check(view, member.revision)?;
            check_not_last_admin(view, member)?;
            Ok(Some(MemberRemoved { member: id }.into()))
        })
        .await
    }
}

impl Profile {
    pub(super) fn checked(self) -> Result<Self, CommandError> {
        check_line("name", &self.name)?;
        if let Some(email) = &self.email {
            check_line("email", email)?;
            if email.rsplit_once('@').is_none_or(|(local, domain)| local.is_empty() || domain.is_empty()) {
                return Err(CommandError::Invalid("email: expected an address with an @ in it".into()));
            }
        }
        Ok(self)
    }
}

pub fn find(view: &ControlView, id: MemberId) -> Result<&Member, CommandError> {
    view.members.get(&id).map(AsRef::as_ref).ok_or(CommandError::NotFound("member"))
}

pub(super) fn check_not_last_admin(view: &ControlView, member: &Member) -> Result<(), CommandError> {
    let another = || view.members.values().any(|other| other.id != member.id && other.has(Permission::Admin));
    if member.has(Permission::Admin) && !another() { Err(CommandError::LastAdmin) } else { Ok(()) }
}
