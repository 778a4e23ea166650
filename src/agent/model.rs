//! The OpenAI-compatible model of `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `AGENT_MODEL`.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, value::RawValue};

use super::{Error, executor, settings};
use crate::{
    formats::Variables,
    models::ProviderConnection,
    upstream::{Endpoint, Poster},
};

pub struct Model {
    pub name: String,
    endpoint: Endpoint,
    poster: Poster,
}

impl Model {
    /// The outer error is a wrong setting, and the inner a missing one.
    pub fn read(variables: &mut Variables) -> Result<Result<Self, Error>, Error> {
        let (Ok(base_url), Ok(name)) = (variables.get("OPENAI_BASE_URL"), variables.get("AGENT_MODEL"))
        else {
            return Ok(Err(Error::new("no model is set: set both OPENAI_BASE_URL and AGENT_MODEL")));
        };
        let api_key = variables.get("OPENAI_API_KEY").ok().map(|key| key.trim().into());
        let endpoint =
            ProviderConnection { base_url, api_key }.endpoint(settings::allows_insecure(variables));
        let endpoint = endpoint.map_err(|cause| {
            Error::new(cause.replace("base_url", "OPENAI_BASE_URL").replace("api_key", "OPENAI_API_KEY"))
        })?;
        let timeout = settings::timeout(variables, "AGENT_MODEL_TIMEOUT", Duration::from_secs(300))?;
        let poster = Poster::new(settings::limits(timeout)).map_err(Error::new)?;
        Ok(Ok(Self { name, endpoint, poster }))
    }

    pub async fn complete(&self, request: Box<RawValue>) -> Result<Bytes, Error> {
        let mut endpoint = self.endpoint.clone();
        endpoint.headers.extend(executor::session_header());
        let failed = |cause| Error::about("the model request failed", cause);
        let body = Box::<str>::from(request).into_string();
        let reply = self.poster.post(endpoint, body.into()).await.map_err(failed)?;
        let status = reply.status();
        let body = reply.whole().await.map_err(failed)?;
        if status.is_success() {
            return Ok(body);
        }
        // The provider's message may quote the prompt or the key, so only its code is passed on.
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let is_code =
            |code: &&str| code.len() <= 64 && code.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
        let code = body["error"]["code"].as_str().filter(is_code).map(|code| format!(" ({code})"));
        Err(Error::new(format_args!(
            "the model answered HTTP {}{}",
            status.as_u16(),
            code.unwrap_or_default()
        )))
    }
}
