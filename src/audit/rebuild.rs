//! Builds every projection again from the log, while the gateway serves.

use serde::Serialize;
use toolgate_events::{SessionEvent, Stream, now};
use toolgate_projections::SessionView;
use utoipa::ToSchema;

use crate::{
    gateway::Gateway,
    http::Problem,
    log::{LogError, Start},
};

/// The sequence up to which each stream was replayed.
#[derive(Serialize, ToSchema)]
pub struct Rebuilt {
    /// Of the control stream.
    revision: u64,
    sessions: u64,
    activity: u64,
}

/// The Activity database is replaced. The views in memory, which every start builds anew, are folded beside
/// the live ones, since calls depend on those.
pub async fn rebuild(gateway: &Gateway) -> Result<Rebuilt, Problem> {
    let (log, live) = (&gateway.log, gateway.view());
    let mut past = log.control().past(|_| false);
    while past.view().revision < live.revision && past.next().await?.is_some() {}
    if *past.view() != *live {
        return Err(LogError::Halted("the control stream no longer gives the rules in force".into()).into());
    }

    let (mut reader, view) = (log.read::<SessionEvent>(Start::After(0)), SessionView::default());
    let sessions = loop {
        let batch = reader.next_patiently().await?;
        batch.events.iter().for_each(|recorded| view.apply(&recorded.event));
        view.sweep(now());
        if batch.caught_up {
            break batch.position;
        }
    };

    let activity = log.head(Stream::Activity).await?;
    gateway.timeline.rebuild(activity).await?;
    Ok(Rebuilt { revision: live.revision, sessions, activity })
}
