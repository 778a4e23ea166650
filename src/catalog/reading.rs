//! Carries permitted reads of resources and prompts to a server.

use serde_json::value::RawValue;
use toolgate_projections::ReadPermit;

use super::{Catalog, LinkError};
use crate::upstream::{CallOptions, Capabilities, UpstreamError, UpstreamResult};

impl Catalog {
    pub async fn read(
        &self,
        permit: ReadPermit<'_>,
        method: &'static str,
        params: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<Result<UpstreamResult, UpstreamError>, LinkError> {
        Ok(self.link(permit.reach().server()).await?.upstream.request(method, params, options).await)
    }

    /// `None` if the server does not answer.
    pub async fn capabilities(&self, permit: ReadPermit<'_>) -> Option<Capabilities> {
        self.link(permit.reach().server()).await.ok()?.upstream.capabilities().await.ok()
    }
}
