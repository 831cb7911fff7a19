//! A copy of this program with its own loader and libraries, so that it runs in any image and outlasts an upgrade.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::record::if_present;

/// Where a confined process sees it.
pub(super) const KIT: &str = "/.longhaul/kit";
const FOLDER: &str = "kits";
const PROGRAM: &str = "longhaul";
const LOADER: &str = "loader";
/// A younger one may be half made, or about to be mounted by a daemon of another version.
const KEEP_UNUSED: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct Kit {
    pub(super) key: String,
    pub(super) path: PathBuf,
    /// A static program has none.
    has_loader: bool,
}

impl Kit {
    /// The kit of `program`, which is made once.
    pub(super) fn of(dir: &Path, program: &Path) -> io::Result<Self> {
        let key = key(program)?;
        let path = dir.join(FOLDER).join(&key);
        if !path.exists() {
            fs::create_dir_all(dir.join(FOLDER))?;
            let draft = tempfile::tempdir_in(dir.join(FOLDER))?;
            fill(draft.path(), program)?;
            match fs::rename(draft.path(), &path) {
                Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => return Err(error),
                _ => {}
            }
        }
        Ok(Self { key, has_loader: path.join(LOADER).exists(), path })
    }

    /// The words that run the program where the kit is seen at `kit`.
    pub(super) fn command(&self, kit: &str, arguments: [&str; 2]) -> Vec<String> {
        let loader = [format!("{kit}/{LOADER}"), "--library-path".to_owned(), kit.to_owned()];
        let loader = loader.into_iter().filter(|_| self.has_loader);
        loader.chain([format!("{kit}/{PROGRAM}")]).chain(arguments.map(str::to_owned)).collect()
    }
}

/// Removes the old kits of other programs than `program`, unless they are `used`.
pub(super) fn sweep(dir: &Path, program: &Path, used: &HashSet<String>) -> io::Result<()> {
    for entry in if_present(fs::read_dir(dir.join(FOLDER)))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|at| at.elapsed().ok());
        if age > Some(KEEP_UNUSED) && !used.contains(&name) && name != key(program)? {
            // Renamed first, so that nobody takes half a kit for a whole one.
            let bin = tempfile::tempdir_in(dir.join(FOLDER))?;
            if_present(fs::rename(entry.path(), bin.path()))?;
        }
    }
    Ok(())
}

fn key(program: &Path) -> io::Result<String> {
    let file = fs::metadata(program)?;
    Ok(format!("{}-{:x}-{:x}", env!("CARGO_PKG_VERSION"), file.len(), file.mtime()))
}

fn fill(kit: &Path, program: &Path) -> io::Result<()> {
    // As `ldd` does it. The lines are "libc.so.6 => /lib/libc.so.6 (0x…)", and "/lib/ld.so (0x…)" for the loader.
    let traced = Command::new(program).arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output()?;
    let traced = String::from_utf8_lossy(&traced.stdout);
    let libraries = traced.lines().filter_map(|line| {
        let (library, _) = line.trim().rsplit_once(" (0x")?;
        let (name, path) = library.split_once(" => ").unwrap_or((library, library));
        path.starts_with('/').then_some((if name.starts_with('/') { LOADER } else { name }, Path::new(path)))
    });
    for (name, source) in libraries.chain([(PROGRAM, program)]) {
        fs::copy(source, kit.join(name))?;
        publish(&kit.join(name))?;
    }
    publish(kit)
}

fn publish(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    File::open(path)?.sync_all()
}
