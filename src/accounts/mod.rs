//! Members' own accounts at personal servers: connecting them, keeping their tokens fresh, and ending them.

mod error;
mod flow;
mod grant;
mod link;
pub mod oauth;
pub mod pages;
mod refresh;
mod revocation;
mod spending;

use std::sync::Arc;

use dashmap::DashMap;
pub use error::AccountError;
pub use grant::{Grant, PastedToken};
pub use link::{CALLBACK_PATH, connect_link};
use serde::Serialize;
use toolgate_events::{MemberId, ServerName};
use toolgate_projections::control::{Account, Server};
use utoipa::ToSchema;

use crate::{
    catalog::{Auth, Connection, Personal},
    commands::{Command, CommandError, Precondition},
    gateway::Work,
    log::{Claims, Log, LogError},
    peers::Line,
};

pub struct Accounts {
    log: Log,
    work: Work,
    public_url: String,
    network: oauth::Network,
    turns: DashMap<(ServerName, MemberId), Arc<tokio::sync::Mutex<refresh::Memory>>>,
    claims: Option<Claims>,
    /// The challenges of 403s, since the member may reconnect at another node.
    challenges: Arc<Line<(ServerName, MemberId, String), ()>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccountStatus {
    NotConnected,
    Connected,
    NeedsReconnecting,
}

impl AccountStatus {
    pub fn of(account: Option<&Account>) -> Self {
        match account.map(|account| account.credential) {
            None => Self::NotConnected,
            Some(None) => Self::NeedsReconnecting,
            Some(Some(_)) => Self::Connected,
        }
    }
}

impl Accounts {
    pub async fn open(
        log: Log,
        public_url: &str,
        allow_insecure: bool,
        work: &Work,
    ) -> Result<Arc<Self>, LogError> {
        let accounts = Arc::new(Self {
            claims: spending::claims(&log).await?,
            challenges: Line::new(&log, "challenges"),
            log,
            work: work.clone(),
            public_url: public_url.into(),
            network: oauth::Network { allow_insecure },
            turns: DashMap::new(),
        });
        work.in_background(accounts.clone().revoke_ended());
        if accounts.claims.is_some() {
            work.in_background(accounts.clone().keep_settling());
        }
        let own = accounts.clone();
        accounts.challenges.answer(work, move |(server, member, challenge): (ServerName, _, String)| {
            let own = own.clone();
            async move { own.remember_scope(&server, member, &challenge).await }
        });
        Ok(accounts)
    }

    /// Only whoever holds an account's turn may spend its code or its refresh token, which work once.
    async fn turn(
        &self,
        server: &ServerName,
        member: MemberId,
    ) -> tokio::sync::OwnedMutexGuard<refresh::Memory> {
        let turn = self.turns.entry((server.clone(), member)).or_default().clone();
        turn.lock_owned().await
    }

    async fn connection(&self, server: &Server) -> Result<(Connection, Personal), CommandError> {
        let connection: Connection = self.command().recall(server.config.connection).await?;
        let Auth::Personal(personal) = connection.auth.clone() else { return Err(CommandError::Raced) };
        Ok((connection, personal))
    }

    /// For what the gateway does by itself.
    fn command(&self) -> Command {
        Command::new(self.log.clone(), None, Precondition::default())
    }
}
