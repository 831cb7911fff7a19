//! The routes of claims, and the MCP door.

use reqwest::{Method, header::ACCEPT};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Client, Result};
use crate::domain::{ClaimId, HandIn, NewClaim, Offer, OfferQuery, Page, TaskClaim, ToolAnswer};

impl Client {
    pub(crate) async fn offers(&self, query: &OfferQuery) -> Result<Page<Offer>> {
        self.get("/v1/offers", query).await
    }

    pub(crate) async fn claim_task(&self, new: &NewClaim) -> Result<TaskClaim> {
        self.post("/v1/claims", new).await
    }

    pub(crate) async fn claim(&self, id: ClaimId) -> Result<TaskClaim> {
        self.get(&format!("/v1/claims/{id}"), &()).await
    }

    pub(crate) async fn claim_bundle(&self, id: ClaimId) -> Result<Vec<u8>> {
        self.fetch(Method::GET, &format!("/v1/claims/{id}/bundle"), |request| request).await
    }

    /// `verb` is `renew` or `release`.
    pub(crate) async fn command_claim(&self, id: ClaimId, verb: &str) -> Result<TaskClaim> {
        self.post(&format!("/v1/claims/{id}/{verb}"), &json!({})).await
    }

    pub(crate) async fn call_claim_tool(
        &self,
        id: ClaimId,
        name: &str,
        arguments: &Value,
    ) -> Result<ToolAnswer> {
        self.post(&format!("/v1/claims/{id}/tools/{name}"), arguments).await
    }

    pub(crate) async fn hand_in(&self, id: ClaimId, work: &HandIn) -> Result<TaskClaim> {
        self.post(&format!("/v1/claims/{id}/submit"), work).await
    }

    /// Sends one MCP request, with the headers that repeat parts of it. `agreed` is a handshake's version.
    pub(crate) async fn mcp(&self, message: &Value, agreed: Option<&str>) -> Result<Value> {
        let (params, key) = (&message["params"], Uuid::new_v4().to_string());
        let headers = [
            (
                "MCP-Protocol-Version",
                params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str().or(agreed),
            ),
            ("Mcp-Method", message["method"].as_str()),
            ("Mcp-Name", params["name"].as_str()),
            ("Idempotency-Key", Some(&*key)),
        ];
        self.send(Method::POST, "/mcp", |mut request| {
            for (name, value) in headers {
                if let Some(value) = value.filter(|value| value.bytes().all(|byte| byte.is_ascii_graphic())) {
                    request = request.header(name, value);
                }
            }
            request.header(ACCEPT, "application/json, text/event-stream").json(message)
        })
        .await
    }
}
