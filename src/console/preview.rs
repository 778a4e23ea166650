//! What a change would have denied, shown before it is made.

use askama::Template;
use toolgate_events::ServerName;

use super::{Fields, Frame, Names, show};
use crate::{
    audit::what_if::{WouldDeny, would_deny},
    browser::{Page, Session, render},
    commands::{Command, Committed, Rehearsal},
};

const DAYS: u16 = 7;

/// A form that was sent by its Preview button.
pub struct Draft<'a> {
    pub frame: Frame,
    pub form: &'a Fields,
    /// Such as "a change to github".
    pub what: String,
    /// The one server that it concerns, if there is one.
    pub server: Option<ServerName>,
    pub back: String,
}

#[derive(Template)]
#[template(path = "preview.html")]
struct Preview<'a> {
    frame: Frame,
    form: &'a Fields,
    what: String,
    back: String,
    found: WouldDeny,
    names: Names,
}

impl Draft<'_> {
    pub async fn preview<F: Future<Output = Committed>>(
        self,
        session: &Session,
        command: Command,
        run: impl FnOnce(Command) -> F,
    ) -> Page {
        let (Self { frame, form, what, server, back }, log) = (self, &session.gateway.log);
        let rehearsal = Rehearsal::new(log.clone());
        let before = rehearsal.view();
        let after = run(command.rehearsed(&rehearsal)).await?;
        let found = would_deny(log, (&before, &after), DAYS, server).await?;
        let names = Names::of(session, found.items.iter().map(|call| call.actor.member).collect()).await?;
        render(Preview { frame, form, what, back, found, names })
    }
}
