//! Commands on servers: where they are, who reaches them, and which of their tools are allowed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;
use toolgate_events::{
    Digest, ProjectName, SecretId, ServerName, ToolName,
    control::{
        AuthKind, DefinitionsAccepted, Scope, ScopeSchema, ServerAdded, ServerConfig, ServerRemoved,
        ServerUpdated,
    },
};
use toolgate_projections::{
    ControlView,
    control::{Server, Standing, secrets},
};
use utoipa::ToSchema;

use super::{Command, CommandError, Committed, invalid, nullable, projects};
use crate::{
    catalog::{AddressFields, Auth, CommandLine, Connection, Permitted, Preset, Transport},
    upstream::Target,
};

const MAX_DESCRIPTION_CHARACTERS: usize = 2_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewServer {
    pub name: ServerName,
    /// One of `GET /presets`. It supplies the url, the description and personal auth, unless they are given.
    preset: Option<String>,
    url: Option<String>,
    /// Helps searches, and is shown to agents.
    description: Option<String>,
    transport: Option<Transport>,
    /// In place of `url`, if the gateway was started with `--allow-commands`.
    command: Option<CommandLine>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    cwd: Option<String>,
    auth: Option<Auth>,
    #[schema(value_type = ScopeSchema)]
    projects: Scope<ProjectName>,
    /// `"all"` also allows future tools. A list pins each tool's definition. The default allows none.
    #[serde(default)]
    #[schema(value_type = ScopeSchema)]
    allow: Scope<ToolName>,
    /// Lets those who reach the server read all of its resources.
    #[serde(default)]
    resources: bool,
    /// Lets those who reach the server read all of its prompts.
    #[serde(default)]
    prompts: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerChange {
    /// A URL with a new origin needs `auth` again, if the server has credentials.
    url: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    description: Option<Option<String>>,
    transport: Option<Transport>,
    /// In place of `url`, if the gateway was started with `--allow-commands`.
    command: Option<CommandLine>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    cwd: Option<String>,
    auth: Option<Auth>,
    #[schema(value_type = Option<ScopeSchema>)]
    projects: Option<Scope<ProjectName>>,
    /// Tools that stay on the list keep their pins.
    #[schema(value_type = Option<ScopeSchema>)]
    allow: Option<Scope<ToolName>>,
    resources: Option<bool>,
    prompts: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// Each held tool, with the digest of the new definition that the admin has read.
    tools: BTreeMap<ToolName, Digest>,
}

impl Command {
    async fn configure(
        &mut self,
        mut new: NewServer,
        permitted: Permitted,
    ) -> Result<ServerConfig, CommandError> {
        if let Some(name) = &new.preset {
            let preset = Preset::named(name).map_err(CommandError::Invalid)?;
            new.url.get_or_insert_with(|| preset.url.clone());
            new.description.get_or_insert_with(|| preset.description.clone());
            new.auth.get_or_insert_with(|| Auth::Personal(Default::default()));
        }
        let NewServer { transport, url, command, args, env, cwd, .. } = new;
        let address =
            AddressFields { transport, url, command, args, env, cwd }.resolve(None).map_err(invalid)?;
        let connection = Connection { address, auth: new.auth.unwrap_or(Auth::None {}), preset: new.preset };
        let origin = origin_of(&connection, permitted)?;
        Ok(ServerConfig {
            origin,
            auth: connection.auth.kind(),
            description: self.stage_description(new.description).await?,
            connection: self.stage(&connection).await?,
            projects: new.projects,
            allow: new.allow,
            resources: new.resources,
            prompts: new.prompts,
        })
    }

    pub async fn add_server(mut self, new: NewServer, permitted: Permitted) -> Committed {
        let name = new.name.clone();
        let config = self.configure(new, permitted).await?;
        self.commit(|view| {
            if view.servers.contains_key(&name) {
                return Err(CommandError::Exists(format!("the server {name}")));
            }
            config.projects.named().try_for_each(|project| projects::check_exists(view, project))?;
            Ok(Some(ServerAdded { server: name.clone(), config: config.clone() }.into()))
        })
        .await
    }

    /// Unlike an update, this puts what is left out back to its default.
    pub async fn replace_server(mut self, new: NewServer, permitted: Permitted) -> Committed {
        let (name, precondition) = (new.name.clone(), self.precondition);
        let base = find(&*self.preview()?, &name)?.config.clone();
        for id in secrets(&base) {
            self.reusable.push((id, self.recall(id).await?));
        }
        let config = self.configure(new, permitted).await?;
        self.commit(|view| {
            let server = find(view, &name)?;
            precondition.check(view, server.revision)?;
            if server.config != base {
                return Err(CommandError::Raced);
            }
            config.projects.named().try_for_each(|project| projects::check_exists(view, project))?;
            Ok((config != base)
                .then(|| ServerUpdated { server: name.clone(), config: config.clone() }.into()))
        })
        .await
    }

    pub async fn update_server(
        mut self,
        name: &str,
        change: ServerChange,
        permitted: Permitted,
    ) -> Committed {
        let base = find(&*self.preview()?, name)?.config.clone();
        let ServerChange { transport, url, command, args, env, cwd, .. } = change;
        let address = AddressFields { transport, url, command, args, env, cwd };
        let reconnection = self.reconnection(&base, address, change.auth, permitted).await?;
        let description = match (change.description, base.description) {
            (Some(Some(text)), Some(id)) if text == self.recall::<String>(id).await? => None,
            (Some(text), _) => Some(self.stage_description(text).await?),
            (None, _) => None,
        };
        let reconnection = match reconnection {
            Some((origin, connection)) => {
                Some((origin, connection.auth.kind(), self.stage(&connection).await?))
            }
            None => None,
        };
        let precondition = self.precondition;
        self.commit(|view| {
            let server = find(view, name)?;
            precondition.check(view, server.revision)?;
            let mut config = server.config.clone();
            if let Some(reconnection) = reconnection.clone() {
                if config.connection != base.connection {
                    return Err(CommandError::Raced);
                }
                (config.origin, config.auth, config.connection) = reconnection;
            }
            config.description = description.unwrap_or(config.description);
            config.projects = change.projects.clone().unwrap_or(config.projects);
            config.allow = change.allow.clone().unwrap_or(config.allow);
            config.resources = change.resources.unwrap_or(config.resources);
            config.prompts = change.prompts.unwrap_or(config.prompts);
            config.projects.named().try_for_each(|project| projects::check_exists(view, project))?;
            Ok((config != server.config)
                .then(|| ServerUpdated { server: server.name.clone(), config }.into()))
        })
        .await
    }

    pub async fn remove_server(self, name: &str) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let server = find(view, name)?;
            precondition.check(view, server.revision)?;
            Ok(Some(ServerRemoved { server: server.name.clone() }.into()))
        })
        .await
    }

    pub async fn accept_definitions(self, name: &str, acceptance: Acceptance) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let server = find(view, name)?;
            precondition.check(view, server.revision)?;
            let mut definitions = BTreeSet::new();
            for (name, digest) in &acceptance.tools {
                let invalid = |why| Err(CommandError::Invalid(format!("tools: {name} {why}")));
                match server.tools.get(name) {
                    None => return invalid("is not listed by this server"),
                    Some(tool) if tool.definition.digest != *digest => {
                        return invalid("has another definition by now; read it again");
                    }
                    Some(tool) if tool.standing == Standing::NotAllowed => {
                        return invalid("is not on the allow-list");
                    }
                    Some(tool) => definitions.extend((tool.standing == Standing::Held).then_some(*digest)),
                }
            }
            Ok((!definitions.is_empty())
                .then(|| DefinitionsAccepted { server: server.name.clone(), definitions }.into()))
        })
        .await
    }

    /// The new connection and its origin, if the change makes one.
    async fn reconnection(
        &self,
        base: &ServerConfig,
        address: AddressFields,
        auth: Option<Auth>,
        permitted: Permitted,
    ) -> Result<Option<(String, Connection)>, CommandError> {
        let old: Connection = self.recall(base.connection).await?;
        let keeps_credentials = auth.is_none() && base.auth != AuthKind::None;
        let new = Connection {
            address: address.resolve(Some(&old.address)).map_err(invalid)?,
            auth: auth.unwrap_or_else(|| old.auth.clone()),
            preset: old.preset.clone(),
        };
        if new == old {
            return Ok(None);
        }
        let origin = origin_of(&new, permitted)?;
        if keeps_credentials && origin != base.origin {
            let why =
                "auth: stored credentials are never sent to a new origin, so give auth again with this url";
            return Err(CommandError::Invalid(why.into()));
        }
        Ok(Some((origin, new)))
    }

    async fn stage_description(&mut self, text: Option<String>) -> Result<Option<SecretId>, CommandError> {
        match text.filter(|text| !text.trim().is_empty()) {
            Some(text) if text.chars().count() > MAX_DESCRIPTION_CHARACTERS => Err(CommandError::Invalid(
                format!("description: the limit is {MAX_DESCRIPTION_CHARACTERS} characters"),
            )),
            Some(text) => self.stage(&text).await.map(Some),
            None => Ok(None),
        }
    }
}

pub fn find<'a>(view: &'a ControlView, name: &str) -> Result<&'a Arc<Server>, CommandError> {
    view.servers.get(name).ok_or(CommandError::NotFound("server"))
}

/// Checks the whole connection on the way.
fn origin_of(connection: &Connection, permitted: Permitted) -> Result<String, CommandError> {
    Ok(match connection.target(permitted).map_err(CommandError::Invalid)? {
        Target::Http(endpoint) | Target::Sse(endpoint) => endpoint.url.origin().ascii_serialization(),
        Target::Stdio(_) => "stdio".into(),
    })
}
