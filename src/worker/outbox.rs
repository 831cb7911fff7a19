//! Sends what is in the outbox to its webhooks, signed as Standard Webhooks.

use std::time::Duration;

use chrono::Utc;
use futures::future::join_all;
use reqwest::{Client, redirect::Policy};
use tokio::sync::OnceCell;
use url::Url;

use super::{Workshop, patience::once};
use crate::ledger::{Letter, Topic};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The delay doubles from a second, so the last try comes after about 18 hours.
const MAX_ATTEMPTS: i32 = 17;

pub(crate) struct Webhook {
    pub(crate) url: Url,
    pub(crate) signer: Option<standardwebhooks::Webhook>,
}

/// Never returns.
pub(super) async fn keep_sending(workshop: &Workshop) {
    let Workshop { ledger, webhooks, settings, .. } = workshop;
    if webhooks.is_empty() {
        return std::future::pending().await;
    }
    let (mut news, client) = (ledger.hints().listen(Topic::Jobs), OnceCell::new());
    loop {
        let letters = once(ledger.take_letters(TIMEOUT * 2)).await.unwrap_or_default();
        join_all(letters.iter().map(async |letter| {
            let failure = send(&client, webhooks.get(&letter.target), letter).await.err();
            let again_in = failure
                .as_ref()
                .filter(|_| letter.attempts < MAX_ATTEMPTS)
                .map(|_| Duration::from_secs(1 << (letter.attempts - 1)));
            if let Some(cause) = failure {
                tracing::warn!(
                    channel = letter.target,
                    cause,
                    is_given_up = again_in.is_none(),
                    "a webhook was not delivered"
                );
            }
            let _ = once(ledger.settle_letter(letter.id, again_in)).await;
        }))
        .await;
        if letters.is_empty() {
            news.wait(settings.poll).await;
        }
    }
}

/// The error never holds the URL, which may be a secret.
async fn send(client: &OnceCell<Client>, webhook: Option<&Webhook>, letter: &Letter) -> Result<(), String> {
    let webhook = webhook.ok_or("the settings no longer have its webhook")?;
    let plain = |error: reqwest::Error| error.without_url().to_string();
    let client = client
        .get_or_try_init(async || Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build())
        .await
        .map_err(plain)?;
    let (id, now) = (letter.id.to_string(), Utc::now().timestamp());
    let mut request = client
        .post(webhook.url.clone())
        .header("content-type", "application/json")
        .header("webhook-id", &id)
        .header("webhook-timestamp", now);
    if let Some(signer) = &webhook.signer {
        request = request.header(
            "webhook-signature",
            signer.sign(&id, now, letter.payload.as_bytes()).map_err(|error| error.to_string())?,
        );
    }
    let status = request.body(letter.payload.clone()).send().await.map_err(plain)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}
