//! `longhaul start` and `longhaul stop`: a daemon in the background on this machine.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Seek, SeekFrom},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncSeekExt},
    process::{Child, Command},
    task::spawn_blocking,
};

use super::{
    CliError, Exit, Result, Screen,
    text::{Text, Tone},
};
use crate::client::{Address, Client, ClientError, DataDir, stop_pipe};

const POLL: Duration = Duration::from_millis(50);
const LONG_WAIT: Duration = Duration::from_secs(10);
const GREETING: &str = "longhaul is listening on";

pub(super) async fn start(serve: &[OsString], client: &Client, screen: &Screen) -> Result<Exit> {
    refuse_given_url(client.address(), "started")?;
    let started = ensure(serve, client, screen).await?;
    let url = client.probe().await?;
    let text = if started {
        Text::new()
    } else {
        Text::of(Tone::Plain, format_args!("A daemon already answers at {url}."))
    };
    screen.show(&json!({"url": url, "started": started}), &text);
    Ok(Exit::Success)
}

pub(super) async fn stop(at_once: bool, address: &Address, screen: &Screen) -> Result<Exit> {
    refuse_given_url(address, "stopped")?;
    let running = running(&address.dir).await?;
    let stopped = running.is_some();
    let mut message = format!("No daemon is running on {}.", address.dir.0.display());
    if let Some(running) = running {
        screen.busy("Stopping after the steps under way (--now does not wait)");
        running.stop(at_once).await.map_err(CliError::io("cannot stop the daemon"))?;
        message = format!("The daemon has stopped. Its tasks go on after `{} start`.", screen.program());
    }
    screen.show(&json!({"stopped": stopped}), &Text::of(Tone::Plain, message));
    Ok(Exit::Success)
}

fn refuse_given_url(address: &Address, verb: &str) -> Result<()> {
    if address.is_given() {
        return Err(CliError::Cannot(format!(
            "only the data folder's daemon can be {verb}; unset LONGHAUL_URL"
        )));
    }
    Ok(())
}

async fn running(dir: &DataDir) -> Result<Option<stop_pipe::Running>> {
    stop_pipe::running(dir).await.map_err(unusable(dir))
}

fn unusable(dir: &DataDir) -> impl FnOnce(io::Error) -> CliError {
    CliError::io(format!("cannot use the data folder {}", dir.0.display()))
}

/// Starts a daemon unless one answers or LONGHAUL_URL names one, and says whether it did.
pub(super) async fn ensure(serve: &[OsString], client: &Client, screen: &Screen) -> Result<bool> {
    let dir = &client.address().dir;
    if client.address().is_given() || answers(client).await? {
        return Ok(false);
    }
    screen.busy("Starting a daemon");
    let folder = dir.clone();
    let locked = spawn_blocking(move || {
        folder.create()?;
        let lock = append_to(&folder.start_lock())?;
        lock.lock()?;
        Ok((lock, append_to(&folder.log())?))
    });
    let (_lock, mut log) = locked.await.unwrap_or_else(|error| Err(error.into())).map_err(unusable(dir))?;
    // One that holds the folder and does not answer is on its way up or down, or serves no API.
    let mut tell_at = Some(Instant::now() + LONG_WAIT);
    loop {
        let is_held = running(dir).await?.is_some();
        if answers(client).await? {
            return Ok(false);
        }
        if !is_held {
            break;
        }
        if tell_at.take_if(|at| *at < Instant::now()).is_some() {
            let advice =
                "A daemon has this data folder and does not answer. If it is a worker, set LONGHAUL_URL.";
            screen.note(&Text::of(Tone::Faint, advice));
        }
        screen.busy(&format!("Waiting for the daemon of {}", dir.0.display()));
        tokio::time::sleep(POLL).await;
    }

    let mut spawn = || {
        let from = log.seek(SeekFrom::End(0))?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(serve)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?);
        Ok((command.spawn()?, File::open(dir.log())?, from))
    };
    let (mut child, output, from) = spawn().map_err(CliError::io("cannot start a daemon"))?;
    let url = greeting(&mut child, output, from).await?;
    let mut text = Text::of(
        Tone::Faint,
        format_args!("Started a daemon at {url}. It keeps running after this command."),
    );
    text.field("log", Tone::Faint, dir.log().display());
    screen.note(text.field("stop it", Tone::Faint, format_args!("{} stop", screen.program())).end());
    Ok(true)
}

async fn answers(client: &Client) -> Result<bool> {
    match client.probe().await {
        Ok(_) => Ok(true),
        Err(error) if error.is_absence() => Ok(false),
        Err(error) if error.may_pass() => Ok(true),
        Err(error @ (ClientError::Unreadable { .. } | ClientError::BadToken(_))) => Err(error.into()),
        Err(error) if running(&client.address().dir).await?.is_some() => Err(error.into()),
        // Something else has the address that this folder's daemon once had.
        Err(_) => Ok(false),
    }
}

pub(super) fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// Reads a starting daemon's `output` from byte `from` until it gives its URL, or exits with an error.
pub(super) async fn greeting(daemon: &mut Child, output: File, from: u64) -> Result<String> {
    let lost = || CliError::io("cannot watch the daemon start");
    let (mut output, mut bytes) = (tokio::fs::File::from_std(output), Vec::new());
    output.seek(SeekFrom::Start(from)).await.map_err(lost())?;
    loop {
        let exit = daemon.try_wait().map_err(lost())?;
        output.read_to_end(&mut bytes).await.map_err(lost())?;
        let said = String::from_utf8_lossy(&bytes);
        if let Some((url, _)) = said.split_once(GREETING).and_then(|(_, rest)| rest.split_once('\n')) {
            return Ok(url.trim().to_owned());
        }
        if let Some(status) = exit {
            let said = format!("\n{said}");
            let cause =
                said.split_once("\nerror: ").map_or(format!("{status}{said}"), |(_, cause)| cause.to_owned());
            return Err(CliError::Cannot(format!("the daemon did not start: {cause}")));
        }
        tokio::time::sleep(POLL).await;
    }
}
