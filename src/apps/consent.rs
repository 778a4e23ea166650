//! The authorization endpoint: asks the member, and sends the browser back to the app with their answer.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    extract::State,
    http::{HeaderMap, Uri, header::CONTENT_SECURITY_POLICY},
    response::{IntoResponse, Redirect},
};
use serde::{Deserialize, Serialize};
use toolgate_events::{Digest, ProjectName, TokenId, control::Permission};
use url::{Position, Url};

use super::{
    client::{Client, fingerprint},
    metadata, redirect,
    tokens::Code,
};
use crate::{
    api::Query,
    browser::{Notice, POLICY, Page, Posted, Session, render, sign_in_first},
    commands::{CommandError, apps::Consent},
    gateway::Gateway,
    http::{
        Problem,
        sealed::{seal, unseal},
    },
};

const ISSUER: &str = "issuer_";
const REQUEST: &str = "consent_";
/// How long a member may take to decide.
const LIFETIME: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
pub struct Asked {
    response_type: String,
    client_id: String,
    redirect_uri: String,
    code_challenge: Digest,
    code_challenge_method: String,
    state: Option<String>,
    resource: Option<String>,
    /// The issuer that the request came to before its member signed in, sealed.
    begun_at: Option<String>,
}

/// A checked request. The form carries it sealed, so the member agrees to just what they were shown.
#[derive(Serialize, Deserialize)]
struct Checked {
    session: TokenId,
    name: String,
    app: Digest,
    redirect_uri: Url,
    challenge: Digest,
    state: Option<String>,
    issuer: String,
}

#[derive(Deserialize)]
pub struct Answer {
    request: String,
    answer: String,
    #[serde(default)]
    project: String,
}

#[derive(Template)]
#[template(path = "consent.html")]
struct Question<'a> {
    name: &'a str,
    publisher: Option<String>,
    destination: &'a str,
    is_local: bool,
    member: String,
    projects: &'a BTreeSet<ProjectName>,
    request: String,
    csrf: String,
}

/// A faulty request is explained here. Anyone can register any address, so redirecting with it would be an open redirect.
pub async fn ask(
    State(gateway): State<Arc<Gateway>>,
    session: Result<Session, Notice>,
    (uri, headers): (Uri, HeaderMap),
    asked: Result<Query<Asked>, Problem>,
) -> Page {
    let (gateway, here) = (&gateway, metadata::issuer(&gateway, &headers));
    let session = match (session, &asked) {
        // Single sign-on comes back to the gateway's own name for itself, and the app knows it by another.
        (Err(_), Ok(Query(Asked { begun_at: None, .. }))) if here != gateway.public_url => {
            let (query, begun_at) =
                (uri.query().unwrap_or_default(), seal(&gateway.log, ISSUER, &here, None));
            return Err(sign_in_first(gateway, &format!("{}?{query}&begun_at={begun_at}", uri.path())));
        }
        (session, _) => session?,
    };
    let Query(asked) = asked?;
    let member = &session.view.members[&session.actor.member];
    if !member.has(Permission::McpUse) {
        return Err(CommandError::Forbidden(Permission::McpUse).into());
    }
    if asked.response_type != "code" || asked.code_challenge_method != "S256" {
        return Err(invalid("the app must ask for a code, with the PKCE method S256").into());
    }
    let issuer = asked.begun_at.and_then(|sealed| unseal(&gateway.log, ISSUER, &sealed)).unwrap_or(here);
    metadata::check_resource(&issuer, asked.resource.as_deref())?;
    let (client, publisher) = Client::find(gateway, &asked.client_id).await?;
    let is_registered =
        client.redirect_uris.iter().any(|known| redirect::matches(known, &asked.redirect_uri));
    let redirect_uri = redirect::usable(&asked.redirect_uri).filter(|_| is_registered);
    let checked = Checked {
        session: session.actor.token,
        name: client.name(),
        app: fingerprint(gateway, &asked.client_id),
        redirect_uri: redirect_uri.ok_or_else(|| invalid("the app did not register this redirect_uri"))?,
        challenge: asked.code_challenge,
        state: asked.state,
        issuer,
    };
    let page = render(Question {
        name: &checked.name,
        publisher,
        destination: &checked.redirect_uri[..Position::BeforePath],
        is_local: redirect::is_loopback(&checked.redirect_uri),
        member: session.name().await?,
        projects: &member.projects,
        request: seal(&gateway.log, REQUEST, &checked, Some(LIFETIME)),
        csrf: session.csrf(),
    })?;
    // Browsers hold every redirect after a form to `form-action`, and the app's may lead anywhere.
    Ok(([(CONTENT_SECURITY_POLICY, POLICY.replace("form-action 'self'; ", ""))], page).into_response())
}

pub async fn answer(Posted(session, form): Posted<Answer>) -> Page {
    let checked = unseal::<Checked>(&session.gateway.log, REQUEST, &form.request);
    let Checked { name, app, redirect_uri, challenge, state, issuer, .. } = checked
        .filter(|checked| checked.session == session.actor.token)
        .ok_or_else(|| invalid("this request has expired; connect from the app again"))?;
    let mut back = redirect_uri.clone();
    let outcome = if form.answer == "allow" {
        let project =
            session.view.members[&session.actor.member].projects.get(form.project.as_str()).cloned();
        if project.is_none() && !form.project.is_empty() {
            return Err(invalid("you are not in that project").into());
        }
        let consent = Consent { by: session.actor, token: TokenId::generate(), name, app, project };
        ("code", Code { consent, redirect_uri, challenge }.sealed(&session.gateway))
    } else {
        ("error", "access_denied".into())
    };
    back.query_pairs_mut()
        .extend_pairs([outcome, ("iss", issuer)])
        .extend_pairs(state.map(|state| ("state", state)));
    Ok(Redirect::to(back.as_str()).into_response())
}

fn invalid(why: &str) -> Problem {
    Problem::bad_request("invalid_request", why)
}
