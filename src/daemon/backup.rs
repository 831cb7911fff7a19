//! Backs the embedded database up into one file, and restores it into a data folder that has none.
//!
//! The file is an archive of `pg_dump` with a last line that holds its hash, which `pg_restore` ignores.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::task::block_in_place;

use super::postgres::{self, Embedded, PostgresError};
use crate::{config::Settings, ledger::Ledger};

const SEAL: &str = "\nlonghaul backup sha256 ";
const SEAL_BYTES: usize = SEAL.len() + 64 + 1;
const ARCHIVE_START: &[u8; 5] = b"PGDMP";

/// Returns the file's size.
pub(crate) async fn back_up(settings: &Settings, file: &Path) -> Result<u64> {
    ensure!(
        settings.database.url.is_none(),
        "a database URL is set; back that server up with its own tools, such as pg_dump"
    );
    let folder = settings.data_dir().0;
    let cluster = folder.join("postgres");
    let has_cluster =
        cluster.join("data").try_exists().with_context(|| format!("cannot read {}", folder.display()))?;
    ensure!(has_cluster, "{} has no database; name the daemon's folder with --data-dir", folder.display());
    ensure!(!file.exists(), "{} exists already; choose another name", file.display());
    let unwritable = || format!("cannot write {}", file.display());
    let place = std::path::absolute(file)?.parent().with_context(unwritable)?.to_owned();
    let mut draft = NamedTempFile::with_prefix_in(".longhaul-backup-", &place).with_context(unwritable)?;

    let own_server = match Embedded::start(&cluster).await {
        Ok(server) => Some(server),
        Err(PostgresError::InUse(_)) => None,
        Err(error) => return Err(error.into()),
    };
    let dumped = block_in_place(|| postgres::dump(&cluster, draft.reopen()?));
    if let Some(server) = own_server {
        server.stop().await;
    }
    dumped?;

    let finish = || -> io::Result<u64> {
        let seal = seal_of(draft.as_file())?;
        draft.write_all(seal.as_bytes())?;
        draft.as_file().sync_all()?;
        let size = draft.persist_noclobber(file)?.metadata()?.len();
        File::open(&place)?.sync_all()?;
        Ok(size)
    };
    block_in_place(finish).with_context(unwritable)
}

/// The database is built beside its place, so that the folder has all of it or none.
pub(crate) async fn restore(settings: &Settings, file: &Path) -> Result<()> {
    ensure!(
        settings.database.url.is_none(),
        "a database URL is set; restore into that server with pg_restore"
    );
    let archive = block_in_place(|| open_checked(file))
        .with_context(|| format!("cannot restore {}", file.display()))?;
    let folder = settings.data_dir();
    let unusable = || format!("cannot use the data folder {}", folder.0.display());
    folder.create().with_context(unusable)?;
    let lock = File::open(&folder.0).with_context(unusable)?;
    lock.try_lock().with_context(|| format!("another restore is using {}", folder.0.display()))?;
    // A host's commands and files would be ahead of the restored ledger.
    let (cluster, draft) = (folder.0.join("postgres"), folder.0.join("restoring"));
    if cluster.exists() || folder.0.join("host/id").exists() {
        bail!(
            "{} holds a daemon's data; move that folder away, or restore into another with --data-dir",
            folder.0.display()
        );
    }
    if draft.exists() {
        fs::remove_dir_all(&draft).with_context(unusable)?;
    }

    let loaded = async {
        let server = Embedded::start(&draft).await?;
        let loaded = load(&server, &draft, archive, settings).await;
        server.stop().await;
        loaded?;
        // This fails if a daemon has made a cluster here meanwhile.
        fs::rename(&draft, &cluster).and_then(|()| lock.sync_all()).with_context(unusable)
    };
    loaded.await.inspect_err(|_| drop(fs::remove_dir_all(&draft)))
}

async fn load(server: &Embedded, cluster: &Path, archive: File, settings: &Settings) -> Result<()> {
    block_in_place(|| postgres::load(cluster, archive))?;
    let ledger = Ledger::open(server.options(), None, &settings.database.pool).await;
    ledger.context("this longhaul cannot use the backup")?.close().await;
    Ok(())
}

fn open_checked(path: &Path) -> Result<File> {
    let mut file = File::open(path)?;
    let (mut start, mut seal) = ([0; ARCHIVE_START.len()], [0; SEAL_BYTES]);
    let length = file.metadata()?.len().saturating_sub(SEAL_BYTES as u64);
    ensure!(
        file.read_exact_at(&mut start, 0).is_ok() && start == *ARCHIVE_START,
        "it is not a backup, or it was compressed since"
    );
    let is_sealed = file.read_exact_at(&mut seal, length).is_ok() && seal.starts_with(SEAL.as_bytes());
    ensure!(is_sealed, "it is cut short, or `longhaul backup` did not make it");
    ensure!(
        seal_of((&file).take(length))?.as_bytes() == seal,
        "it is damaged: its content does not match its hash"
    );
    file.rewind()?;
    Ok(file)
}

fn seal_of(mut archive: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match archive.read(&mut buffer)? {
            0 => return Ok(format!("{SEAL}{}\n", hex::encode(hash.finalize()))),
            count => hash.update(&buffer[..count]),
        }
    }
}
