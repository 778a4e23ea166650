//! Commands on members' own accounts. Nobody connects an account for someone else.

use std::sync::Arc;

use serde::Serialize;
use toolgate_events::{
    ControlEvent, MemberId, SecretId,
    control::{
        AccountConnected, AccountConnecting, AccountDisconnected, AccountLapsed, AccountRefreshed,
        Permission, ServerRegistered,
    },
};
use toolgate_projections::{Caller, ControlView, control::Server};

use super::{Command, CommandError, Committed, members, servers};
use crate::accounts::Grant;

impl Command {
    pub async fn begin_connecting(
        mut self,
        server: &Server,
        member: MemberId,
        flow: &(impl Serialize + Sync),
    ) -> Committed {
        let flow = self.stage(flow).await?;
        self.attempt(server, member, AccountConnecting { server: server.name.clone(), member, flow }.into())
            .await
    }

    pub async fn connect_account(mut self, server: &Server, member: MemberId, grant: &Grant) -> Committed {
        let credential = self.stage(grant).await?;
        self.attempt(
            server,
            member,
            AccountConnected { server: server.name.clone(), member, credential }.into(),
        )
        .await
    }

    /// Open to a member who no longer reaches the server, since the credential is still theirs.
    pub async fn disconnect_account(mut self, name: &str, member: MemberId) -> Committed {
        self.permit_own(member, None);
        self.commit(|view| match servers::find(view, name)? {
            server if server.accounts.contains_key(&member) => {
                Ok(Some(AccountDisconnected { server: server.name.clone(), member }.into()))
            }
            _ => personal_server(view, member, name).map(|_| None),
        })
        .await
    }

    /// Returns the new credential's id.
    pub async fn refresh_account(
        mut self,
        server: &Server,
        member: MemberId,
        old: SecretId,
        grant: &Grant,
    ) -> Result<SecretId, CommandError> {
        let credential = self.stage(grant).await?;
        let refreshed = AccountRefreshed { server: server.name.clone(), member, credential };
        let decide = |view: &ControlView| {
            holds(view, server, member, old)
                .then(|| Some(refreshed.clone().into()))
                .ok_or(CommandError::Raced)
        };
        self.commit(decide).await.map(|_| credential)
    }

    pub async fn lapse_account(self, server: &Server, member: MemberId, credential: SecretId) -> Committed {
        let lapsed = AccountLapsed { server: server.name.clone(), member };
        self.commit(|view| Ok(holds(view, server, member, credential).then(|| lapsed.clone().into()))).await
    }

    pub async fn register_client(
        mut self,
        server: &Server,
        registration: &(impl Serialize + Sync),
    ) -> Committed {
        let registered =
            ServerRegistered { server: server.name.clone(), registration: self.stage(registration).await? };
        self.commit(|view| unchanged(view, server).map(|_| Some(registered.clone().into()))).await
    }

    /// Of two attempts that began with the same link, one wins.
    async fn attempt(mut self, seen: &Server, member: MemberId, event: ControlEvent) -> Committed {
        self.permit_own(member, Some(Permission::McpUse));
        self.commit(|view| {
            personal_server(view, member, &seen.name)?;
            if unchanged(view, seen)?.attempts.get(&member) != seen.attempts.get(&member) {
                return Err(CommandError::Raced);
            }
            Ok(Some(event.clone()))
        })
        .await
    }
}

/// The server, if the member can connect an account there.
pub fn personal_server<'a>(
    view: &'a ControlView,
    member: MemberId,
    name: &str,
) -> Result<&'a Arc<Server>, CommandError> {
    let (server, member) = (servers::find(view, name)?, members::find(view, member)?);
    match (Caller { member, project: None }).reach(server) {
        Ok(_) if server.is_personal() => Ok(server),
        Ok(_) => Err(CommandError::Invalid(format!("{name} does not use personal accounts"))),
        Err(_) if member.has(Permission::Admin) => {
            Err(CommandError::Invalid(format!("{name} is not open to you; join one of its projects first")))
        }
        Err(_) => Err(CommandError::NotFound("server")),
    }
}

/// A credential that was meant for one address is not stored for another.
fn unchanged<'a>(view: &'a ControlView, seen: &Server) -> Result<&'a Arc<Server>, CommandError> {
    let server = view.servers.get(&seen.name);
    server.filter(|server| server.config.connection == seen.config.connection).ok_or(CommandError::Raced)
}

fn holds(view: &ControlView, server: &Server, member: MemberId, credential: SecretId) -> bool {
    let account = view.servers.get(&server.name).and_then(|server| server.accounts.get(&member));
    account.is_some_and(|account| account.credential == Some(credential))
}
