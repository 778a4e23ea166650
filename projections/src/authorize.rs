//! Who may call what. Search, execution and replay all ask here, so they cannot disagree.

use std::sync::Arc;

use toolgate_events::{
    MemberId, ProjectName, Revision, Timestamp, TokenId,
    activity::{Denial, ReadKind},
    control::{Permission, Scope, TokenKind},
};

use crate::control::{Account, ControlView, Definition, Listing, Member, Server, Standing, Token, Tool};

/// A member, narrowed to one project if their token is.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub member: &'a Member,
    pub project: Option<&'a ProjectName>,
}

/// A caller's way to a server. It says nothing yet about any tool.
#[derive(Clone, Copy, Debug)]
pub struct Reach<'a> {
    server: &'a Arc<Server>,
    caller: Caller<'a>,
    account: Option<&'a Account>,
    project: Option<&'a ProjectName>,
}

/// Proof that a caller may call a tool. Only this module makes one, and no upstream is called without one.
#[derive(Clone, Copy, Debug)]
pub struct Permit<'a> {
    reach: Reach<'a>,
    tool: &'a Tool,
}

/// Proof that a caller may list and read a server's resources, or its prompts.
#[derive(Clone, Copy, Debug)]
pub struct ReadPermit<'a>(Reach<'a>);

/// Whether the holder of an MCP token may read this `kind` of thing from `server`, by the rules in `view` at time `at`.
pub fn authorize_read<'a>(
    view: &'a ControlView,
    token: TokenId,
    server: &str,
    kind: ReadKind,
    at: Timestamp,
) -> Result<ReadPermit<'a>, Denial> {
    let caller = Caller::holding(view, token, TokenKind::Mcp, at)?;
    let server = view.servers.get(server).ok_or(Denial::UnknownAction)?;
    let reach = caller.reach(server)?;
    let allowed = match kind {
        ReadKind::Resource => server.config.resources,
        ReadKind::Prompt => server.config.prompts,
    };
    if !allowed {
        Err(Denial::ActionNotAllowed)
    } else if reach.needs_account() {
        Err(Denial::AccountMissing)
    } else {
        Ok(ReadPermit(reach))
    }
}

/// Whether the holder of `token` may call `action` (`server.tool`), by the rules in `view` at time `at`.
pub fn authorize<'a>(
    view: &'a ControlView,
    token: TokenId,
    action: &str,
    at: Timestamp,
) -> Result<Permit<'a>, Denial> {
    Caller::of_tools(view, token, at)?.permit(view, action)
}

impl<'a> Caller<'a> {
    /// Whoever holds `token`, if it opens a door of this `kind` at time `at`.
    pub fn holding(
        view: &'a ControlView,
        token: TokenId,
        kind: TokenKind,
        at: Timestamp,
    ) -> Result<Self, Denial> {
        let Token { issued: token, revoked, .. } = &**view.tokens.get(&token).ok_or(Denial::TokenRevoked)?;
        let member = view.members.get(&token.member).ok_or(Denial::TokenRevoked)?;
        if member.config.disabled {
            Err(Denial::MemberDisabled)
        } else if *revoked {
            Err(Denial::TokenRevoked)
        } else if token.kind != kind {
            Err(Denial::WrongTokenKind)
        } else if token.expires_at.is_some_and(|expiry| expiry <= at) {
            Err(Denial::TokenExpired)
        } else {
            Ok(Self { member, project: token.project.as_ref() })
        }
    }

    /// Whoever acts in person with `token`: through the API or a browser. An agent's token is no person's.
    pub fn in_person(view: &'a ControlView, token: TokenId, at: Timestamp) -> Option<Self> {
        [TokenKind::Api, TokenKind::Browser]
            .into_iter()
            .find_map(|kind| Self::holding(view, token, kind, at).ok())
    }

    /// Whoever may call tools with `token`: an agent, or a member in the Playground. It opens no door by itself.
    pub fn of_tools(view: &'a ControlView, token: TokenId, at: Timestamp) -> Result<Self, Denial> {
        match Self::holding(view, token, TokenKind::Mcp, at) {
            Err(Denial::WrongTokenKind) => Self::holding(view, token, TokenKind::Browser, at),
            held => held,
        }
    }

    /// The permit for `action` (`server.tool`).
    pub fn permit(self, view: &'a ControlView, action: &str) -> Result<Permit<'a>, Denial> {
        let (server, tool) = action.split_once('.').ok_or(Denial::UnknownAction)?;
        self.reach(view.servers.get(server).ok_or(Denial::UnknownAction)?)?.find(tool)
    }

    pub fn reach(self, server: &'a Arc<Server>) -> Result<Reach<'a>, Denial> {
        if !self.member.has(Permission::McpUse) {
            return Err(Denial::PermissionMissing);
        }
        let project = self.project_at(server)?;
        Ok(Reach { server, caller: self, account: server.accounts.get(&self.member.id), project })
    }

    /// The project through which the server is open to this caller, unless it is open to all.
    pub fn project_at(self, server: &'a Server) -> Result<Option<&'a ProjectName>, Denial> {
        let (open_to, joined) = (&server.config.projects, &self.member.projects);
        match (self.project, open_to) {
            (Some(own), _) if joined.contains(own) && open_to.includes(own) => Ok(Some(own)),
            (Some(_), _) => Err(Denial::NoProjectAccess),
            (None, Scope::All) => Ok(None),
            (None, Scope::Only(projects)) => {
                projects.intersection(joined).next().map(Some).ok_or(Denial::NoProjectAccess)
            }
        }
    }

    /// The servers that are open to this caller, by name.
    pub fn reaches(self, view: &'a ControlView) -> impl Iterator<Item = Reach<'a>> {
        view.servers.values().filter_map(move |server| self.reach(server).ok())
    }
}

impl<'a> Reach<'a> {
    pub fn server(self) -> &'a Arc<Server> {
        self.server
    }

    /// The project that a call this way is recorded under.
    pub fn project(self) -> Option<&'a ProjectName> {
        self.project
    }

    pub fn member(self) -> MemberId {
        self.caller.member.id
    }

    /// The caller's own account at a personal server, working or not.
    pub fn account(self) -> Option<&'a Account> {
        self.account
    }

    /// Whether the server offers the caller nothing until they connect, or reconnect, their account.
    pub fn needs_account(self) -> bool {
        self.server.is_personal() && self.account.is_none_or(|account| account.credential.is_none())
    }

    /// The tools that the caller's credential is offered, allowed or not.
    pub fn listing(self) -> &'a Listing {
        static NOTHING: Listing = Listing::EMPTY;
        if !self.server.is_personal() {
            return &self.server.tools;
        }
        let working = self.account.filter(|account| account.credential.is_some());
        working.and_then(|account| self.server.listing_of(account)).unwrap_or(&NOTHING)
    }

    /// The permit for one tool. Without an account the answer is the same for every name.
    pub fn find(self, tool: &str) -> Result<Permit<'a>, Denial> {
        if self.needs_account() {
            return Err(Denial::AccountMissing);
        }
        self.permit(self.listing().get(tool).ok_or(Denial::UnknownAction)?)
    }

    /// Every action on this server that the caller may call, by name.
    pub fn permits(self) -> impl Iterator<Item = Permit<'a>> {
        self.listing().values().filter_map(move |tool| self.permit(tool).ok())
    }

    fn permit(self, tool: &'a Tool) -> Result<Permit<'a>, Denial> {
        match tool.standing {
            Standing::Allowed => Ok(Permit { reach: self, tool }),
            Standing::NotAllowed => Err(Denial::ActionNotAllowed),
            Standing::Held => Err(Denial::DefinitionHeld),
        }
    }
}

impl<'a> ReadPermit<'a> {
    pub fn reach(self) -> Reach<'a> {
        self.0
    }
}

impl<'a> Permit<'a> {
    pub fn reach(self) -> Reach<'a> {
        self.reach
    }

    pub fn server(self) -> &'a Arc<Server> {
        self.reach.server
    }

    pub fn project(self) -> Option<&'a ProjectName> {
        self.reach.project
    }

    pub fn definition(self) -> &'a Arc<Definition> {
        &self.tool.definition
    }

    /// The action's name as agents know it: `server.tool`.
    pub fn action(self) -> String {
        format!("{}.{}", self.server().name, self.definition().name)
    }

    /// The earliest revision whose selections of this action still hold.
    pub fn since(self) -> Revision {
        let of_account = self.reach.account.map_or(0, |account| account.since(&self.definition().name));
        let Caller { member, project } = self.reach.caller;
        self.tool.since.max(of_account).max(member.reaches_since(self.server(), project))
    }
}
