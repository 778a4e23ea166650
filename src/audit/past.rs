//! The rules as they were at a past time or revision.

use std::{str::FromStr, sync::Arc};

use serde::Deserialize;
use toolgate_events::{Revision, Timestamp, now};
use toolgate_projections::{Caller, ControlView, activity::ActivityItem, control::Definition};

use crate::log::{Log, LogError};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Moment {
    Revision(Revision),
    Time(Timestamp),
}

impl Moment {
    pub fn is_to_come(self, present: &ControlView) -> bool {
        match self {
            Self::Revision(revision) => revision > present.revision,
            Self::Time(time) => time > now().max(present.time),
        }
    }

    /// Control times never decrease, so this holds up to some revision and of none after it.
    fn has_seen(self, view: &ControlView) -> bool {
        match self {
            Self::Revision(revision) => view.revision <= revision,
            Self::Time(time) => view.time <= time,
        }
    }
}

/// The rules in force at `moment`, and the time by which tokens' expiry is judged then.
pub async fn rules_at(log: &Log, moment: Moment) -> Result<(ControlView, Timestamp), LogError> {
    let mut view = ControlView::clone(&log.control().view());
    if !moment.has_seen(&view) {
        let mut past = log.control().past(|view| moment.has_seen(view));
        view = past.view().clone();
        while past.next().await?.is_some() && moment.has_seen(past.view()) {
            view = past.view().clone();
        }
    }
    let time = if let Moment::Time(time) = moment { time } else { view.time };
    Ok((view, time))
}

/// The definition that a call was checked against. `None` if the caller was not offered the action.
/// A call passes only while the listed definition is the one that its agent was shown.
pub async fn definition_of(log: &Log, call: &ActivityItem) -> Result<Option<Arc<Definition>>, LogError> {
    let (view, _) = rules_at(log, Moment::Revision(call.revision)).await?;
    let offered = || {
        let member = view.members.get(&call.member?)?;
        let permit = Caller { member, project: None }.permit(&view, call.action.as_ref()?);
        Some(permit.ok()?.definition().clone())
    };
    Ok(offered())
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text.parse().map(Self::Revision).or_else(|_| text.parse().map(Self::Time)))
            .map_err(|_| "expected a revision, or a time with its zone such as 2027-01-02T09:00:00Z")
    }
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
