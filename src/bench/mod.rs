//! `longhaul bench`: measures real daemons, in a database of its own. Only the model and the tool are stand-ins.

mod footprint;
mod latency;
mod lists;
mod process;
mod provider;
mod rig;
mod stand_ins;
mod steps;
mod throughput;

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use secrecy::SecretString;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use self::rig::Ground;
pub(crate) use self::stand_ins::serve;
use crate::{
    client::DataDir,
    daemon::{database, postgres::Embedded},
    ledger::{Ledger, PoolSettings, bench::Scratch},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(default_value = "throughput")]
    measure: Measure,
    /// A PostgreSQL server on which the role may create a database [default: an embedded one]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// Executions to run, or samples to take [default: as suits the measure]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroU32>,
    /// Turns of each run; a turn is a model step and a tool step [default: as suits the measure]
    #[arg(long, value_name = "N")]
    turns: Option<NonZeroU32>,
    /// Runs in flight, over all daemons [default: 64]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Daemons that share the work
    #[arg(long, value_name = "N", default_value = "1")]
    daemons: NonZeroUsize,
    /// Finished executions, or for `lists` tasks, to put in the tables first
    #[arg(long, value_name = "N")]
    history: Option<u32>,
    /// Reach the model over HTTP, where it takes this long to answer, such as 0s or 5s
    #[arg(long, value_name = "DELAY", value_parser = humantime::parse_duration)]
    http_model: Option<Duration>,
    /// Hold a transaction open all the while, which keeps Postgres from clearing dead rows
    #[arg(long)]
    open_transaction: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Measure {
    /// Durable steps a second
    Throughput,
    /// From a submit to the first step, one run at a time
    Latency,
    /// Stored bytes and time per step over one long run
    Growth,
    /// What a real write_file and shell step cost, with sandbox and snapshot
    Tools,
    /// Memory, idle CPU and the time to resume, with many executions waiting
    Waiting,
    /// Memory, CPU and the time of a warm start, on the embedded Postgres
    Idle,
    /// Lists and the inbox, with many tasks
    Lists,
}

impl Arguments {
    fn runs(&self, usual: u32) -> usize {
        self.runs.map_or(usual, NonZeroU32::get) as usize
    }

    fn turns(&self, usual: u32) -> usize {
        self.turns.map_or(usual, NonZeroU32::get) as usize
    }

    fn concurrency(&self) -> usize {
        self.concurrency.map_or(64, NonZeroUsize::get)
    }

    /// A figure must not seem to have been taken under a condition that was not there.
    fn refuse_unused_flags(&self) -> Result<()> {
        use Measure::*;
        let flags: [(_, _, &[Measure]); 8] = [
            (
                "--database-url",
                self.database_url.is_some(),
                &[Throughput, Latency, Growth, Tools, Waiting, Lists],
            ),
            ("--runs", self.runs.is_some(), &[Throughput, Latency, Waiting, Idle, Lists]),
            ("--turns", self.turns.is_some(), &[Throughput, Growth, Tools]),
            ("--concurrency", self.concurrency.is_some(), &[Throughput, Waiting]),
            ("--daemons", self.daemons.get() > 1, &[Throughput, Latency]),
            ("--history", self.history.is_some(), &[Throughput, Latency, Lists]),
            ("--http-model", self.http_model.is_some(), &[Throughput]),
            ("--open-transaction", self.open_transaction, &[Throughput]),
        ];
        match flags.iter().find(|(_, is_given, measures)| *is_given && !measures.contains(&self.measure)) {
            Some((flag, ..)) => bail!("{flag} has no meaning for `bench {}`", self.measure),
            None => Ok(()),
        }
    }
}

/// The figures, by name.
pub(crate) async fn run(arguments: &Arguments) -> Result<Map<String, Value>> {
    arguments.refuse_unused_flags()?;
    let folder = tempfile::Builder::new().prefix("longhaul-bench-").tempdir()?;
    DataDir(folder.path().to_owned()).create()?;
    let interrupted = interruption()?;
    let parts = if arguments.measure == Measure::Idle {
        vec![until(interrupted, footprint::idle(folder.path(), arguments)).await?]
    } else {
        on_a_database(&folder, arguments, interrupted).await?
    };
    let mut figures = Map::from_iter([("measure".to_owned(), arguments.measure.to_string().into())]);
    figures.extend(
        parts
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    figures.insert("build".to_owned(), if cfg!(debug_assertions) { "debug" } else { "release" }.into());
    Ok(figures)
}

async fn on_a_database(
    folder: &TempDir,
    arguments: &Arguments,
    interrupted: impl Future<Output = ()>,
) -> Result<Vec<Value>> {
    let (server, embedded) = match arguments.database_url.as_deref() {
        Some(url) => (database::options("--database-url", &SecretString::from(url))?, None),
        None => {
            let embedded = Embedded::start(&folder.path().join("postgres")).await?;
            (embedded.options(), Some(embedded))
        }
    };
    let place = database::describe(&server);
    let scratch =
        Scratch::create(server).await.with_context(|| format!("cannot create a database beside {place}"))?;
    let measuring = async {
        let ledger = Ledger::open(scratch.options(), None, &PoolSettings::default()).await?;
        let ground = &Ground { folder: folder.path(), database: scratch.options(), ledger };
        let figures = match arguments.measure {
            Measure::Throughput => throughput::measure(ground, arguments).await?,
            Measure::Latency => latency::measure(ground, arguments).await?,
            Measure::Growth => steps::growth(ground, arguments).await?,
            Measure::Tools => steps::tools(ground, arguments).await?,
            Measure::Waiting => footprint::waiting(ground, arguments).await?,
            Measure::Lists => lists::measure(ground, arguments).await?,
            Measure::Idle => unreachable!("it has a server of its own"),
        };
        let server = ground.ledger.server().await?;
        let server = json!({"postgres": server.version, "fsync": server.fsync, "synchronous_commit": server.synchronous_commit});
        Ok(vec![figures, server])
    };
    let measured = until(interrupted, measuring).await;
    let removed = scratch.remove().await.context("cannot remove the benchmark's database");
    if let Some(embedded) = embedded {
        embedded.stop().await;
    }
    measured.and_then(|figures| removed.map(|()| figures))
}

/// From now on, the signals that would end this process let it clean up first.
fn interruption() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn until<T>(interrupted: impl Future<Output = ()>, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        () = interrupted => bail!("the benchmark was interrupted"),
    }
}

fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

fn milliseconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64() * 1e3)
}

/// By nearest rank, in milliseconds.
fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort();
    milliseconds(samples[(samples.len() * percent).div_ceil(100) - 1])
}
