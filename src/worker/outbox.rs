//! Sends what is in the outbox to channels' webhooks and to notifiers, signed as Standard Webhooks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use reqwest::{Client, redirect::Policy};
use secrecy::ExposeSecret;
use tokio::{sync::OnceCell, task::JoinSet};
use url::Url;

use super::{Workshop, patience::once};
use crate::{
    domain::{Notice, NoticeFormat},
    ledger::{Addressee, Ledger, Letter, Topic},
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The delay doubles from a second, so the last try comes after about 18 hours.
const MAX_ATTEMPTS: i32 = 17;
const AT_ONCE: usize = 64;
/// How often an empty outbox is looked at, in case a hint was lost.
const IDLE_POLL: Duration = Duration::from_secs(10);

pub(crate) struct Webhook {
    pub(crate) url: Url,
    pub(crate) signer: Option<standardwebhooks::Webhook>,
}

struct Sender {
    ledger: Ledger,
    channels: Arc<BTreeMap<String, Webhook>>,
    client: OnceCell<Client>,
}

/// Never returns. Each letter is sent by a task of its own, so a receiver that hangs holds up no other.
pub(super) async fn keep_sending(Workshop { ledger, webhooks, settings, .. }: &Workshop) {
    let sender =
        Arc::new(Sender { ledger: ledger.clone(), channels: webhooks.clone(), client: OnceCell::new() });
    let (mut news, mut sending) = (ledger.hints().listen(Topic::Outbox), JoinSet::new());
    loop {
        let is_empty = matches!(once(ledger.has_letters()).await, Ok(false));
        if !is_empty {
            let taken = once(ledger.take_letters(AT_ONCE - sending.len(), TIMEOUT * 2)).await;
            for letter in taken.unwrap_or_default() {
                sending.spawn(sender.clone().deliver(letter));
            }
        }
        tokio::select! {
            () = news.wait(if is_empty { IDLE_POLL } else { settings.poll }) => {}
            Some(_) = sending.join_next() => while sending.try_join_next().is_some() {},
        }
    }
}

impl Sender {
    async fn deliver(self: Arc<Self>, letter: Letter) {
        let failure = self.send(&letter).await.err();
        let again_in = failure
            .as_ref()
            .filter(|_| letter.attempts < MAX_ATTEMPTS)
            .map(|_| Duration::from_secs(1 << (letter.attempts - 1)));
        if let Some(cause) = &failure {
            let is_given_up = again_in.is_none();
            tracing::warn!(to = %letter.to, cause, is_given_up, "a webhook was not delivered");
        }
        let _ = once(self.ledger.settle_letter(letter.id, failure.as_deref(), again_in)).await;
    }

    /// The error never holds the URL, which may be a secret.
    async fn send(&self, letter: &Letter) -> Result<(), String> {
        let own;
        let (webhook, format) = match &letter.to {
            Addressee::Channel(name) => (
                self.channels.get(name).ok_or("the settings no longer have its webhook")?,
                NoticeFormat::Webhook,
            ),
            Addressee::Notifier { format, url, secret, .. } => {
                own = Webhook {
                    url: url.expose_secret().parse().map_err(|_| "its URL is malformed")?,
                    signer: Some(
                        standardwebhooks::Webhook::new(secret.expose_secret())
                            .map_err(|error| error.to_string())?,
                    ),
                };
                (&own, *format)
            }
            Addressee::Removed => return Ok(()),
        };
        let plain = |error: reqwest::Error| match error {
            _ if error.is_timeout() => "it did not answer in time".to_owned(),
            _ if error.is_connect() => "no connection could be made".to_owned(),
            _ => error.without_url().to_string(),
        };
        let build = async || Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build();
        let client = self.client.get_or_try_init(build).await.map_err(plain)?;
        let (id, now) = (letter.id.to_string(), Utc::now().timestamp());
        let request =
            client.post(webhook.url.clone()).header("webhook-id", &id).header("webhook-timestamp", now);
        let notice = || serde_json::from_str::<Notice>(&letter.payload).map_err(|error| error.to_string());
        let (mut request, body) = match format {
            NoticeFormat::Webhook => {
                (request.header("content-type", "application/json"), letter.payload.clone())
            }
            NoticeFormat::Slack => {
                (request.header("content-type", "application/json"), notice()?.for_slack())
            }
            NoticeFormat::Ntfy => {
                let notice = notice()?;
                let request = request.header("content-type", "text/plain; charset=utf-8");
                (request.header("title", notice.headline()), notice.plain_text())
            }
        };
        if let Some(signer) = &webhook.signer {
            let signature = signer.sign(&id, now, body.as_bytes()).map_err(|error| error.to_string())?;
            request = request.header("webhook-signature", signature);
        }
        let status = request.body(body).send().await.map_err(plain)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}
