//! `/mcp/tools` and `/mcp/servers/{name}`: actions as ordinary tools, where listing takes the place of searching.

mod handover;
pub mod names;
mod reading;
mod subscriber;
mod subscribing;

use axum::http::HeaderMap;
pub use reading::Reading;
use serde::Serialize;
use serde_json::value::RawValue;
pub use subscribing::Subscribers;
use toolgate_events::{RequestId, now};
use toolgate_projections::{ControlView, Permit, Reach, authorize};

use super::{
    conversation::{Conversation, Offer},
    protocol::{ToolCall, as_object},
    relay::{self, Continuation},
    transport::{Answer, Client, Era, RpcError, check_mirror, decode_header},
};
use crate::{
    calls::Found,
    json::{self, Object},
};

impl Conversation {
    /// The servers whose tools this endpoint lists for the caller.
    pub(super) fn offered<'a>(&'a self, view: &'a ControlView) -> impl Iterator<Item = Reach<'a>> {
        let reaches = self.caller(view).into_iter().flat_map(|caller| caller.reaches(view));
        reaches.filter(|reach| match &self.offer {
            Offer::Helpers => false,
            Offer::Tools => true,
            Offer::Server(name) => *reach.server().name == **name,
        })
    }

    pub(super) async fn list_tools(&self, era: Era) -> Box<RawValue> {
        #[derive(Serialize)]
        struct Listing {
            tools: Vec<Box<RawValue>>,
        }
        self.gateway.catalog.attend(&Vec::from_iter(self.offered(&self.gateway.view()))).await;
        let view = self.gateway.view();
        let permits = self.offered(&view).flat_map(Reach::permits);
        json::raw(&Listing { tools: permits.filter_map(|permit| self.definition(permit, era)).collect() })
    }

    /// The action that a listed name stands for. It may not exist, or not for this caller: the call path says.
    pub(super) fn action_listed_as(&self, name: &str) -> String {
        match &self.offer {
            // With a dot, the server's name would reach into the tool's.
            Offer::Server(server) if !server.contains('.') => format!("{server}.{name}"),
            Offer::Tools => {
                let view = self.gateway.view();
                self.caller(&view).and_then(|caller| names::action(&view, caller, name)).unwrap_or_default()
            }
            _ => String::new(),
        }
    }

    pub(super) async fn call_listed(
        &self,
        call: &ToolCall,
        continuation: Continuation,
        request_id: RequestId,
        client: &Client,
    ) -> Answer {
        let arguments = as_object(call.arguments.as_deref());
        let call = self.call(&call.name, Found::InListing, &arguments);
        relay::tool_answer(relay::carry(&call, request_id, continuation, client).await, client.era)
    }

    /// A listed schema may tell clients to repeat arguments in `Mcp-Param-*` headers.
    pub(super) fn check_mirrored_arguments(
        &self,
        call: &ToolCall,
        headers: &HeaderMap,
    ) -> Result<(), RpcError> {
        let view = self.gateway.view();
        let Ok(permit) = authorize(&view, self.actor.token, &call.name, now()) else { return Ok(()) };
        let arguments = as_object(call.arguments.as_deref());
        for (header, expected) in &crate::upstream::parameters(&permit.definition().input_schema, &arguments)
        {
            check_mirror(headers, header.as_str(), decode_header(expected).as_deref())?;
        }
        Ok(())
    }

    /// As the upstream sent it, but for its name, and for what would make a client reject the whole listing.
    fn definition(&self, permit: Permit<'_>, era: Era) -> Option<Box<RawValue>> {
        let definition = permit.definition();
        let name = matches!(self.offer, Offer::Tools)
            .then(|| json::raw(&names::listed(&permit.server().name, &definition.name)));
        let mut fields = Object::of(&definition.raw)?;
        if let Some(name) = &name {
            fields.set("name", name);
        }
        let mut schema = Object::of(&definition.input_schema).unwrap_or_default();
        let completed = (!describes_object(&definition.input_schema)).then(|| {
            schema.set("type", json::literal(r#""object""#));
            json::raw(&schema)
        });
        fields.set("inputSchema", completed.as_deref().unwrap_or(&definition.input_schema));
        if era == Era::Legacy && fields.get("outputSchema").is_some_and(|schema| !describes_object(schema)) {
            fields.remove("outputSchema");
        }
        Some(json::raw(&fields))
    }
}

fn describes_object(schema: &RawValue) -> bool {
    Object::of(schema).and_then(|schema| schema.get("type")).is_some_and(|kind| kind.get() == r#""object""#)
}
