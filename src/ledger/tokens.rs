//! Bearer tokens. Only their hashes are stored.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Ledger, Result, tx::Subject};
use crate::domain::{Actor, Happened, IssuedToken, NewToken, Page, Power, Refusal, Token, TokenId, Window};

/// 244 random bits, behind a prefix that secret scanners can look for.
pub(crate) fn generate_secret() -> String {
    format!("lh_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

impl Ledger {
    pub(crate) async fn issue_token(&self, actor: &Actor, new: &NewToken) -> Result<IssuedToken> {
        actor.require(Power::Administer, "issue a token")?;
        new.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let project = tx.confinement(actor, new.project.as_deref()).await?;
        let token = generate_secret();
        let details = sqlx::query_as!(
            Token,
            "insert into tokens (id, name, role, project_id, sha256) values ($1, $2, $3, $4, $5)
             returning id, name, role, (select name from projects where id = project_id) as project, created_at, revoked_at",
            TokenId::generate().0,
            new.name,
            new.role as _,
            project as _,
            &Sha256::digest(&token)[..],
        );
        let details = details.fetch_one(&mut *tx.db).await?;
        let happened = Happened::TokenIssued { token_id: details.id, name: new.name.clone(), role: new.role };
        tx.emit(Subject { project, ..Subject::default() }, happened);
        tx.commit().await?;
        Ok(IssuedToken { token, details })
    }

    pub(crate) async fn revoke_token(&self, actor: &Actor, id: TokenId) -> Result<()> {
        actor.require(Power::Administer, "revoke a token")?;
        let mut tx = self.begin_as(actor).await?;
        let token = sqlx::query!(
            "select project_id, revoked_at from tokens where id = $1 and ($2::uuid is null or project_id = $2) for update",
            id.0,
            actor.project as _,
        );
        let token = token.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("token"))?;
        if token.revoked_at.is_none() {
            sqlx::query!("update tokens set revoked_at = now() where id = $1", id.0)
                .execute(&mut *tx.db)
                .await?;
            tx.emit(
                Subject { project: token.project_id, ..Subject::default() },
                Happened::TokenRevoked { token_id: id },
            );
        }
        tx.commit().await
    }

    pub(crate) async fn tokens(&self, actor: &Actor, window: Window) -> Result<Page<Token>> {
        actor.require(Power::Administer, "list tokens")?;
        let (at, id) = window.after();
        let tokens = sqlx::query_as!(
            Token,
            "select id, name, role, (select name from projects where id = project_id) as project, created_at, revoked_at
             from tokens where ($1::uuid is null or project_id = $1) and (created_at, id) > ($2, $3)
             order by created_at, id limit $4",
            actor.project as _,
            at,
            id,
            window.rows(),
        );
        Ok(window.page(tokens.fetch_all(&self.pool).await?, |token| (token.created_at, token.id.0)))
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Option<Actor>> {
        self.authenticate_hash(&Sha256::digest(token)).await
    }

    pub(super) async fn authenticate_hash(&self, sha256: &[u8]) -> Result<Option<Actor>> {
        let actor = sqlx::query_as!(
            Actor,
            "select name, role, project_id as project from tokens where sha256 = $1 and revoked_at is null",
            sha256,
        );
        Ok(actor.fetch_optional(&self.pool).await?)
    }
}
