//! Makes sure that someone can administer the gateway: on its first start, and after the last admin token is gone.

use std::{path::Path, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use toolgate_events::{
    MemberId, TokenId,
    control::{Permission, Role, TokenKind},
    now,
};
use toolgate_projections::Caller;
use uuid::Uuid;

use super::{
    Command, Precondition,
    members::NewMember,
    tokens::{self, NewToken},
};
use crate::{
    gateway::settings::{DataFolder, secret_variable},
    log::{Log, write_private},
};

pub const ADMIN_TOKEN_VARIABLE: &str = "TOOLGATE_ADMIN_TOKEN";
const CLAIM: &str = "admin";

/// The token that the operator chose for the first admin, if any.
pub fn chosen_admin_token() -> anyhow::Result<Option<SecretString>> {
    let Some(chosen) = secret_variable(ADMIN_TOKEN_VARIABLE) else { return Ok(None) };
    let token = chosen.expose_secret().trim();
    let usable = token.len() >= 32 && token.bytes().all(|byte| byte.is_ascii_graphic());
    anyhow::ensure!(usable, "{ADMIN_TOKEN_VARIABLE} must be 32 or more ASCII characters, with no spaces");
    Ok(Some(token.into()))
}

pub async fn ensure_admin(log: &Log, data_dir: &Path, chosen: Option<SecretString>) -> anyhow::Result<()> {
    if has_admin(log) {
        return Ok(());
    }
    if !log.fleet().is_shared() {
        return create_admin(log, data_dir, chosen).await;
    }
    // Nodes that start together take turns, and all but the first find nothing left to do.
    let claims = log.claims("TOOLGATE_STARTS", "toolgate.starts.", Duration::from_hours(1)).await?;
    let take_turn = || async {
        while !has_admin(log) {
            let id = Uuid::new_v4();
            match claims.claim(CLAIM, id).await? {
                None => {
                    if !has_admin(log) {
                        create_admin(log, data_dir, chosen.clone()).await?;
                    }
                    claims.free(CLAIM, id).await?;
                }
                // This node's own is from a try that failed.
                Some(holder) if holder.node == log.node() || !log.fleet().is_live(holder.node).await? => {
                    claims.free(CLAIM, holder.id).await?;
                }
                Some(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        anyhow::Ok(())
    };
    log.patiently(take_turn).await
}

fn has_admin(log: &Log) -> bool {
    let view = log.control().view();
    let mut callers =
        view.tokens.keys().filter_map(|id| Caller::holding(&view, *id, TokenKind::Api, now()).ok());
    callers.any(|caller| caller.member.has(Permission::Admin))
}

pub async fn create_admin(log: &Log, data_dir: &Path, chosen: Option<SecretString>) -> anyhow::Result<()> {
    let view = log.control().view();
    let command = || Command::new(log.clone(), None, Precondition::default());
    let admin = match view.members.values().find(|member| member.has(Permission::Admin)) {
        Some(admin) => admin.id,
        None => {
            let id = MemberId::generate();
            let new =
                NewMember { name: "admin".into(), email: None, role: Some(Role::Admin), permissions: None };
            command().add_member(id, new).await?;
            id
        }
    };
    // The chosen token counts only on a first start: later it may be the very one that was revoked.
    let secret = match chosen.filter(|_| view.tokens.is_empty()) {
        Some(chosen) => chosen,
        None => generate_into(&data_dir.join(DataFolder::ADMIN_TOKEN_FILE))?,
    };
    let new = NewToken {
        kind: TokenKind::Api,
        name: "admin".into(),
        member: Some(admin),
        project: None,
        expires_at: None,
        models: None,
        budget: None,
    };
    command().issue_token(TokenId::generate(), &secret, new).await?;
    Ok(())
}

/// The file comes before the event, so that no crash leaves a token that nobody knows.
fn generate_into(path: &Path) -> anyhow::Result<SecretString> {
    let secret = tokens::generate(TokenKind::Api);
    write_private(path, secret.expose_secret())?;
    tracing::info!("issued an admin token into {}", path.display());
    Ok(secret)
}
