//! The console's sign-ins and one-time links. Only their hashes are stored.

use std::time::Duration;

use chrono::{DateTime, Utc};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Ledger, Result, generate_secret};
use crate::domain::{Actor, SignInLink};

const LINK_LIFE: Duration = Duration::from_mins(10);
pub(crate) const COOKIE_LIFE: Duration = Duration::from_hours(14 * 24);

/// What a person signs in with.
#[derive(Clone, Copy)]
pub(crate) enum Credential<'a> {
    Token(&'a str),
    Link(&'a str),
}

fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

impl Ledger {
    /// The caller has checked the token.
    pub(crate) async fn issue_link(&self, token: &SecretString) -> Result<SignInLink> {
        let code = generate_secret();
        let expires_at = self.add_sign_in(&code, &hash(token.expose_secret()), true).await?;
        // A browser sends no fragment, so the code stays out of proxies' logs.
        Ok(SignInLink { path: format!("/sign-in#{code}"), expires_at })
    }

    /// Lets `cookie` stand for the credential's token, if that is good. A link is used up.
    pub(crate) async fn sign_in(
        &self,
        credential: Credential<'_>,
        cookie: &str,
        admin_token: &SecretString,
    ) -> Result<bool> {
        let token = match credential {
            Credential::Token(token) => Some(hash(token)),
            Credential::Link(code) => {
                let taken = sqlx::query_scalar!(
                    "delete from sign_ins where sha256 = $1 and is_link and expires_at > now() returning token_sha256",
                    hash(code),
                );
                taken.fetch_optional(&self.pool).await?
            }
        };
        match token {
            Some(token) if self.bearer_of(&token, admin_token).await?.is_some() => {
                self.add_sign_in(cookie, &token, false).await.map(|_| true)
            }
            _ => Ok(false),
        }
    }

    /// The token is looked up each time, so that revoking it ends its cookies.
    pub(crate) async fn signed_in(
        &self,
        cookie: &SecretString,
        admin_token: &SecretString,
    ) -> Result<Option<Actor>> {
        let token = sqlx::query_scalar!(
            "select token_sha256 from sign_ins where sha256 = $1 and not is_link and expires_at > now()",
            hash(cookie.expose_secret()),
        );
        match token.fetch_optional(&self.pool).await? {
            Some(token) => self.bearer_of(&token, admin_token).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn sign_out(&self, cookie: &SecretString) -> Result<()> {
        sqlx::query!("delete from sign_ins where sha256 = $1", hash(cookie.expose_secret()))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    async fn bearer_of(&self, token: &[u8], admin_token: &SecretString) -> Result<Option<Actor>> {
        if token == hash(admin_token.expose_secret()) {
            return Ok(Some(Actor::of_admin_token()));
        }
        self.authenticate_hash(token).await
    }

    async fn add_sign_in(&self, secret: &str, token: &[u8], is_link: bool) -> Result<DateTime<Utc>> {
        let expires_at = sqlx::query_scalar!(
            "with swept as (
                 delete from sign_ins
                 where sha256 = any(array(select sha256 from sign_ins where expires_at <= now() limit 100 for update skip locked)))
             insert into sign_ins (sha256, is_link, token_sha256, expires_at)
             values ($1, $2, $3, now() + make_interval(secs => $4)) returning expires_at",
            hash(secret),
            is_link,
            token,
            if is_link { LINK_LIFE } else { COOKIE_LIFE }.as_secs_f64(),
        );
        Ok(expires_at.fetch_one(&self.pool).await?)
    }
}
