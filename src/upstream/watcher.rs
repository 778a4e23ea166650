//! An upstream's background work: it keeps the standing stream and the subscriptions, and renews a session that is over.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::join;

use super::{backoff::Backoff, error::Fault, keeper::Keeper, session::Session};

const MAX_DELAY: Duration = Duration::from_secs(30);

pub async fn watch(keeper: Arc<Keeper>, mut session: Arc<Session>) {
    // One back-off paces both loops, so a server that forgets every session at once is not hammered.
    let mut backoff = Backoff::up_to(MAX_DELAY);
    loop {
        tokio::select! {
            biased;
            () = session.forgotten.cancelled() => {}
            _ = join(listen(&keeper, &session, &mut backoff), session.keep_subscribed()) => {}
        }
        session.watched.cancel();
        drop(session);
        session = loop {
            backoff.wait().await;
            if let Ok(renewed) = keeper.get().await {
                break renewed;
            }
        };
        // A server that lost its sessions has restarted, perhaps with other tools.
        keeper.inbox().anything_may_have_changed();
    }
}

/// Returns when the server turns out to offer no stream, or to have forgotten the session.
async fn listen(keeper: &Keeper, session: &Arc<Session>, backoff: &mut Backoff) {
    // Once there has been a stream, a refusal is taken for a passing one, such as a proxy's during a restart.
    let mut offered = false;
    loop {
        let opened = session.listen().await;
        session.watched.cancel();
        match opened {
            Ok(None) => return,
            Ok(Some(mut events)) => {
                offered = true;
                if session.unheard.swap(false, SeqCst) {
                    keeper.inbox().anything_may_have_changed();
                }
                session.attend(&mut events, None).await;
            }
            // A server without a route for GET answers the same, so the session is asked.
            Err(Fault::SessionForgotten | Fault::Status(400)) if session.is_gone().await => return,
            Err(
                Fault::SessionForgotten
                | Fault::WrongEndpoint(_)
                | Fault::Redirected(_)
                | Fault::Status(400 | 501),
            ) if !offered => return,
            Err(_) => {}
        }
        session.unheard.store(true, SeqCst);
        backoff.wait().await;
    }
}
