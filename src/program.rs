//! The `longhaul` command: reads the arguments and hands over to the daemon, the shim or the CLI.

use std::{
    io::{IsTerminal, stderr},
    process::ExitCode,
};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::{
    config::{Location, ServeFlags, Settings},
    daemon, sandbox,
};

/// A durable task runtime for AI agents: a task goes in, a checked and reviewed branch comes out.
#[derive(Parser)]
#[command(name = "longhaul", version)]
struct Arguments {
    #[command(flatten)]
    location: Location,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon: the HTTP API and the workers
    Serve(ServeFlags),
}

/// Runs the `longhaul` command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    // The shim closes every inherited file, so nothing may be set up before it.
    if let [verb, dir] = std::env::args_os().skip(1).collect::<Vec<_>>().as_slice()
        && verb == "__shim"
    {
        return sandbox::run_shim(dir.as_ref());
    }
    run(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(Arguments { location, command }: Arguments) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = match command {
        Command::Serve(flags) => {
            start_logging();
            runtime.block_on(daemon::serve(Settings::load(&location, &flags)?)).map(|()| ExitCode::SUCCESS)
        }
    };
    // A thread may be blocked on a disk or a terminal, and nothing that it does is needed now.
    runtime.shutdown_background();
    outcome
}

fn start_logging() {
    let filter =
        EnvFilter::try_from_env("LONGHAUL_LOG").unwrap_or_else(|_| "warn,longhaul=info,sqlx=error".into());
    // A full disk under the log must not end the daemon, so the logger's own errors are dropped.
    let format = tracing_subscriber::fmt().log_internal_errors(false).with_target(false);
    format.with_env_filter(filter).with_writer(stderr).with_ansi(stderr().is_terminal()).init();
}
