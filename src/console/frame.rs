//! What surrounds every page: who is signed in, and the pages that they may open.

use std::sync::Arc;

use toolgate_events::{
    MemberId,
    control::Permission::{self, ActivityAll, Admin, AuditRead, McpUse, ModelUse},
};
use toolgate_projections::control::Member;

use crate::{
    browser::{Notice, Session},
    commands::CommandError,
};

pub struct Link {
    pub path: &'static str,
    pub label: &'static str,
    /// Any one of these opens the page. With none, it is open to every member.
    needs: &'static [Permission],
    /// An SVG path, on a square of 24.
    pub icon: &'static str,
}

const ACTIVE: &[Permission] = &[McpUse, ModelUse, ActivityAll];

#[rustfmt::skip]
static LINKS: [Link; 8] = [
    Link { path: "/", label: "Agent tools", needs: &[], icon: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z" },
    Link { path: "/connect", label: "Connect an agent", needs: &[McpUse], icon: "M9 3v4M15 3v4M6 7h12v4a6 6 0 0 1-12 0zM12 17v4" },
    Link { path: "/servers", label: "Enable tools", needs: &[Admin], icon: "M8 6h8a6 6 0 0 1 0 12H8A6 6 0 0 1 8 6zM16 10a2 2 0 1 0 .01 0" },
    Link { path: "/playground", label: "Playground", needs: &[McpUse], icon: "M7 4l13 8-13 8z" },
    Link { path: "/activity", label: "Activity", needs: ACTIVE, icon: "M3 12h4l3-8 4 16 3-8h4" },
    Link { path: "/sessions", label: "Sessions", needs: ACTIVE, icon: "M4 6h8M8 12h9M13 18h7" },
    Link { path: "/audit", label: "Audit", needs: &[Admin, AuditRead], icon: "M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM9 12l2 2 4-4" },
    Link { path: "/settings", label: "Settings", needs: &[Admin], icon: "M4 7h16M4 17h16M9 4v6M15 14v6" },
];

pub struct Frame {
    pub id: MemberId,
    /// The member's name.
    pub member: String,
    pub csrf: String,
    pub links: Vec<&'static Link>,
    pub current: &'static str,
    rights: Arc<Member>,
}

impl Frame {
    /// For a page under the link to `current`. It refuses a member who is not shown that link.
    pub async fn of(session: &Session, current: &'static str) -> Result<Self, Notice> {
        let rights = session.view.members[&session.actor.member].clone();
        let (links, closed): (Vec<_>, Vec<_>) = LINKS
            .iter()
            .partition(|link| link.needs.is_empty() || link.needs.iter().any(|need| rights.has(*need)));
        if let Some(link) = closed.iter().find(|link| link.path == current) {
            return Err(CommandError::Forbidden(link.needs[0]).into());
        }
        Ok(Self {
            id: rights.id,
            member: session.name().await?,
            csrf: session.csrf(),
            links,
            current,
            rights,
        })
    }

    pub fn has(&self, permission: Permission) -> bool {
        self.rights.has(permission)
    }

    pub fn sees_by_project(&self) -> bool {
        self.has(ActivityAll) && !self.has(Admin)
    }
}
