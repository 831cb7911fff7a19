//! Opens the ledger, on the server that the settings name or on an embedded one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use backon::{ConstantBuilder, Retryable};
use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::PgConnectOptions;
use url::Url;

use super::postgres::Embedded;
use crate::{
    config::Settings,
    ledger::{Ledger, LedgerError},
};

/// A server that starts together with the daemon gets this many tries, four to a second.
const CONNECT_TRIES: usize = 120;

pub(super) async fn open(settings: &Settings) -> Result<(Ledger, Option<Embedded>)> {
    let database = &settings.database;
    let (pooled, embedded) = match &database.url {
        Some(url) => (options("the database URL", url)?, None),
        None => {
            let embedded = Embedded::start(&settings.data_dir().0.join("postgres")).await?;
            (embedded.options(), Some(embedded))
        }
    };
    let direct = database.direct_url.as_ref().filter(|_| embedded.is_none());
    let direct = direct.map(|url| options("database.direct_url", url)).transpose()?;
    let place = describe(direct.as_ref().unwrap_or(&pooled));
    let mut has_warned = false;
    let ledger = (|| Ledger::open(pooled.clone(), direct.clone(), &database.pool))
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(CONNECT_TRIES))
        .when(|error| matches!(error, LedgerError::Unavailable(_)))
        .notify(|error, _| {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "waiting for {place}");
            }
        });
    Ok((ledger.await.with_context(|| format!("cannot use {place}"))?, embedded))
}

/// The error never repeats the URL, which may hold a password.
pub(crate) fn options(name: &str, url: &SecretString) -> Result<PgConnectOptions> {
    let url = url.expose_secret().trim();
    // A `/` or a `#` ends the login early. The password would then be shown as a port and a database.
    let is_cut = |url: Url| url.path().contains('@') || url.fragment().is_some_and(|rest| rest.contains('@'));
    ensure!(
        !Url::parse(url).is_ok_and(is_cut),
        "{name} has an @ after its host; in a password, write / as %2F and # as %23"
    );
    let parsed =
        url.parse().ok().filter(|_| url.starts_with("postgres://") || url.starts_with("postgresql://"));
    parsed.ok_or_else(|| anyhow!("{name} must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE"))
}

pub(crate) fn describe(options: &PgConnectOptions) -> String {
    let server = options.get_socket().map_or_else(
        || format!("{}:{}", options.get_host(), options.get_port()),
        |socket| socket.display().to_string(),
    );
    format!("the database {} at {server}", options.get_database().unwrap_or(options.get_username()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_taken_for_the_server_or_the_database() {
        let place =
            |url: &str| options("it", &SecretString::from(url)).ok().map(|options| describe(&options));

        assert_eq!(place("postgres://me:12/secret@db:5433/x"), None);
        assert_eq!(place("postgres://me:/secret@db:5433/x"), None);
        assert_eq!(place("postgres://me:12#secret@db:5433/x"), None);
        assert!(place("postgres://me:12%2Fsecret@db:5433/x").unwrap().starts_with("the database x at "));
    }
}
