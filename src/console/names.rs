//! Members' names, which only the vault has.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;
use toolgate_events::MemberId;
use toolgate_projections::ControlView;

use super::Fields;
use crate::{browser::Session, commands::members::Profile, log::LogError};

/// How many are asked of the vault at once.
const BATCH: usize = 256;

pub struct Names(HashMap<MemberId, Profile>);

impl Names {
    pub async fn of(session: &Session, members: Vec<MemberId>) -> Result<Self, LogError> {
        let present = members.iter().filter_map(|id| session.view.members.get(id));
        let wanted =
            Vec::from_iter(BTreeSet::from_iter(present.map(|member| (member.id, member.config.profile))));
        let mut names = HashMap::new();
        for batch in wanted.chunks(BATCH) {
            let mut reads = Vec::new();
            for (_, profile) in batch {
                reads.push(session.gateway.log.vault().get::<Profile>(*profile));
            }
            let profiles = try_join_all(reads).await?;
            names.extend(batch.iter().zip(profiles).filter_map(|((id, _), profile)| Some((*id, profile?))));
        }
        Ok(Self(names))
    }

    /// The members of `view` that the query's search finds, by name.
    pub async fn search(
        session: &Session,
        view: &ControlView,
        query: &Fields,
    ) -> Result<(Self, Vec<MemberId>), LogError> {
        let mut members: Vec<_> = view.members.keys().copied().collect();
        let names = Self::of(session, members.clone()).await?;
        members.retain(|id| query.finds(&[&names.name(id), names.email(id)]));
        members.sort_by_cached_key(|id| names.name(id).to_lowercase());
        Ok((names, members))
    }

    /// A removed member's name is erased, so the end of their id tells them apart.
    pub fn name(&self, id: &MemberId) -> String {
        let removed = || format!("Removed member {:08x}", id.0.as_u128() as u32);
        self.0.get(id).map_or_else(removed, |profile| profile.name.clone())
    }

    pub fn email(&self, id: &MemberId) -> &str {
        self.0.get(id).and_then(|profile| profile.email.as_deref()).unwrap_or_default()
    }
}
