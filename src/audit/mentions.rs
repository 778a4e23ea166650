//! Which servers, members and projects the control events name, and at which revisions.

use std::collections::HashMap;

use serde_json::json;
use tokio::sync::Mutex;
use toolgate_events::{ControlEvent, Recorded, Revision};
use toolgate_projections::ControlView;

use super::history::Fields;
use crate::log::{Log, LogError};

/// Made when it is first asked for, and brought up to date each time.
#[derive(Default)]
pub struct Mentions(Mutex<Index>);

#[derive(Default)]
struct Index {
    through: Revision,
    revisions: HashMap<(String, String), Vec<Revision>>,
}

impl Mentions {
    /// Oldest first.
    pub(super) async fn of(
        &self,
        log: &Log,
        (kind, name): &(&str, String),
    ) -> Result<Vec<Revision>, LogError> {
        let mut index = self.0.lock().await;
        if index.through < log.control().view().revision {
            let mut past = log.control().past(|view| view.revision <= index.through);
            while let Some(Recorded { sequence, event }) = past.next().await? {
                if sequence <= index.through {
                    continue;
                }
                for (kind, name) in about(&event.data, past.view()) {
                    if let Some(name) = name.as_str().filter(|_| kind != "token") {
                        index.revisions.entry((kind, name.into())).or_default().push(sequence);
                    }
                }
                index.through = sequence;
            }
        }
        Ok(index.revisions.get(&(kind.to_string(), name.clone())).cloned().unwrap_or_default())
    }
}

/// An event about a token is also about its member and its project.
pub(super) fn about(event: &ControlEvent, view: &ControlView) -> Fields {
    let named = match event {
        ControlEvent::DefinitionsStored(_) => return Fields::new(),
        ControlEvent::TokenRevoked(revoked) => {
            json!(view.tokens.get(&revoked.token).map(|token| &token.issued))
        }
        event => json!(event),
    };
    let kinds = ["server", "member", "project", "token"].into_iter();
    kinds.filter_map(|kind| Some((kind.into(), named.get(kind)?.clone()))).collect()
}
