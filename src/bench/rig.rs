//! Daemons on the benchmark's database, the requests that drive them, and the check of what they stored.

use std::{fmt::Write, fs, path::Path, time::Duration};

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use strum::VariantArray;
use uuid::Uuid;

use super::{
    process::{Daemon, TOKEN_VARIABLE},
    stand_ins::{LAST_WORD, Workload, text},
};
use crate::{
    client::DataDir,
    domain::{Actor, Entry, Execution, ExecutionStatus, InputSource, Role},
    ledger::{Ledger, generate_secret},
};

/// The agent whose model is reached over HTTP.
pub(super) const REMOTE: &str = "remote";
const INPUT: &str = "go";
/// Requests at once.
const SUBMITTERS: usize = 64;
/// Time is taken when a look finds the work done, so a figure is up to this much too slow.
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Ground<'a> {
    pub(super) folder: &'a Path,
    pub(super) database: PgConnectOptions,
    pub(super) ledger: Ledger,
}

impl Ground<'_> {
    pub(super) async fn invent_history(&self, count: Option<u32>) -> Result<()> {
        let Some(count) = count else { return Ok(()) };
        let journal =
            [&Entry::input(InputSource::Message, INPUT), &Entry::Notice { text: LAST_WORD.to_owned() }];
        Ok(self.ledger.invent_executions(count, journal).await?)
    }
}

/// How the daemons differ from ones with no settings.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    /// One for each daemon. Requests go to the first.
    pub(super) roles: &'a [&'a str],
    pub(super) turns: usize,
    /// Of each daemon.
    pub(super) concurrency: Option<usize>,
    pub(super) provider: Option<&'a str>,
}

impl Plan<'_> {
    pub(super) const USUAL: Self = Self { roles: &["all"], turns: 1, concurrency: None, provider: None };

    fn settings(&self) -> Result<String> {
        let mut settings = "limits.requests_per_minute = 10_000_000\n".to_owned();
        let mut agent = |name: &str, model: &str| {
            writeln!(settings, "[models.{name}]\n{model}\ncontext_window = 128000")?;
            writeln!(settings, "[agents.{name}]\nmodel = {name:?}\nmemory.extract = false")
        };
        for workload in Workload::VARIANTS {
            agent(&workload.to_string(), "provider = \"scripted\"\nmodel = \"demo\"")?;
        }
        if let Some(url) = self.provider {
            agent(
                REMOTE,
                &format!(
                    "provider = \"openai\"\nmodel = \"stand-in\"\nbase_url = {url:?}\napi_key_env = \"BENCH_KEY\""
                ),
            )?;
        }
        if let Some(concurrency) = self.concurrency {
            writeln!(settings, "[worker]\nconcurrency = {concurrency}")?;
        }
        Ok(settings)
    }
}

pub(super) struct Rig {
    pub(super) daemons: Vec<Daemon>,
    pub(super) token: String,
    ledger: Ledger,
    http: Client,
}

impl Rig {
    pub(super) async fn start(ground: &Ground<'_>, plan: Plan<'_>) -> Result<Self> {
        let (token, url, turns) = (generate_secret(), ground.database.to_url_lossy(), plan.turns.to_string());
        let variables =
            [(TOKEN_VARIABLE, &*token), ("LONGHAUL_DATABASE_URL", url.as_str()), ("BENCH_KEY", "none")];
        let mut daemons = Vec::new();
        for (number, role) in plan.roles.iter().enumerate() {
            let folder = DataDir(ground.folder.join(format!("daemon-{number}")));
            folder.create()?;
            fs::write(folder.0.join("config.toml"), plan.settings()?)?;
            daemons.push(
                Daemon::start(&folder.0, &["serve", "--role", role, "--bench-turns", &turns], &variables)
                    .await?,
            );
        }
        let http = Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { daemons, token, ledger: ground.ledger.clone(), http })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str, token: &str) -> Result<T> {
        answer(self.request(Method::GET, path).bearer_auth(token)).await
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        let request = self.request(Method::POST, path).bearer_auth(&self.token).json(body);
        answer(if path == "/v1/tokens" {
            request
        } else {
            request.header("Idempotency-Key", Uuid::new_v4().to_string())
        })
        .await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.daemons[0].url))
    }

    /// Submits runs, and returns once each has ended or waits.
    pub(super) async fn run(&mut self, agent: impl ToString, count: usize) -> Result<Vec<Execution>> {
        let body = json!({"input": INPUT, "agent": agent.to_string()});
        let submits = stream::iter(0..count).map(|_| self.post("/v1/executions", &body));
        let runs = submits.buffer_unordered(SUBMITTERS).try_collect().await?;
        self.until_at_rest().await?;
        Ok(runs)
    }

    pub(super) async fn until_at_rest(&mut self) -> Result<()> {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if self.ledger.is_at_rest().await? {
                return Ok(());
            }
            self.daemons.iter_mut().try_for_each(Daemon::check_alive)?;
        }
    }

    /// The execution as it is now, which must be DONE.
    pub(super) async fn finished(&self, run: &Execution) -> Result<Execution> {
        let reader = Actor { name: "bench".to_owned(), role: Role::Admin, project: None };
        let run = self.ledger.execution(&reader, run.id).await?;
        let why = run.reason.as_ref().map_or("", |reason| &reason.message);
        ensure!(run.status == ExecutionStatus::Done, "a run is {}: {why}", run.status);
        Ok(run)
    }

    /// The text of each reply and result of a run, with when it was written.
    pub(super) async fn steps(&self, run: &Execution) -> Result<Vec<(String, DateTime<Utc>)>> {
        let mut steps = Vec::new();
        for line in self.ledger.journal_lines(run.session_id, 0, i64::MAX).await? {
            match line.entry {
                Entry::Reply(reply) => steps.push((reply.text(), line.at)),
                Entry::CallEnded(end) => {
                    ensure!(!end.is_error, "a tool failed: {}", end.text);
                    steps.push((end.text.to_string(), line.at));
                }
                _ => {}
            }
        }
        Ok(steps)
    }

    /// Reads back runs that searched, which must have each step's text, once and in order, from a commit of its own.
    /// Returns how often a lease was taken from its worker.
    pub(super) async fn verify(&self, runs: &[Execution], turns: usize) -> Result<usize> {
        let verify = async |run| {
            self.finished(run).await?;
            check_steps(&self.steps(run).await?, turns)
        };
        stream::iter(runs).map(verify).buffer_unordered(4).try_collect::<()>().await?;
        let mut takeovers = 0;
        for daemon in &self.daemons {
            let metrics =
                self.http.get(format!("{}/metrics", daemon.url)).bearer_auth(&self.token).send().await?;
            let metrics = metrics.error_for_status()?.text().await?;
            let count = metrics.lines().find_map(|line| line.strip_prefix("longhaul_takeovers_total "));
            takeovers += count.unwrap_or_default().parse::<usize>()?;
        }
        Ok(takeovers)
    }
}

fn check_steps(steps: &[(String, DateTime<Utc>)], turns: usize) -> Result<()> {
    let expected = (0..2 * turns).map(text).chain([LAST_WORD]);
    ensure!(
        steps.iter().map(|(text, _)| text).eq(expected),
        "a run's journal does not hold the steps that it took"
    );
    ensure!(
        steps.is_sorted_by(|(_, before), (_, after)| before < after),
        "two steps of a run share a commit"
    );
    Ok(())
}

async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = request.send().await?;
    let status = response.status();
    ensure!(status.is_success(), "a daemon answered {status}: {}", response.text().await?);
    Ok(response.json().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_is_missing_repeated_or_committed_with_another_fails_the_check() {
        let at = |micros| DateTime::from_timestamp_micros(micros).unwrap();
        let check = |steps: &[(&str, i64)]| {
            let steps: Vec<_> = steps.iter().map(|(text, micros)| (text.to_string(), at(*micros))).collect();
            check_steps(&steps, 1).is_ok()
        };

        assert!(check(&[(text(0), 1), (text(1), 2), (LAST_WORD, 3)]));
        assert!(!check(&[(text(0), 1), (LAST_WORD, 3)]));
        assert!(!check(&[(text(0), 1), (text(0), 2), (LAST_WORD, 3)]));
        assert!(!check(&[(text(0), 1), (text(1), 1), (LAST_WORD, 3)]));
    }
}
