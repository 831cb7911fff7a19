//! The data folder: its permissions, its tokens, and this host's part of it.

use std::{
    fs::{self, DirBuilder},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::{client::DataDir, config::Settings, ledger::generate_secret, worker::Host};

const MIN_TOKEN_CHARS: usize = 16;

pub(super) fn prepare(folder @ DataDir(dir): &DataDir) -> Result<()> {
    let make = || {
        folder.create()?;
        DirBuilder::new().recursive(true).mode(0o700).create(dir.join("host"))
    };
    make().with_context(|| format!("cannot use the data folder {}", dir.display()))
}

pub(super) fn open_host(settings: &Settings) -> Result<Host> {
    let DataDir(dir) = settings.data_dir();
    // This names the running program even after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    let shim = if running.exists() { running } else { std::env::current_exe()? };

    Host::open(dir.join("host"), shim, hidden(settings))
        .with_context(|| format!("cannot use the data folder {}", dir.display()))
}

/// What no sandbox may see.
pub(super) fn hidden(settings: &Settings) -> Vec<PathBuf> {
    [settings.data_dir().0].into_iter().chain(settings.file.clone()).collect()
}

/// From the environment, or else from the folder, where it is generated once.
pub(super) fn admin_token(dir: &DataDir) -> Result<SecretString> {
    let path = dir.admin_token();
    let (origin, token) = match std::env::var("LONGHAUL_ADMIN_TOKEN").ok().filter(|token| !token.is_empty()) {
        Some(token) => ("LONGHAUL_ADMIN_TOKEN".to_owned(), token),
        None => {
            let read = || {
                if !path.exists() {
                    let mut draft = NamedTempFile::new_in(&dir.0)?;
                    writeln!(draft, "{}", generate_secret())?;
                    draft.as_file().sync_all()?;
                    // Another daemon may have been first; then its token is the one.
                    let _ = draft.persist_noclobber(&path);
                }
                fs::read_to_string(&path)
            };
            (path.display().to_string(), read().with_context(|| format!("cannot use {}", path.display()))?)
        }
    };
    ensure!(
        token.trim().len() >= MIN_TOKEN_CHARS,
        "{origin} must hold at least {MIN_TOKEN_CHARS} characters"
    );
    ensure!(token.trim().chars().all(|c| c.is_ascii_graphic()), "{origin} must be ASCII with no spaces");
    Ok(token.trim().into())
}

/// Only this user can read it.
pub(super) fn write_client_token(dir: &DataDir, token: &SecretString) -> std::io::Result<()> {
    let mut draft = NamedTempFile::new_in(&dir.0)?;
    writeln!(draft, "{}", token.expose_secret())?;
    Ok(draft.persist(dir.client_token()).map(drop)?)
}
