//! Tells providers of the accounts that have ended, whichever command ended them.

use std::{collections::HashMap, mem, sync::Arc};

use tokio::sync::Semaphore;
use toolgate_events::{MemberId, SecretId, ServerName};

use super::{Accounts, Grant};

/// Removing a server ends all of its accounts at once.
const AT_ONCE: usize = 8;

type Known = HashMap<(ServerName, MemberId), (SecretId, Option<Grant>)>;

impl Accounts {
    /// Holds a copy of each grant, since the vault's is destroyed by the time that its account is seen to be gone.
    pub(super) async fn revoke_ended(self: Arc<Self>) {
        let (mut changes, mut known) = (self.log.control().changes(), Known::new());
        let slots = Arc::new(Semaphore::new(AT_ONCE));
        loop {
            let (view, mut earlier) = (self.log.control().view(), mem::take(&mut known));
            for server in view.servers.values() {
                for (member, account) in &server.accounts {
                    let key = (server.name.clone(), *member);
                    // A replaced grant is not revoked: at some providers that would end its successor too.
                    let grant = match (earlier.remove(&key), account.credential) {
                        (_, None) => continue,
                        (Some(kept), Some(id)) if kept.0 == id => kept,
                        (_, Some(id)) => (id, self.log.vault().get(id).await.ok().flatten()),
                    };
                    known.insert(key, grant);
                }
            }
            for (key, (id, grant)) in earlier {
                self.turns.remove_if(&key, |_, turn| Arc::strong_count(turn) == 1);
                let Some(Grant::Oauth(tokens)) = grant else { continue };
                let (this, slots, (server, member)) = (self.clone(), slots.clone(), key);
                tokio::spawn(self.work.to_the_end(async move {
                    let _slot = slots.acquire().await;
                    if this.is_first_to_revoke(id).await && let Err(error) = this.network.revoke(&tokens).await {
                        tracing::warn!(%server, %member, "a token was destroyed here, but not revoked: {error}");
                    }
                }));
            }
            drop(view);
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
