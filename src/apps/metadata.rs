//! How a client finds the authorization server: the challenge, and the documents of RFC 9728 and RFC 8414.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{
        HeaderMap, HeaderValue, Uri,
        header::{AUTHORIZATION, HOST},
        request::Parts,
    },
};
use serde_json::{Value, json};
use toolgate_events::ServerName;
use url::Url;

use crate::{gateway::Gateway, http::Problem};

pub const RESOURCE_DOCUMENT: &str = "/.well-known/oauth-protected-resource";

/// Without a public URL, the name that the client used: it must find its own URL in the documents.
/// The guard has checked that name.
pub fn issuer(gateway: &Gateway, headers: &HeaderMap) -> String {
    match headers.get(HOST).and_then(|host| host.to_str().ok()) {
        Some(host) if gateway.settings.public_url.is_none() => format!("http://{host}"),
        _ => gateway.public_url.clone(),
    }
}

/// The `WWW-Authenticate` header for an MCP request that was turned away.
pub fn challenge(gateway: &Gateway, request: &Parts) -> HeaderValue {
    let path = Some(request.uri.path()).filter(|path| is_resource(path)).unwrap_or_default();
    let error = if request.headers.contains_key(AUTHORIZATION) { r#"error="invalid_token", "# } else { "" };
    let document = format!("{}{RESOURCE_DOCUMENT}{path}", issuer(gateway, &request.headers));
    let challenge = format!(r#"Bearer {error}resource_metadata="{document}""#);
    challenge.try_into().unwrap_or(HeaderValue::from_static("Bearer"))
}

/// It answers for any server's name, so that a stranger cannot learn which exist.
pub async fn resource(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, Problem> {
    let path = uri.path().strip_prefix(RESOURCE_DOCUMENT).filter(|path| is_resource(path));
    let (path, issuer) = (path.ok_or_else(|| Problem::not_found("endpoint"))?, issuer(&gateway, &headers));
    Ok(Json(json!({
        "resource": format!("{issuer}{path}"),
        "resource_name": "toolgate",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    })))
}

pub async fn server(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Json<Value> {
    let issuer = issuer(&gateway, &headers);
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/oauth/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    }))
}

/// A client that wants a token for another server must not be given ours (RFC 8707).
pub fn check_resource(issuer: &str, resource: Option<&str>) -> Result<(), Problem> {
    let is_ours = |resource| {
        Url::parse(resource).is_ok_and(|url| {
            Url::parse(issuer).is_ok_and(|issuer| issuer.origin() == url.origin())
                && is_resource(url.path().trim_end_matches('/'))
        })
    };
    if resource.is_none_or(is_ours) {
        return Ok(());
    }
    Err(Problem::bad_request("invalid_target", format_args!("the resource is no MCP endpoint of {issuer}")))
}

fn is_resource(path: &str) -> bool {
    matches!(path, "" | "/mcp" | "/mcp/tools")
        || path.strip_prefix("/mcp/servers/").is_some_and(|name| name.parse::<ServerName>().is_ok())
}
