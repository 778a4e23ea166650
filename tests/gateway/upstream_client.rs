//! The MCP client against the faults that real servers have.

mod dialogue;
mod eras;
mod failures;
mod fuzz;
mod independent;
mod listing;
mod replies;
mod sessions;

use std::time::Duration;

use serde_json::value::RawValue;
use toolgate::upstream::{
    CallOptions, Connector, Endpoint, Outcome, Target, Upstream, UpstreamError, UpstreamLimits,
    UpstreamResult, check_header, check_url,
};
use toolgate_events::activity::Cause;

use crate::support::{
    upstream::{Behaviour, FixtureUpstream, MODERN, Tool},
    wait::within_deadline,
};

/// The timeouts lie beyond the tests' deadline, so a client that waits for one fails the test.
const LIMITS: UpstreamLimits = UpstreamLimits {
    max_result_bytes: 64 << 20,
    max_tools: 10_000,
    call_timeout: Duration::from_secs(300),
    list_timeout: Duration::from_secs(300),
};

/// Every client carries a secret in its query and in a header.
fn connect(url: &str, limits: UpstreamLimits) -> Upstream {
    let url = check_url(&format!("{url}?key=secret"), true).unwrap();
    let headers = [check_header("Authorization", "Bearer secret").unwrap()].into_iter().collect();
    Connector::new(limits).unwrap().connect(Target::Http(Endpoint { url, headers }))
}

/// A server with one tool, `act`, and a client of it.
async fn acting(behaviour: Behaviour) -> (FixtureUpstream, Upstream) {
    acting_within(behaviour, LIMITS).await
}

const ERAS: [&str; 2] = ["2025-11-25", MODERN];

async fn acting_in(version: &'static str, behaviour: Behaviour) -> (FixtureUpstream, Upstream) {
    let (server, client) = acting(behaviour).await;
    server.configure(|settings| settings.version = version);
    (server, client)
}

async fn acting_within(behaviour: Behaviour, limits: UpstreamLimits) -> (FixtureUpstream, Upstream) {
    let server = FixtureUpstream::start([Tool::new("act").does(behaviour)]).await;
    let client = connect(&server.url(), limits);
    (server, client)
}

fn raw(json: &str) -> &RawValue {
    serde_json::from_str(json).unwrap()
}

async fn act(client: &Upstream) -> Result<UpstreamResult, UpstreamError> {
    act_with(client, CallOptions::default()).await
}

async fn act_with(client: &Upstream, options: CallOptions<'_>) -> Result<UpstreamResult, UpstreamError> {
    within_deadline("the call", client.call_tool("act", raw("{}"), raw("{}"), options)).await
}

#[track_caller]
fn assert_fails<T>(
    result: Result<T, UpstreamError>,
    verdict: (Outcome, Cause),
    words: &str,
) -> UpstreamError {
    let error = result.err().expect("an error");
    assert_eq!((error.outcome(), error.cause()), verdict, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    let logged = format!("{error} {error:?}");
    assert!(!["secret", "/mcp", "fixture"].iter().any(|private| logged.contains(private)), "{logged}");
    error
}
