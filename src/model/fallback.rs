//! Asking the next model when one gives no reply.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Model, ModelError, Observer, Request};
use crate::domain::Reply;

/// A model that tries `models` in order, from the first on every call. The names are for messages.
pub(crate) fn with_fallbacks(models: Vec<(String, Arc<dyn Model>)>) -> Arc<dyn Model> {
    match models.as_slice() {
        [(_, only)] => Arc::clone(only),
        _ => Arc::new(Fallbacks(models)),
    }
}

struct Fallbacks(Vec<(String, Arc<dyn Model>)>);

#[async_trait]
impl Model for Fallbacks {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut failures = Vec::new();
        let mut waits = Vec::new();
        for (position, (name, model)) in self.0.iter().enumerate() {
            let error = match model.reply(request, observer).await {
                Err(ModelError::Unavailable { message, retry_after }) => {
                    waits.push(retry_after);
                    message
                }
                Err(ModelError::Refused(message)) => message,
                outcome @ (Ok(_) | Err(ModelError::Overflow(_))) => return outcome,
            };
            if let Some((next, _)) = self.0.get(position + 1) {
                observer.setback(format!("{name} failed ({error}); falling back to {next}.")).await;
            }
            failures.push(format!("{name} failed ({error})"));
        }
        let message = format!("no model replied: {}", failures.join("; "));
        // Waiting helps if any one model may come back, and the first to do so is enough.
        Err(match waits.into_iter().min() {
            Some(retry_after) => ModelError::Unavailable { message, retry_after },
            None => ModelError::Refused(message),
        })
    }
}
