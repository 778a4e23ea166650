//! The client against a server that we did not write: the official Rust SDK's.

use std::{borrow::Cow, sync::Arc};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams,
        PingRequest, ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig,
        ServerRequest,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};

use super::*;

struct Sdk;

impl ServerHandler for Sdk {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![ProtocolVersion::V_2025_11_25].into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = serde_json::from_value(json!({"name": "act", "inputSchema": {"type": "object"}})).unwrap();
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let token = context.meta.get_progress_token().ok_or(ErrorData::invalid_params("secret", None))?;
        context.peer.notify_progress(ProgressNotificationParam::new(token, 1.0)).await.unwrap();
        context.peer.send_request(ServerRequest::PingRequest(PingRequest::default())).await.unwrap();
        context.peer.notify_tool_list_changed().await.unwrap();
        Ok(CallToolResult::structured(json!(call.arguments)).into())
    }
}

#[tokio::test]
async fn a_whole_session_works_with_the_rust_sdk() {
    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(|| Ok(Sdk), Arc::clone(&sessions), StreamableHttpServerConfig::default());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = connect(&format!("http://{}/mcp", listener.local_addr().unwrap()), LIMITS);
    tokio::spawn(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).into_future());

    assert!(client.list_tools().await.unwrap()[0].get().contains(r#""name":"act""#));
    let (mut changes, (sender, mut progress)) = (client.tool_changes(), mpsc::channel(1));
    let reply = within_deadline(
        "the call",
        client.call_tool(
            "act",
            raw("{}"),
            raw(r#"{"n":7}"#),
            CallOptions { progress: Some(sender), ..CallOptions::default() },
        ),
    )
    .await;
    let result: Value = serde_json::from_str(reply.unwrap().result.get()).unwrap();
    assert_eq!(result["structuredContent"], json!({"n": 7}));
    assert!(
        progress.recv().await.unwrap().params(raw("\"mine\"")).get().contains(r#""progressToken":"mine""#)
    );
    within_deadline("the change", changes.changed()).await.unwrap();
    assert_fails(act(&client).await, (Outcome::Error, Cause::RpcError), "-32602");

    assert_eq!(sessions.sessions.read().await.len(), 1);
    client.close().await;
    assert!(sessions.sessions.read().await.is_empty());
}
