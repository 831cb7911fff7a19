//! Asks no model once a budget is used up.

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::{domain::Reply, model::Request, runtime::Halt};

pub(super) struct Budget;

#[async_trait]
impl Middleware for Budget {
    async fn model(&self, request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        inner.slice.journal.check_budget().await?;
        inner.model(request).await
    }
}
