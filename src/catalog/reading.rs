//! Carries permitted reads of resources and prompts to a server.

use std::sync::Arc;

use serde_json::value::RawValue;
use toolgate_projections::ReadPermit;

use super::{Catalog, LinkError};
use crate::upstream::{
    CallOptions, Capabilities, Mailbox, Subscription, Topic, UpstreamError, UpstreamResult,
};

impl Catalog {
    pub async fn read(
        self: &Arc<Self>,
        permit: ReadPermit<'_>,
        method: &'static str,
        params: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<Result<UpstreamResult, UpstreamError>, LinkError> {
        let link = self.link_for(permit.reach()).await?;
        Ok(self.heed(&link, link.upstream.request(method, params, options).await).await)
    }

    pub async fn subscribe(
        self: &Arc<Self>,
        permit: ReadPermit<'_>,
        topic: Topic,
        mailbox: Arc<Mailbox>,
    ) -> Result<Result<Subscription, UpstreamError>, LinkError> {
        let link = self.link_for(permit.reach()).await?;
        Ok(self.heed(&link, link.upstream.subscribe(topic, mailbox).await).await)
    }

    /// `None` if the server does not answer.
    pub async fn capabilities(self: &Arc<Self>, permit: ReadPermit<'_>) -> Option<Capabilities> {
        self.link_for(permit.reach()).await.ok()?.upstream.capabilities().await.ok()
    }
}
