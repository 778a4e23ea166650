//! The ways in which calls are totalled. Members times actions would be nearly as many rows as calls, so
//! each slice fixes or ignores one of the two and is keyed by the other. A question reads one slice.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::activity::ActivityItem;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slice<'a> {
    /// Everyone's calls, by target.
    Targets,
    /// One member's calls, by target.
    TargetsOf(&'a str),
    /// By member, the calls to a server, to an action, or with an empty name to anything.
    MembersAt(&'a str),
}

/// One key's tally in a rollup, left encoded until it is needed.
#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    pub kind: u8,
    pub key: &'a str,
    pub tally: &'a [u8],
}

/// What a call was made to: `server.tool`, or as much of that as is known, or a model.
pub fn target(call: &ActivityItem) -> &str {
    call.action.as_deref().or(call.server.as_deref()).or(call.model.as_deref()).unwrap_or_default()
}

impl<'a> Slice<'a> {
    /// The slices that count a call, each with the call's key in it.
    pub fn counting(call: &'a ActivityItem, member: &'a str) -> impl Iterator<Item = (Self, &'a str)> {
        let places = [Some(""), call.server.as_deref(), call.action.as_deref()].into_iter().flatten();
        [(Self::Targets, target(call)), (Self::TargetsOf(member), target(call))]
            .into_iter()
            .chain(places.map(move |place| (Self::MembersAt(place), member)))
    }

    /// The member and the target that a key stands for. What the slice ignores is empty.
    pub fn meaning(self, key: &'a str) -> (&'a str, &'a str) {
        match self {
            Self::Targets => ("", key),
            Self::TargetsOf(member) => (member, key),
            Self::MembersAt(target) => (key, target),
        }
    }
}

impl fmt::Display for Slice<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Targets => formatter.write_str("all"),
            Self::TargetsOf(member) => write!(formatter, "of {member}"),
            Self::MembersAt(target) => write!(formatter, "at {target}"),
        }
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("text and integers always encode")
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> sqlx::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| sqlx::Error::Decode(error.into()))
}
