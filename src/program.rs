//! The `longhaul` command: reads the arguments and hands over to the daemon, the shim or the CLI.

use std::{ffi::OsString, io::Write, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

use crate::{
    bench,
    cli::{self, Exit, Screen},
    client::{Address, stop_pipe},
    config::{Location, ServeFlags, Settings},
    daemon::{self, StandIns, USUAL_ADDRESS, backup, doctor, logging},
    sandbox::{self, SandboxSettings},
};

/// A durable task runtime for AI agents: a task goes in, a checked and reviewed branch comes out.
#[derive(Parser)]
#[command(
    name = "longhaul",
    version,
    after_help = "Wherever an id is wanted, its first digits will do, except for executions, sessions and claims."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, one value to a line, and ask nothing
    #[arg(long, global = true, help_heading = "Options of every command")]
    json: bool,
    #[command(flatten, next_help_heading = "Options of every command")]
    location: Location,
}

#[derive(Subcommand)]
enum Command {
    /// See the whole way of a task, with a scripted model and no key
    Demo,
    #[command(flatten)]
    Client(cli::Command),
    /// Run the daemon: the HTTP API and the workers
    Serve {
        #[command(flatten)]
        flags: ServeFlags,
        /// Leave the terminal's session, so that its signals do not arrive here
        #[arg(long, hide = true)]
        own_session: bool,
        /// Have the benchmark's model and tool, for runs of this many turns
        #[arg(long, hide = true)]
        bench_turns: Option<usize>,
    },
    /// Run ready work with no API, and exit once it has finished or waits
    Work {
        /// How many executions to take up
        #[arg(long, value_name = "N")]
        max_executions: NonZeroUsize,
        /// A PostgreSQL server to use instead of the embedded one
        #[arg(long, env = "LONGHAUL_DATABASE_URL", value_name = "URL", hide_env_values = true)]
        database_url: Option<String>,
    },
    /// Check the settings, the tools and the keys
    Doctor {
        #[command(flatten)]
        flags: ServeFlags,
        /// Also send one prompt to this agent, which may cost a model call
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
    /// Measure speed and footprint, in a database of its own
    Bench(bench::Arguments),
    /// Save the embedded database to a new file, also while the daemon runs
    Backup { file: PathBuf },
    /// Fill a new data folder from a backup
    Restore { file: PathBuf },
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// What the variables say of a daemon that is started with no flags.
#[derive(Parser)]
struct Unflagged {
    #[command(flatten)]
    flags: ServeFlags,
}

/// Runs the `longhaul` command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    // The shim closes every inherited file, so nothing may be set up before it.
    match std::env::args_os().skip(1).collect::<Vec<_>>().as_slice() {
        [verb, dir] if verb == "__shim" => return sandbox::run_shim(dir.as_ref()),
        [verb, role] if verb == "__contained" => return sandbox::run_contained(role),
        [verb, socket] if verb == "__dial" => return sandbox::run_dial(socket.as_ref()),
        _ => {}
    }
    let Arguments { command, json, location } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(help)
            if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            help.exit()
        }
        Err(error) => {
            Screen::new(false, String::new()).fail(&usage_error(&error));
            return Exit::Usage.into();
        }
    };
    let screen = Screen::new(json, as_typed(&location));
    let outcome = tokio::runtime::Runtime::new().context("cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(run(command, &location, &screen));
        // A thread may be blocked on a disk or a terminal, and nothing that it does is needed now.
        runtime.shutdown_background();
        outcome
    });
    let exit = outcome.unwrap_or_else(|error| {
        screen.fail(&format!("{error:#}"));
        Exit::Failure
    });
    exit.into()
}

async fn run(command: Command, location: &Location, screen: &Screen) -> Result<Exit> {
    match command {
        Command::Serve { flags, own_session, bench_turns } => {
            if own_session {
                nix::unistd::setsid().context("cannot leave the terminal's session")?;
            }
            let settings = Settings::load(location, &flags)?;
            logging::start(settings.log_format);
            if let Err(error) = stop_pipe::obey(&settings.data_dir()) {
                tracing::warn!(%error, "`longhaul stop` cannot reach this daemon");
            }
            match bench_turns {
                Some(turns) => bench::serve(settings, turns).await?,
                None => daemon::serve(settings, StandIns::default()).await?,
            }
            Ok(Exit::Success)
        }
        Command::Work { max_executions, database_url } => {
            let settings = Settings::load(location, &ServeFlags::with_database(database_url))?;
            logging::start(settings.log_format);
            daemon::serve(settings.for_batch(max_executions.get()), StandIns::default())
                .await
                .map(|()| Exit::Success)
        }
        Command::Doctor { flags, agent } => Ok(cli::doctor::report(
            doctor::examine(Settings::load(location, &flags), agent.as_deref()).await,
            screen,
        )),
        Command::Bench(arguments) => Ok(cli::bench::report(&bench::run(&arguments).await?, screen)),
        Command::Demo => {
            let fault = doctor::try_sandbox(&SandboxSettings::default()).await.err();
            Ok(cli::demo::run(fault.map(|fault| format!("{fault:#}")), screen).await?)
        }
        Command::Backup { file } => {
            let bytes = backup::back_up(&unflagged_settings(location)?, &file).await?;
            Ok(cli::backup::saved(&file, bytes, screen))
        }
        Command::Restore { file } => {
            let settings = unflagged_settings(location)?;
            backup::restore(&settings, &file).await?;
            Ok(cli::backup::restored(&settings.data_dir().0, screen))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "longhaul", &mut script);
            std::io::stdout().write_all(&script).context("cannot print the script")?;
            Ok(Exit::Success)
        }
        Command::Client(command) => {
            let settings = unflagged_settings(location)?;
            let address =
                Address::from_environment(settings.data_dir(), settings.listen.unwrap_or(USUAL_ADDRESS))?;
            Ok(cli::run(command, address, &serve_arguments(&settings), screen).await?)
        }
    }
}

fn unflagged_settings(location: &Location) -> Result<Settings> {
    let Unflagged { flags } = Unflagged::try_parse_from(["longhaul"])
        .map_err(|error| anyhow::anyhow!("in a LONGHAUL_ variable: {}", usage_error(&error)))?;
    Settings::load(location, &flags)
}

/// The paths are absolute, as a daemon in the background does not keep the working folder.
fn serve_arguments(settings: &Settings) -> Vec<OsString> {
    let mut arguments =
        ["serve", "--own-session", "--role", "all", "--data-dir"].map(OsString::from).to_vec();
    arguments.push(settings.data_dir().0.into());
    arguments.extend(settings.file.iter().flat_map(|file| ["--config".into(), file.into()]));
    arguments
}

/// The start of a command that reaches the same daemon from this shell.
fn as_typed(location: &Location) -> String {
    let mut words = vec![std::env::args_os().next().unwrap_or_else(|| "longhaul".into())];
    let flags = [
        ("--config", "LONGHAUL_CONFIG", &location.config),
        ("--data-dir", "LONGHAUL_DATA_DIR", &location.data_dir),
    ];
    for (flag, variable, path) in flags {
        if let Some(path) =
            path.as_ref().filter(|path| std::env::var_os(variable).is_none_or(|set| set != **path))
        {
            words.extend([flag.into(), path.into()]);
        }
    }
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// clap's message and its tips, without the usage that it puts after them.
fn usage_error(error: &clap::Error) -> String {
    let whole = error.to_string();
    let parts = whole.trim_start_matches("error: ").split("\n\n");
    let parts =
        parts.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"));
    parts.map(str::trim).collect::<Vec<_>>().join("; ")
}
