//! Finds an installed PostgreSQL, or says how to install one.

use std::{
    env, fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::Command,
};

use super::{PostgresError, Result};

const SUPPORTED: RangeInclusive<u32> = 15..=18;
const SUGGESTED: u32 = 17;

/// The folder that holds `postgres` and `initdb`. Blocks.
/// An existing cluster can be run only by its own major version.
pub(crate) fn find(major: Option<u32>) -> Result<PathBuf> {
    let chosen = env::var_os("LONGHAUL_PG_BIN").filter(|folder| !folder.is_empty());
    choose(chosen.map(PathBuf::from), usual_folders(), major)
}

pub(super) fn choose(chosen: Option<PathBuf>, usual: Vec<PathBuf>, major: Option<u32>) -> Result<PathBuf> {
    let versions = major.map_or(SUPPORTED, |major| major..=major);
    let fitting = |folder: &PathBuf| inspect(folder).filter(|(_, found)| versions.contains(found));
    let wanted = match major {
        Some(major) => format!("PostgreSQL {major}, which made this data folder,"),
        None => format!("PostgreSQL {} to {}", SUPPORTED.start(), SUPPORTED.end()),
    };
    let found = match chosen {
        Some(folder) => fitting(&folder)
            .ok_or(PostgresError::WrongBinaries { folder, wanted: wanted.trim_end_matches(',').to_owned() }),
        None => usual.iter().find_map(fitting).ok_or_else(|| {
            let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
            PostgresError::NotInstalled { wanted, install: install_line(&release, major) }
        }),
    };
    found.map(|(folder, _)| folder)
}

/// The real folder and its major version. Debian's PATH has wrappers of the clients but no server.
fn inspect(folder: &Path) -> Option<(PathBuf, u32)> {
    let server = folder.join("postgres").canonicalize().ok()?;
    let folder = server.parent().filter(|folder| folder.join("initdb").is_file())?;
    // It prints, for example, "postgres (PostgreSQL) 15.8 (Debian 15.8-0+deb12u1)" or "… 18beta1".
    let output = Command::new(&server).arg("--version").output().ok()?;
    let version = String::from_utf8_lossy(&output.stdout).split_whitespace().nth(2)?.to_owned();
    Some((folder.to_owned(), version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?))
}

fn usual_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
    for major in SUPPORTED.rev() {
        folders.extend(
            [
                format!("/usr/lib/postgresql/{major}/bin"),
                format!("/usr/pgsql-{major}/bin"),
                format!("/usr/lib/postgresql{major}/bin"),
                format!("/usr/libexec/postgresql{major}"),
                format!("/opt/homebrew/opt/postgresql@{major}/bin"),
                format!("/usr/local/opt/postgresql@{major}/bin"),
                format!("/home/linuxbrew/.linuxbrew/opt/postgresql@{major}/bin"),
            ]
            .map(PathBuf::from),
        );
    }
    folders.extend(crate::sandbox::tool_folders());
    // The account that root runs the server as can seldom enter root's home.
    if let Some(home) = dirs::home_dir().filter(|_| nix::unistd::geteuid().is_root()) {
        folders.sort_by_key(|folder| folder.starts_with(&home));
    }
    folders
}

/// `release` is the text of /etc/os-release.
pub(super) fn install_line(release: &str, major: Option<u32>) -> String {
    let field = |name: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_default().trim_matches('"')
    };
    let like = |family: &str| field("ID") == family || field("ID_LIKE").split(' ').any(|id| id == family);
    let number = field("VERSION_ID").split('.').next().and_then(|number| number.parse::<u32>().ok());
    let before = |first: u32| number.is_some_and(|number| number < first);
    let is_root = nix::unistd::geteuid().is_root();
    let sudo = if is_root { "" } else { "sudo " };
    let version = major.unwrap_or(SUGGESTED);

    if cfg!(target_os = "macos") {
        format!("brew install postgresql@{version}")
    } else if like("debian") {
        let install = format!("{sudo}apt-get update && {sudo}apt-get install -y postgresql");
        if major.is_none() && !before(if like("ubuntu") { 23 } else { 12 }) {
            return install;
        }
        // The system's own package is of another version, so this adds PostgreSQL's repository.
        format!(
            "{install}-common && {sudo}/usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y && \
             {sudo}apt-get install -y postgresql-{version}"
        )
    } else if like("rhel") && before(10) {
        format!("{sudo}dnf module install -y postgresql:{}/server", major.unwrap_or(16))
    } else if like("fedora") && major.is_none() && field("ID") != "amzn" {
        format!("{sudo}dnf install -y postgresql-server")
    } else if like("fedora") {
        format!("{sudo}dnf install -y postgresql{version}-server")
    } else if like("alpine") {
        format!("{sudo}apk add postgresql{}", major.map(|major| major.to_string()).unwrap_or_default())
    } else if like("arch") && major.is_none() {
        format!("{sudo}pacman -S postgresql")
    } else {
        let prefix = if is_root { "/opt" } else { "\"${XDG_DATA_HOME:-$HOME/.local/share}\"" };
        format!("micromamba create -y -p {prefix}/longhaul/tools -c conda-forge postgresql={version}")
    }
}
