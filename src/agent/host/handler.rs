//! What a host serves: the function behind `/invoke`, and the tools behind `/mcp`.

use std::{collections::HashMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    agent::{
        Error, Tool,
        tool::{Function, erase, on_a_thread},
    },
    json::{self, Object},
};

pub struct Handler {
    pub(super) handle: Function,
    pub(super) tools: Option<Arc<Offer>>,
}

pub(super) struct Offer {
    /// The result of `tools/list`.
    pub listing: Box<RawValue>,
    pub functions: HashMap<String, Function>,
}

impl Handler {
    /// A request that does not fit `A` is refused with 400.
    pub fn new<A: DeserializeOwned, R: Serialize, F>(handle: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<R>> + Send + 'static,
    {
        Self { handle: erase(handle), tools: None }
    }

    /// As [`Handler::new`], for a function that blocks. Each invocation has a thread of its own.
    pub fn blocking<A: DeserializeOwned + Send + 'static, R: Serialize + Send + 'static>(
        handle: impl Fn(A) -> anyhow::Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self::new(on_a_thread(handle))
    }

    /// Makes the agent an MCP server of these local tools.
    pub fn with_tools(self, tools: impl IntoIterator<Item = Tool>) -> Result<Self, Error> {
        self.offering(tools.into_iter().map(|tool| (tool, Object::default())))
    }

    /// Each tool comes with the further fields of its MCP definition, such as `annotations`.
    pub(in crate::agent) fn offering<'a>(
        self,
        tools: impl Iterator<Item = (Tool, Object<'a>)>,
    ) -> Result<Self, Error> {
        let (mut definitions, mut functions) = (Vec::new(), HashMap::new());
        for (tool, further) in tools {
            let (name, description) = (json::raw(&tool.name), json::raw(&tool.description));
            let (schema, mut definition) = (tool.parameters(), further);
            definition.set("name", &name);
            definition.set("description", &description);
            definition.set("inputSchema", &schema);
            definitions.push(json::raw(&definition));
            let function =
                tool.function.ok_or_else(|| Error::about(&name, "only a local tool can be served"))?;
            if functions.insert(tool.name, function).is_some() {
                return Err(Error::about(name, "two tools have this name"));
            }
        }
        let listing = json::raw(&HashMap::from([("tools", definitions)]));
        Ok(Self { tools: Some(Offer { listing, functions }.into()), ..self })
    }
}
