//! Tells the model how its task will be judged.

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::runtime::Halt;

pub(super) struct Briefing;

#[async_trait]
impl Middleware for Briefing {
    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        Ok(inner.system_prompt().await? + &inner.slice.briefing())
    }
}
