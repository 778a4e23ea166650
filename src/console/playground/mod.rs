//! The Playground: a member tries actions by hand or through a model, and approves each one first.

mod chat;
mod elsewhere;
mod fields;
mod form;
mod gate;
mod outcome;
mod page;
mod search;
mod thread;

use std::sync::Arc;

use axum::{
    Extension, Router,
    routing::{get, post},
};
use toolgate_events::{ContextId, CorrelationId};

use crate::{
    browser::Session,
    gateway::Gateway,
    log::LogError,
    mcp::{Conversation, Offer},
};

const HOME: &str = "/playground";

pub fn routes(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let threads = Extension(Arc::<thread::Threads>::default());
    let of_threads = Router::new()
        .route("/playground/{thread}", get(page::show))
        .route("/playground/{thread}/message", post(page::say))
        .route("/playground/{thread}/decision", post(page::decide))
        .route("/playground/{thread}/images/{entry}/{image}", get(page::image))
        .route_layer(threads.clone());
    Router::new()
        .route(HOME, get(search::show))
        .route("/playground/action", get(form::show).post(form::submit))
        .route("/playground/chat", get(page::offer_chat))
        .route_layer(threads)
        .merge(elsewhere::at_home(of_threads, gateway))
}

/// The helpers, as an agent of this member's would have them.
async fn helpers(
    session: &Session,
    context: ContextId,
    correlation: Option<CorrelationId>,
) -> Result<Conversation, LogError> {
    let (gateway, actor) = (session.gateway.clone(), session.actor);
    if gateway.contexts.enter(actor, context).await.is_none() {
        gateway.contexts.begin(actor, context).await?;
    }
    let context = gateway.contexts.enter(actor, context).await;
    Ok(Conversation { gateway, actor, offer: Offer::Helpers, context, session: correlation })
}
