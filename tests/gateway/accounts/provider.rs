//! A stand-in for a hosted service and its authorization server, with each provider's documented quirks.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::{
    Form, Json, Router,
    extract::{Query, RawQuery, State as Shared},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::{any, get, post},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::Digest;

type Fields = HashMap<String, String>;
type Handle = Shared<Arc<Mutex<State>>>;

pub const APP: [&str; 2] = ["app-id", "app-secret"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// No registration; an issuer with a path; form-encoded replies unless JSON is asked for; errors with HTTP 200.
    Github,
    /// No registration; `ok` in each reply, and the first token under `authed_user`.
    Slack,
    /// Hides its tools without `?tools=all`, which is no part of its resource; an issuer with a path.
    Atlassian,
    /// Keeps to the standards.
    #[default]
    Notion,
}

#[derive(Default)]
pub struct State {
    kind: Kind,
    base: String,
    pub expires_in: Option<u64>,
    pub publishes_metadata: bool,
    pub token_endpoint_is_down: bool,
    /// The token endpoint does its work, and answers only once this is false.
    pub withholds_tokens: bool,
    /// The user behind each working `Authorization` header.
    pub credentials: HashMap<String, String>,
    /// Each works once.
    pub refresh_tokens: HashMap<String, String>,
    /// The tools that a user has besides `whoami`, with their descriptions.
    pub extra_tools: HashMap<String, Vec<(&'static str, &'static str)>>,
    pub authorizations: Vec<Fields>,
    /// Tool calls that were carried out.
    pub calls: usize,
    pub refreshes: usize,
    pub refused_refreshes: usize,
    pub revoked: Vec<String>,
    /// The method of each MCP request, refused ones included, and `revoke` for each revocation.
    pub requests: Vec<String>,
    /// The user of each open session.
    pub sessions: BTreeMap<String, String>,
}

pub struct Provider {
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

impl Provider {
    pub async fn start(kind: Kind) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let state = State { kind, base, publishes_metadata: true, ..State::default() };
        let router = Router::new()
            .route("/mcp", any(mcp))
            .route("/resource-metadata", get(resource))
            .route(&format!("/.well-known/oauth-authorization-server{}", state.issuer_path()), get(metadata))
            .route("/register", post(async || Json(json!({"client_id": "registered"}))))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/revoke", post(revoke));
        let state = Arc::new(Mutex::new(state));
        let serving = axum::serve(listener, router.with_state(state.clone()));
        Self { state, _server: AbortOnDropHandle::new(tokio::spawn(async { serving.await.unwrap() })) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.state().base)
    }

    /// Makes `token-of-USER` work, and returns the body that connects it.
    pub fn token_for(&self, user: &str) -> Value {
        self.state().credentials.insert(format!("Bearer token-of-{user}"), user.into());
        json!({"token": format!("token-of-{user}")})
    }

    pub fn count(&self, method: &str) -> usize {
        self.state().requests.iter().filter(|request| *request == method).count()
    }
}

impl State {
    fn issuer_path(&self) -> &'static str {
        if matches!(self.kind, Kind::Github | Kind::Atlassian) { "/login/oauth" } else { "" }
    }

    fn needs_app(&self) -> bool {
        matches!(self.kind, Kind::Github | Kind::Slack)
    }

    /// The user whom a token request is for.
    fn redeem(&mut self, form: &Fields) -> Option<String> {
        assert_eq!(form["resource"], format!("{}/mcp", self.base));
        if self.needs_app() {
            assert_eq!([&form["client_id"], &form["client_secret"]], APP);
        }
        if form["grant_type"] == "refresh_token" {
            self.refreshes += 1;
            self.refused_refreshes += usize::from(!self.refresh_tokens.contains_key(&form["refresh_token"]));
            return self.refresh_tokens.remove(&form["refresh_token"]);
        }
        let asked = &self.authorizations[form["code"].parse::<usize>().unwrap() - 1];
        assert_eq!(asked["code_challenge"], Digest::of(&form["code_verifier"]).to_string());
        assert_eq!(asked["redirect_uri"], form["redirect_uri"]);
        Some(format!("user-{}", form["code"]))
    }
}

async fn resource(Shared(state): Handle) -> Json<Value> {
    let state = state.lock();
    Json(json!({
        "resource": format!("{}/mcp", state.base),
        "authorization_servers": [format!("{}{}", state.base, state.issuer_path())],
        "scopes_supported": if state.kind == Kind::Atlassian { vec!["read:jira-work", "offline_access"] } else { vec!["default"] },
    }))
}

async fn metadata(Shared(state): Handle) -> Result<Json<Value>, StatusCode> {
    let state = state.lock();
    let at = |path| format!("{}{path}", state.base);
    let metadata = json!({
        "issuer": at(state.issuer_path()),
        "authorization_endpoint": at("/authorize"),
        "token_endpoint": at("/token"),
        "registration_endpoint": (!state.needs_app()).then(|| at("/register")),
        "revocation_endpoint": (!state.needs_app()).then(|| at("/revoke")),
        "token_endpoint_auth_methods_supported": [if state.needs_app() { "client_secret_post" } else { "none" }],
        "authorization_response_iss_parameter_supported": true,
    });
    state.publishes_metadata.then_some(Json(metadata)).ok_or(StatusCode::NOT_FOUND)
}

/// Consents at once, each time as a new user.
async fn authorize(Shared(state): Handle, Query(query): Query<Fields>) -> Redirect {
    let mut state = state.lock();
    state.authorizations.push(query.clone());
    let (code, issuer) =
        (state.authorizations.len().to_string(), format!("{}{}", state.base, state.issuer_path()));
    let answer = [("code", &code), ("state", &query["state"]), ("iss", &issuer)];
    Redirect::to(url::Url::parse_with_params(&query["redirect_uri"], answer).unwrap().as_str())
}

async fn token(Shared(state): Handle, headers: HeaderMap, Form(form): Form<Fields>) -> Response {
    let response = grant(&mut state.lock(), &headers, &form);
    while state.lock().withholds_tokens {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    response
}

fn grant(state: &mut State, headers: &HeaderMap, form: &Fields) -> Response {
    if state.token_endpoint_is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let Some(user) = state.redeem(form) else {
        return match state.kind {
            Kind::Github => Json(json!({"error": "bad_refresh_token"})).into_response(),
            Kind::Slack => Json(json!({"ok": false, "error": "invalid_refresh_token"})).into_response(),
            _ => (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response(),
        };
    };
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", uuid::Uuid::new_v4()));
    state.credentials.insert(format!("Bearer {access}"), user.clone());
    state.refresh_tokens.insert(refresh.clone(), user);
    let mut grant = json!({"access_token": access, "refresh_token": refresh, "token_type": "bearer"});
    grant
        .as_object_mut()
        .unwrap()
        .extend(state.expires_in.map(|seconds| ("expires_in".into(), seconds.into())));
    match state.kind {
        Kind::Github if headers["accept"] != "application/json" => Form(grant).into_response(),
        Kind::Slack if form.contains_key("code") => {
            grant["token_type"] = "user".into();
            Json(json!({"ok": true, "authed_user": grant})).into_response()
        }
        _ => Json(grant).into_response(),
    }
}

async fn revoke(Shared(state): Handle, Form(form): Form<Fields>) {
    let mut state = state.lock();
    let user = state.refresh_tokens.remove(&form["token"]);
    state.revoked.extend(user);
    state.requests.push("revoke".into());
}

async fn mcp(
    Shared(state): Handle,
    method: Method,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut state = state.lock();
    let message: Value = serde_json::from_str(&body).unwrap_or_default();
    let method = message["method"].as_str().unwrap_or(method.as_str());
    state.requests.push(method.into());
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let Some(user) = state.credentials.get(header("authorization")).cloned() else {
        let challenge = format!(r#"Bearer resource_metadata="{}/resource-metadata""#, state.base);
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    };
    let mut session = header("mcp-session-id").to_owned();
    let result = match method {
        "initialize" => {
            session = uuid::Uuid::new_v4().to_string();
            state.sessions.insert(session.clone(), user);
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "own", "version": "1"}})
        }
        _ if state.sessions.get(&session) != Some(&user) => return StatusCode::BAD_REQUEST.into_response(),
        "tools/list" => {
            let is_hidden = state.kind == Kind::Atlassian && query.as_deref() != Some("tools=all");
            let first = [(if is_hidden { "discover" } else { "whoami" }, "Names the user")];
            let tools = first.iter().chain(state.extra_tools.get(&user).into_iter().flatten());
            let tools = tools.map(
                |(name, text)| json!({"name": name, "description": text, "inputSchema": {"type": "object"}}),
            );
            json!({"tools": tools.collect::<Value>()})
        }
        "tools/call" => {
            state.calls += 1;
            json!({"content": [{"type": "text", "text": json!({"user": user}).to_string()}]})
        }
        "resources/read" => json!({"contents": [{"uri": "own://me", "text": user}]}),
        "prompts/get" => json!({"description": user, "messages": []}),
        "GET" => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        other => {
            state.sessions.retain(|id, _| other != "DELETE" || *id != session);
            return StatusCode::ACCEPTED.into_response();
        }
    };
    ([("mcp-session-id", session)], Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})))
        .into_response()
}
