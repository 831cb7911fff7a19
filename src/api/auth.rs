//! Who is asking.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Api, problem::ApiError};
use crate::{
    domain::{Actor, Role},
    ledger::LedgerError,
};

/// An actor, with the token that proved it.
pub(super) struct Auth {
    pub(super) actor: Actor,
    pub(super) token: SecretString,
}

impl FromRequestParts<Api> for Auth {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let refuse = |detail| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
        let token = bearer(&parts.headers).map(SecretString::from);
        let token = token.ok_or_else(|| refuse("Send a token as `Authorization: Bearer TOKEN`."))?;
        let actor =
            api.identify(&token).await?.ok_or_else(|| refuse("The token is unknown or was revoked."))?;
        Ok(Self { actor, token })
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// The token of `longhaul mcp` and `longhaul claim`, which cannot approve. It follows from the admin's, so all
/// daemons that share that one know it, and it changes when that one does.
pub(crate) fn client_token(admin_token: &SecretString) -> SecretString {
    let hash = Sha256::new().chain_update("client token\n").chain_update(admin_token.expose_secret());
    format!("lh_{}", hex::encode(hash.finalize())).into()
}

impl Api {
    pub(super) async fn identify(&self, token: &SecretString) -> Result<Option<Actor>, LedgerError> {
        // Comparing hashes keeps the time taken from telling how much of the token was right.
        if Sha256::digest(token.expose_secret()) == Sha256::digest(self.admin_token.expose_secret()) {
            return Ok(Some(Actor::of_admin_token()));
        }
        if Sha256::digest(token.expose_secret())
            == Sha256::digest(client_token(&self.admin_token).expose_secret())
        {
            return Ok(Some(Actor { name: "client".to_owned(), role: Role::Submitter, project: None }));
        }
        self.ledger.authenticate(token.expose_secret()).await
    }
}
