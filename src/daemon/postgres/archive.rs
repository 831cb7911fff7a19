//! Copies a running cluster's database to and from an archive, with PostgreSQL's own programs. All of it blocks.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{
    at, binaries,
    cluster::{DATABASE, ROLE},
    socket,
};

/// The archive is of one moment, and the daemon goes on meanwhile.
pub(crate) fn dump(dir: &Path, archive: File) -> Result<()> {
    run(client(dir, "pg_dump")?.arg("--format=custom").stdout(archive))
}

pub(crate) fn load(dir: &Path, archive: File) -> Result<()> {
    run(client(dir, "pg_restore")?
        .args(["--single-transaction", "--no-owner", "--no-privileges"])
        .stdin(archive))?;
    // An archive has no statistics, and plans that are made without them are kept.
    run(client(dir, "vacuumdb")?.arg("--analyze-only"))
}

fn client(dir: &Path, program: &str) -> Result<Command> {
    let read = |name: &str| fs::read_to_string(dir.join(name)).map_err(at(&dir.join(name)));
    let sockets = dir.join("socket");
    let mut command =
        Command::new(binaries::find(read("data/PG_VERSION")?.trim().parse().ok())?.join(program));
    // A PG variable of the caller's could send it to another server.
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    command
        .env("PGHOST", sockets.canonicalize().map_err(at(&sockets))?)
        .env("PGPORT", socket::PORT.to_string());
    command.env("PGPASSWORD", read("password")?.trim()).args([
        "--no-password",
        "--username",
        ROLE,
        "--dbname",
        DATABASE,
    ]);
    Ok(command)
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}, one of PostgreSQL's client programs"))?;
    ensure!(
        output.status.success(),
        "{program} failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
