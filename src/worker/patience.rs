//! Outlasting a database that is away.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::{
    ledger::{LedgerError, Result},
    runtime::Halt,
};

/// Long enough to upload a large snapshot. Past it, the connection is taken to be dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) async fn once<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let answered = tokio::time::timeout(CALL_TIMEOUT, call).await;
    answered.unwrap_or_else(|_| Err(LedgerError::Unavailable("it did not answer".to_owned())))
}

/// Repeats a ledger call for as long as the database is unavailable. What a worker has in hand, such as
/// a reply that was paid for, is worth the wait. The call must be safe to repeat after it has committed.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(mut call: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(20))
        .with_max_delay(Duration::from_millis(500))
        .with_jitter()
        .without_max_times();
    // Boxed, or each caller, and each of its callers, would hold room for the call several times over.
    (|| once(Box::pin(call())))
        .retry(backoff)
        .when(|error| matches!(error, LedgerError::Unavailable(_)))
        .await
}

impl From<LedgerError> for Halt {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::LeaseLost => Self::Superseded,
            LedgerError::Refused(_) | LedgerError::Unavailable(_) | LedgerError::Broken(_) => {
                Self::Fault(error.to_string())
            }
        }
    }
}
