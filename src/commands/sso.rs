//! The command of single sign-on: finds or adds the member, and applies what their groups give them.

use std::collections::BTreeSet;

use toolgate_events::{
    MemberId, ProjectName, SecretId,
    control::{MemberConfig, MemberMapped, Permission, Role, SsoIdentity},
};
use toolgate_projections::{ControlView, control::Member};

use super::{
    Command, CommandError, invalid,
    members::{Profile, check_not_last_admin},
};

/// Someone whom the provider vouches for.
pub struct Person {
    pub identity: SsoIdentity,
    /// It has an email address only if the provider verified that.
    pub profile: Profile,
    /// Whether they may become a member without having been added.
    pub welcome: bool,
    /// `None` if groups do not decide roles.
    pub role: Option<Role>,
    /// The projects that groups decide, and those of them that this person is in.
    pub mapped: BTreeSet<ProjectName>,
    pub projects: BTreeSet<ProjectName>,
}

impl Command {
    pub async fn map_member(mut self, person: Person) -> Result<MemberId, CommandError> {
        let view = self.preview()?;
        let (id, profile, is_new) = match self.recognize(&view, &person).await? {
            Some(member) => (member.id, member.config.profile, false),
            None if person.welcome => {
                (MemberId::generate(), self.stage(&person.profile.clone().checked()?).await?, true)
            }
            None => return Err(invalid("you are not a member here; ask an admin to add you")),
        };
        self.commit(|view| {
            let member = view.members.get(&id).map(AsRef::as_ref);
            let bound = bound_to(view, person.identity);
            if member.is_none() != is_new || bound.map_or(is_bound(view, id, &person), |other| other != id) {
                return Err(CommandError::Raced);
            }
            let (config, projects) = (person.config(view, member, profile), person.projects(view, member));
            if config.disabled {
                return Err(invalid("your membership is disabled"));
            }
            let same = member.is_some_and(|member| member.config == config && member.projects == projects);
            let mapped = MemberMapped { member: id, identity: person.identity, config, projects };
            Ok((!same || bound.is_none()).then(|| mapped.into()))
        })
        .await?;
        Ok(id)
    }

    /// An email address finds a member only until someone at this provider is bound to them.
    async fn recognize<'a>(
        &self,
        view: &'a ControlView,
        person: &Person,
    ) -> Result<Option<&'a Member>, CommandError> {
        if let Some(id) = bound_to(view, person.identity) {
            return Ok(view.members.get(&id).map(AsRef::as_ref));
        }
        let Some(email) = &person.profile.email else { return Ok(None) };
        let mut found = None;
        for member in view.members.values() {
            let Profile { email: known, .. } = self.recall(member.config.profile).await?;
            if known.is_some_and(|known| known.eq_ignore_ascii_case(email))
                && (is_bound(view, member.id, person) || found.replace(member.as_ref()).is_some())
            {
                return Err(invalid("another member has your email address; ask an admin to change theirs"));
            }
        }
        Ok(found)
    }
}

impl Person {
    fn config(&self, view: &ControlView, member: Option<&Member>, profile: SecretId) -> MemberConfig {
        let Some(member) = member else {
            let role = self.role.unwrap_or_default();
            return MemberConfig { profile, role, permissions: role.permissions(), disabled: false };
        };
        let may_become = |role: &Role| {
            role.permissions().contains(&Permission::Admin) || check_not_last_admin(view, member).is_ok()
        };
        match self.role.filter(|role| *role != member.config.role).filter(may_become) {
            Some(role) => MemberConfig { role, permissions: role.permissions(), ..member.config.clone() },
            None => member.config.clone(),
        }
    }

    fn projects(&self, view: &ControlView, member: Option<&Member>) -> BTreeSet<ProjectName> {
        let by_hand = member.into_iter().flat_map(|member| member.projects.difference(&self.mapped));
        by_hand
            .chain(&self.projects)
            .filter(|project| view.projects.contains_key(*project))
            .cloned()
            .collect()
    }
}

fn bound_to(view: &ControlView, identity: SsoIdentity) -> Option<MemberId> {
    view.identities.iter().find(|(_, bound)| **bound == identity).map(|(member, _)| *member)
}

/// Whether the member is bound to anyone at this person's provider.
fn is_bound(view: &ControlView, member: MemberId, person: &Person) -> bool {
    view.identities.get(&member).is_some_and(|bound| bound.issuer == person.identity.issuer)
}
