//! Sessions of legacy clients: the handshake, the `Mcp-Session-Id` header, and the end.

use axum::{
    http::{HeaderMap, HeaderName, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use uuid::Uuid;

use super::{Rejection, Request, Service, Transport, era::LEGACY, framing::Accept, jsonrpc};
use crate::{http::Problem, json};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// A session id ends in the kinds of question that its client takes. That is the client's own claim, so it
/// needs no storing and no protection.
const ELICITATION: [(&str, &str); 3] =
    [("f", "{}"), ("u", r#"{"url":{}}"#), ("fu", r#"{"form":{},"url":{}}"#)];

#[derive(Clone, Copy)]
pub struct Session {
    pub id: Uuid,
    pub elicitation: Option<&'static str>,
}

impl Transport {
    pub async fn delete(
        &self,
        mut service: impl Service,
        headers: &HeaderMap,
    ) -> Result<StatusCode, Rejection> {
        enter(&mut service, headers).await?;
        service.close_session().await?;
        Ok(StatusCode::NO_CONTENT)
    }
}

pub async fn initialize(
    service: &impl Service,
    request: &Request,
    accept: Accept,
) -> Result<Response, Problem> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        protocol_version: String,
        #[serde(default)]
        capabilities: Value,
    }
    let capabilities = service.capabilities().await?;
    let params: Params = match request.params() {
        Ok(params) => params,
        Err(error) => return Ok(accept.reply(jsonrpc::response(&request.id, &Err(error)))),
    };
    let result = json::raw(&json!({
        "protocolVersion": LEGACY.iter().find(|known| **known == params.protocol_version).unwrap_or(&LEGACY[0]),
        "capabilities": capabilities,
        "serverInfo": server_info(),
    }));
    let suffix = match params.capabilities["elicitation"].as_object() {
        None => "",
        Some(modes) if !modes.contains_key("url") => ".f",
        Some(modes) if !modes.contains_key("form") => ".u",
        Some(_) => ".fu",
    };
    let header = service.open_session().await?.map(|id| [(SESSION_ID, format!("{id}{suffix}"))]);
    Ok((header, accept.reply(jsonrpc::response(&request.id, &Ok(result)))).into_response())
}

pub fn server_info() -> Value {
    json!({"name": "toolgate", "version": env!("CARGO_PKG_VERSION")})
}

pub async fn enter(service: &mut impl Service, headers: &HeaderMap) -> Result<Option<Session>, Problem> {
    let unknown = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "session_not_found",
            "this session has ended or is not yours; initialize again",
        )
    };
    let session =
        headers.get(SESSION_ID).map(|id| id.to_str().ok().and_then(Session::parse).ok_or_else(unknown));
    match session.transpose()? {
        session if service.enter_session(session.map(|session| session.id)).await => Ok(session),
        Some(_) => Err(unknown()),
        None => Err(Problem::bad_request(
            "session_required",
            "send the Mcp-Session-Id header that initialize returned",
        )),
    }
}

impl Session {
    fn parse(text: &str) -> Option<Self> {
        let (id, elicitation) = match text.split_once('.') {
            Some((id, modes)) => (id, Some(ELICITATION.iter().find(|(known, _)| *known == modes)?.1)),
            None => (text, None),
        };
        Some(Self { id: id.parse().ok()?, elicitation })
    }

    pub fn elicitation(self) -> Option<&'static RawValue> {
        self.elicitation.map(json::literal)
    }
}
