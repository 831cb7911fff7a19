//! What a reply costs, by the prices in the settings.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;

use super::{Model, ModelError, Observer, Request};
use crate::domain::Reply;

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    input: f64,
    output: f64,
    /// For input that was read from the provider's cache. As `input` by default.
    cached_input: Option<f64>,
}

impl Price {
    pub(super) fn is_sound(self) -> bool {
        [self.input, self.output, self.cached_input.unwrap_or_default()]
            .iter()
            .all(|price| price.is_finite() && *price >= 0.0)
    }
}

pub(super) struct Priced {
    pub(super) model: Arc<dyn Model>,
    pub(super) price: Price,
}

#[async_trait]
impl Model for Priced {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut reply = self.model.reply(request, observer).await?;
        let (usage, Price { input, output, cached_input }) = (reply.usage, self.price);
        let micro_usd = usage.input.saturating_sub(usage.cached) as f64 * input
            + usage.cached as f64 * cached_input.unwrap_or(input)
            + usage.output as f64 * output;
        reply.usage.nano_usd = Some((micro_usd * 1e3).round() as u64);
        Ok(reply)
    }
}
