//! The operator's choice of an OpenID provider, and what its groups give.

use std::str::FromStr;

use clap::Args;
use toolgate_events::{ProjectName, control::Role};
use url::Url;

use crate::gateway::settings::web_url;

#[derive(Args, Debug)]
#[command(next_help_heading = "Single sign-on")]
pub struct SsoSettings {
    /// An OpenID Connect provider. Register PUBLIC_URL/sso/callback there
    #[arg(long, env = "TOOLGATE_OIDC_ISSUER", value_parser = web_url, requires = "oidc_client_id")]
    pub oidc_issuer: Option<Url>,
    /// The gateway's client id there. Its secret is read from TOOLGATE_OIDC_CLIENT_SECRET
    #[arg(long, env = "TOOLGATE_OIDC_CLIENT_ID", requires = "oidc_issuer")]
    pub oidc_client_id: Option<String>,
    /// The scopes to ask for, besides openid
    #[arg(long, env = "TOOLGATE_OIDC_SCOPES", default_value = "email profile")]
    pub oidc_scopes: String,
    /// The claim that lists a person's groups
    #[arg(long, env = "TOOLGATE_OIDC_GROUPS_CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// GROUP=role:ROLE or GROUP=project:PROJECT; repeat it, or separate several with semicolons. The group * is everyone
    #[arg(long, env = "TOOLGATE_OIDC_GROUP", value_delimiter = ';', requires = "oidc_issuer")]
    pub oidc_group: Vec<Mapping>,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub group: String,
    pub role: Option<Role>,
    pub project: Option<ProjectName>,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "expected GROUP=project:PROJECT, or GROUP=role: and member, auditor or admin";
        let (group, gift) = text.trim().rsplit_once('=').ok_or(USAGE)?;
        let (role, project) = match gift.split_once(':') {
            Some(("role", role)) => (Some(serde_json::from_value(role.into()).map_err(|_| USAGE)?), None),
            Some(("project", project)) => (None, Some(project.parse().map_err(|_| USAGE)?)),
            _ => return Err(USAGE),
        };
        Ok(Self { group: group.into(), role, project })
    }
}
