//! The command that sets how long calls are kept.

use toolgate_events::control::RetentionSet;

use super::{Command, CommandError, Committed};

const MAX_DAYS: u32 = 36_500;

impl Command {
    pub async fn set_retention(self, days: u32) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            precondition.check(view, view.revision)?;
            if !(1..=MAX_DAYS).contains(&days) {
                return Err(CommandError::Invalid(format!("retention_days: expected 1 to {MAX_DAYS}")));
            }
            Ok((days != view.retention_days).then(|| RetentionSet { days }.into()))
        })
        .await
    }
}
