//! A tool: one that a server lists, or a local function.

use std::sync::Arc;

use anyhow::Context;
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::executor;
use crate::json::{self, Object};

/// From JSON to JSON.
pub type Function =
    Arc<dyn Fn(Box<RawValue>) -> BoxFuture<'static, anyhow::Result<Box<RawValue>>> + Send + Sync>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default = "any_object")]
    pub input_schema: Box<RawValue>,
    /// `None` for a local function.
    pub server: Option<String>,
    #[serde(skip)]
    pub(super) function: Option<Function>,
}

/// The arguments did not fit the function's type, so it never ran.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(serde_path_to_error::Error<serde_json::Error>);

impl Tool {
    /// The function returns text, any JSON, or a [`ToolResult`](super::ToolResult).
    pub fn local<A: DeserializeOwned, R: Serialize, F>(
        name: &str,
        description: &str,
        input_schema: Value,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = anyhow::Result<R>> + Send + 'static,
    {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: json::raw(&input_schema),
            server: None,
            function: Some(erase(function)),
        }
    }

    /// As [`Tool::local`], for a function that blocks. Each call has a thread of its own.
    pub fn local_blocking<A: DeserializeOwned + Send + 'static, R: Serialize + Send + 'static>(
        name: &str,
        description: &str,
        input_schema: Value,
        function: impl Fn(A) -> anyhow::Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self::local(name, description, input_schema, on_a_thread(function))
    }

    /// The schema, with the two keywords without which model providers and MCP clients reject the whole list.
    pub(super) fn parameters(&self) -> Box<RawValue> {
        let mut schema = Object::of(&self.input_schema).unwrap_or_default();
        schema.set("type", json::literal(r#""object""#));
        if !schema.get("properties").is_some_and(is_object) {
            schema.set("properties", json::literal("{}"));
        }
        json::raw(&schema)
    }
}

pub fn erase<A: DeserializeOwned, R: Serialize, F>(
    function: impl Fn(A) -> F + Send + Sync + 'static,
) -> Function
where
    F: Future<Output = anyhow::Result<R>> + Send + 'static,
{
    let function = Arc::new(function);
    Arc::new(move |arguments| {
        let function = function.clone();
        // All of it is inside the future, where a panic is caught.
        let call = async move {
            let running = function(serde_path_to_error::deserialize(&*arguments).map_err(Unfit)?);
            serde_json::value::to_raw_value(&running.await?).context("the result is not JSON")
        };
        call.boxed()
    })
}

pub fn on_a_thread<A: Send + 'static, R: Send + 'static>(
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> impl Fn(A) -> BoxFuture<'static, R> + Send + Sync + 'static {
    let function = Arc::new(function);
    move |arguments| {
        let function = function.clone();
        executor::run_blocking(move || function(arguments)).boxed()
    }
}

pub fn any_object() -> Box<RawValue> {
    json::literal(r#"{"type":"object"}"#).to_owned()
}

pub fn is_object(json: &RawValue) -> bool {
    json.get().starts_with('{')
}
