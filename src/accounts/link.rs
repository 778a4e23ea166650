//! Connect links. Making one writes nothing: it is signed for one member, and the log records its use.

use std::time::Duration;

use toolgate_events::{MemberId, Revision, Timestamp, now};
use toolgate_projections::control::Server;

use crate::{browser::same_secret, commands::CommandError, gateway::Gateway, log::Log};

pub const CALLBACK_PATH: &str = "/oauth/callback";
const LIFETIME: Duration = Duration::from_mins(10);

pub fn connect_link(gateway: &Gateway, server: &Server, member: MemberId) -> String {
    let code = code(&gateway.log, server, member, (now() + LIFETIME).timestamp());
    format!("{}/connect/{}?link={code}", gateway.public_url, server.name)
}

/// Holds if the link was made for this member, and they have not used it or any other since.
pub(super) fn check(
    log: &Log,
    server: &Server,
    member: MemberId,
    link: &str,
    at: Timestamp,
) -> Result<(), CommandError> {
    let expiry = link.split_once('.').and_then(|(expiry, _)| expiry.parse().ok());
    match expiry {
        Some(expiry) if at.timestamp() < expiry && same_secret(link, &code(log, server, member, expiry)) => {
            Ok(())
        }
        _ => Err(CommandError::Invalid(
            "this link has expired, was used already, or was made for another member; ask for a new one"
                .into(),
        )),
    }
}

fn code(log: &Log, server: &Server, member: MemberId, expiry: i64) -> String {
    let last_use: Revision = server.attempts.get(&member).map_or(0, |attempt| attempt.revision);
    let signed = format!("connect {} {member} {last_use} {expiry}", server.config.connection);
    format!("{expiry}.{}", log.token_hash(&signed))
}
