//! Asking the same model again after a failure that may pass.

use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Model, ModelError, ModelSettings, Observer, Request, remote::Remote};
use crate::domain::Reply;

pub(super) struct Retrying {
    model: Remote,
    name: String,
    attempts: u32,
    backoff: ExponentialBuilder,
    backoff_max: Duration,
}

impl Retrying {
    pub(super) fn new(model: Remote, settings: &ModelSettings) -> Self {
        let attempts = settings.attempts.get();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(settings.backoff_min)
            .with_max_delay(settings.backoff_max)
            .with_max_times(attempts as usize - 1)
            .with_jitter();
        let name = format!("{}:{}", settings.provider, settings.model);
        Self { model, name, attempts, backoff, backoff_max: settings.backoff_max }
    }
}

#[async_trait]
impl Model for Retrying {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        for (backoff, next_attempt) in self.backoff.build().zip(2..=self.attempts) {
            let (message, asked) = match self.model.reply(request, observer).await {
                // A longer wait is the caller's, who can do it without holding a worker.
                Err(ModelError::Unavailable { message, retry_after })
                    if retry_after <= Some(self.backoff_max) =>
                {
                    (message, retry_after.unwrap_or_default())
                }
                outcome => return outcome,
            };
            // Jitter is added after backon's own cap.
            let delay = backoff.clamp(asked, self.backoff_max);
            let Self { name, attempts, .. } = self;
            let next = format!("attempt {next_attempt} of {attempts} follows in {:.1}s", delay.as_secs_f64());
            observer.setback(format!("{name} failed ({message}); {next}.")).await;
            tokio::time::sleep(delay).await;
        }
        self.model.reply(request, observer).await
    }
}
