//! The MCP door. Agents sit behind it, so it has no verb that judges work or grants rights, for any role.
//!
//! It keeps no sessions: any daemon can answer any request, also after a restart.

mod tools;

use std::sync::Arc;

use axum::{Router, http::request::Parts};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};

use crate::{
    domain::Admit,
    ledger::{Caller, Ledger, LedgerError},
};

#[derive(Clone)]
struct Door {
    ledger: Ledger,
    admit: Admit,
    tools: Arc<[rmcp::model::Tool]>,
}

/// Its requests must carry a [`Caller`].
pub(crate) fn router(ledger: Ledger, admit: Admit) -> Router {
    let door = Door { tools: tools::list(&ledger).into(), ledger, admit };
    // A page that rebinds a name to this host still has no token, so any name will do.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(door.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    Router::new().route_service("/mcp", service)
}

impl ServerHandler for Door {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("longhaul", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.md"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec())
            .with_ttl_ms(0)
            .with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Caller>());
        let caller = caller.ok_or_else(|| ErrorData::internal_error("the request has no caller", None))?;
        if !self.tools.iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(format!("There is no tool {}.", request.name), None));
        }
        let failure = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
        let result = match self.call(caller, &request.name, request.arguments.unwrap_or_default()).await {
            Ok(answer) => CallToolResult::structured(answer),
            Err(LedgerError::Broken(cause)) => {
                tracing::error!(cause, "an MCP call failed");
                failure("The daemon failed. Its log has the cause.".to_owned())
            }
            Err(LedgerError::LeaseLost) => {
                failure("The claim is no longer held; claim the task again.".to_owned())
            }
            Err(error) => failure(error.to_string()),
        };
        Ok(result.into())
    }
}
