//! How passwords and single sign-on change the view.

use toolgate_events::{
    Actor, SecretId,
    control::{MemberMapped, PasswordSet},
};

use super::{ControlView, FoldError, Member};

impl ControlView {
    pub(super) fn set_password(
        &mut self,
        set: PasswordSet,
        actor: Option<Actor>,
    ) -> Result<Vec<SecretId>, FoldError> {
        let kept = actor.map(|actor| actor.token);
        let mut released = self.revoke_tokens(|token| {
            token.member == set.member && token.kind.is_for_browsers() && Some(token.token) != kept
        })?;
        released.extend(self.passwords.insert(set.member, set.password));
        Ok(released)
    }

    pub(super) fn map_member(&mut self, mapped: MemberMapped) -> Result<Vec<SecretId>, FoldError> {
        let MemberMapped { member: id, identity, config, projects } = mapped;
        let new = Member::new(id, config.clone(), self.revision);
        self.members.entry(id).or_insert_with(|| new.into());
        let member = self.member_mut(id)?;
        member.configure(config);
        for project in &member.projects ^ &projects {
            self.projects_of(id, &project)?;
        }
        let member = self.member_mut(id)?;
        member.projects.retain(|project| projects.contains(project));
        projects.into_iter().for_each(|project| member.join(project));
        self.identities.insert(id, identity);
        Ok(self.passwords.remove(&id).into_iter().collect())
    }
}
