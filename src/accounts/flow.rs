//! The OAuth authorization code flow: sending a member to the provider, and redeeming its answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolgate_events::{Digest, MemberId, ServerName, Timestamp, now};
use toolgate_projections::control::Server;
use url::Url;

use super::{
    AccountError, Accounts, CALLBACK_PATH, Grant,
    oauth::{Client, Issuer, Provider, Registration, parameter, pkce::code_request},
};
use crate::{
    browser::same_secret,
    catalog::{Connection, Personal, Preset},
    commands::{Command, CommandError},
    log::random,
};

/// How long a member may take at the provider.
const LIFETIME: Duration = Duration::from_mins(15);

/// What the vault keeps while the member is at the provider.
#[derive(Serialize, Deserialize)]
struct Flow {
    state: String,
    verifier: String,
    expires_at: Timestamp,
    redirect_uri: String,
    sends_issuer: bool,
    issuer: Issuer,
}

/// The query that the provider sends the browser back with.
#[derive(Deserialize)]
pub(super) struct Answer {
    pub state: String,
    code: Option<String>,
    iss: Option<String>,
}

impl Accounts {
    /// Returns the provider's page for the member.
    pub(super) async fn begin(
        &self,
        command: Command,
        server: &Server,
        member: MemberId,
    ) -> Result<Url, AccountError> {
        let (connection, personal) = self.connection(server).await?;
        let preset = connection.preset.as_deref().and_then(|name| Preset::named(name).ok());
        let provider = self.discover(&connection, preset).await?;
        let client = self.client(server, member, &personal, &provider).await?;
        let scope = match (&personal.scopes, preset.and_then(|preset| preset.scopes.as_deref())) {
            (Some(chosen), _) => chosen.join(" "),
            (None, of_preset) => provider.scope(of_preset, &self.turn(&server.name, member).await.lacking),
        };
        let flow = Flow {
            state: format!("{}.{}", server.name, Digest(random())),
            verifier: Digest(random()).to_string(),
            expires_at: now() + LIFETIME,
            redirect_uri: self.redirect_uri(),
            sends_issuer: provider.metadata.authorization_response_iss_parameter_supported,
            issuer: self.network.issuer(&provider, client)?,
        };
        let mut url = self.network.check(&provider.metadata.authorization_endpoint)?;
        url.query_pairs_mut()
            .extend_pairs(code_request(&flow.issuer.client, &flow.redirect_uri, &flow.state, &flow.verifier))
            .append_pair("resource", &flow.issuer.resource)
            .extend_pairs((!scope.is_empty()).then_some(("scope", &scope)))
            // OpenID Connect ignores a request for offline access without it.
            .extend_pairs(
                (provider.is_openid() && scope.contains("offline_access")).then_some(("prompt", "consent")),
            );
        command.begin_connecting(server, member, &flow).await?;
        Ok(url)
    }

    pub(super) async fn finish(
        &self,
        command: Command,
        server: &Server,
        member: MemberId,
        answer: Answer,
    ) -> Result<(), AccountError> {
        let mut memory = self.turn(&server.name, member).await;
        let view = self.log.control().view();
        let stray = || {
            CommandError::Invalid(
                "this answer belongs to no connection that you have under way; ask for a new link".into(),
            )
        };
        let server = view.servers.get(&server.name).ok_or_else(stray)?;
        let id = server.attempts.get(&member).and_then(|attempt| attempt.flow).ok_or_else(stray)?;
        let flow: Flow = command.recall(id).await?;
        if !same_secret(&answer.state, &flow.state) || flow.expires_at <= now() {
            return Err(stray().into());
        }
        if answer.iss.map_or(flow.sends_issuer, |named| named != flow.issuer.name) {
            return Err(AccountError::provider("the answer does not name the provider that was asked"));
        }
        let declined = || {
            CommandError::Invalid(
                "access was declined at the provider; ask for a new link to try again".into(),
            )
        };
        let code = answer.code.ok_or_else(declined)?;
        if self.claim(id, &mut memory).await?.is_some() {
            return Err(stray().into());
        }
        let tokens = self.network.redeem(flow.issuer, &code, &flow.verifier, &flow.redirect_uri).await?;
        memory.claim = None;
        command.connect_account(server, member, &Grant::Oauth(tokens.into())).await?;
        Ok(())
    }

    /// Takes note of a 403's challenge.
    pub async fn note_lacking_scope(&self, server: &Server, member: MemberId, challenge: &str) {
        self.challenges.tell(&(server.name.clone(), member, challenge.into())).await;
        self.remember_scope(&server.name, member, challenge).await;
    }

    pub(super) async fn remember_scope(&self, server: &ServerName, member: MemberId, challenge: &str) {
        const MOST: usize = 50;
        let named = parameter(challenge, "scope").unwrap_or_default();
        let lacking = &mut self.turn(server, member).await.lacking;
        lacking.extend(named.split_whitespace().take(MOST - lacking.len()).map(Into::into));
    }

    pub(super) fn redirect_uri(&self) -> String {
        format!("{}{CALLBACK_PATH}", self.public_url)
    }

    async fn discover(
        &self,
        connection: &Connection,
        preset: Option<&Preset>,
    ) -> Result<Provider, AccountError> {
        let url = connection.address.url().unwrap_or_default();
        let headers = connection.auth.headers().map_err(AccountError::provider)?;
        self.network.discover(url, headers, preset.and_then(|preset| preset.fallback_for(url))).await
    }

    /// In order of preference: the admin's app, a client metadata document, dynamic registration.
    async fn client(
        &self,
        server: &Server,
        member: MemberId,
        personal: &Personal,
        provider: &Provider,
    ) -> Result<Client, AccountError> {
        let (metadata, redirect_uri) = (&provider.metadata, self.redirect_uri());
        let known: Option<Registration> = match server.registration {
            Some(id) => self.log.vault().get(id).await.map_err(CommandError::from)?,
            None => None,
        };
        let client = if let Some(id) = &personal.client_id {
            let client = Client::registered_by_hand(id, personal.client_secret.clone(), metadata);
            match known {
                None => client,
                Some(known) if known.issuer == metadata.issuer => return Ok(client),
                Some(_) => {
                    return Err(AccountError::provider(
                        "the server now names another provider than the one its app belongs to; an admin must give it a new app",
                    ));
                }
            }
        } else if metadata.client_id_metadata_document_supported
            && self.public_url.starts_with("https://")
            && !personal.dynamic_registration
        {
            return Ok(Client::of_document(&self.public_url));
        } else {
            // A provider that has forgotten the client tells only the browser, so a second try registers afresh.
            let failed_before = server.attempts.get(&member).is_some_and(|attempt| attempt.flow.is_some())
                || server.accounts.get(&member).is_some_and(|account| account.credential.is_none());
            match known.filter(|known| known.issuer == metadata.issuer && known.redirect_uri == redirect_uri)
            {
                Some(known) if !failed_before => return Ok(known.client),
                _ => self.network.register(provider, &redirect_uri).await?,
            }
        };
        let registration = Registration { issuer: metadata.issuer.clone(), redirect_uri, client };
        self.command().register_client(server, &registration).await?;
        Ok(registration.client)
    }
}
