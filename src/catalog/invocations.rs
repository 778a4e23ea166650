//! Fetches the history of a server that is a hosted agent.

use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::timeout;
use toolgate_projections::control::Server;

use super::{Catalog, Connection, LinkError};
use crate::{agent::Invocations, http::Problem, upstream::Target};

const PATIENCE: Duration = Duration::from_secs(10);

impl Catalog {
    /// The feed lies beside the agent's `/mcp`, under the same token. Nothing but its known fields is passed on.
    pub async fn invocations(&self, server: &Server) -> Result<Invocations, Problem> {
        let connection: Option<Connection> = self.log.vault().get(server.config.connection).await?;
        let target =
            connection.ok_or_else(|| failed(LinkError::Replaced))?.target(self.permitted).map_err(failed)?;
        let Target::Http(mut endpoint) = target else { return Err(no_agent()) };
        let base = endpoint.url.path().trim_end_matches('/').strip_suffix("/mcp").ok_or_else(no_agent)?;
        endpoint.url.set_path(&format!("{base}/invocations"));
        let fetch = async {
            let reply = self.connector.poster().get(endpoint).await.map_err(failed)?;
            match reply.status().as_u16() {
                200 if !reply.is_event_stream() => {
                    serde_json::from_slice(&reply.whole().await.map_err(failed)?).map_err(|_| no_agent())
                }
                status @ (401 | 403) => {
                    Err(failed(format_args!("it refused the credential (HTTP {status})")))
                }
                status @ (429 | 500..) => Err(failed(format_args!("it answered HTTP {status}"))),
                _ => Err(no_agent()),
            }
        };
        timeout(PATIENCE, fetch)
            .await
            .map_err(|_| failed(format_args!("no answer came within {PATIENCE:?}")))?
    }
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    let detail = format!("the agent's history could not be fetched: {cause}");
    Problem::new(StatusCode::BAD_GATEWAY, "agent_unavailable", detail)
}

fn no_agent() -> Problem {
    Problem::new(StatusCode::CONFLICT, "not_an_agent", "this server has no /invocations beside its /mcp")
}
