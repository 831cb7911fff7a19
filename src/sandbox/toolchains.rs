//! Finding the compilers and interpreters that are installed outside the system's folders.

use std::path::{Path, PathBuf};

use super::environment::Environment;

/// The variable that names a toolchain's folder, and where in the home that is by default.
const ROOTS: [(&str, Option<&str>); 11] = [
    ("RUSTUP_HOME", Some(".rustup")),
    ("PYENV_ROOT", Some(".pyenv")),
    ("RBENV_ROOT", Some(".rbenv")),
    ("NVM_DIR", Some(".nvm")),
    ("VOLTA_HOME", Some(".volta")),
    ("ASDF_DATA_DIR", Some(".asdf")),
    ("SDKMAN_DIR", Some(".sdkman")),
    ("GOROOT", None),
    ("JAVA_HOME", None),
    ("DOTNET_ROOT", None),
    ("CONDA_PREFIX", None),
];

/// Where the programs in `~/.local/bin` link to.
const IN_HOME: [&str; 4] =
    [".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs"];

/// A folder with one of these is an installation of conda, Python, Go, Node, Java, Rust, Ruby or Homebrew.
const INSTALLATION_MARKS: [&str; 8] = [
    "conda-meta",
    "pyvenv.cfg",
    "pkg/tool",
    "include/node",
    "lib/jvm.cfg",
    "lib/rustlib",
    "lib/ruby",
    "Cellar",
];

/// What the programs in a `bin` folder usually need from beside it.
const BESIDE_PROGRAMS: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

/// Files inside an installation that may hold a registry's token.
pub(super) const CREDENTIALS: [&str; 5] =
    ["credentials", "credentials.toml", ".condarc", ".npmrc", "etc/npmrc"];

/// Variables that lead version managers to their folders, whatever `HOME` is.
pub(super) fn roots(environment: &Environment) -> impl Iterator<Item = (&'static str, PathBuf)> {
    ROOTS.into_iter().filter_map(|(name, in_home)| {
        let root = environment.path(name).or_else(|| Some(environment.path("HOME")?.join(in_home?)))?;
        root.is_dir().then_some((name, root))
    })
}

/// The paths that the daemon's toolchains need. Some may not exist. None is the home or holds it.
pub(super) fn paths(environment: &Environment) -> Vec<PathBuf> {
    let home = environment.path("HOME").and_then(|home| home.canonicalize().ok());
    let mut paths: Vec<PathBuf> = roots(environment).map(|(_, root)| root).collect();
    paths.extend(environment.named_paths());
    paths.extend(home.iter().flat_map(|home| IN_HOME.map(|folder| home.join(folder))));
    for folder in environment.program_folders() {
        if let Some(prefix) =
            folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("condabin"))
        {
            paths.extend(needed_from(prefix, home.as_deref()));
        }
        paths.push(folder);
    }
    let holds_home = |real: PathBuf| home.as_deref().unwrap_or(Path::new("/")).starts_with(real);
    paths.retain(|path| !path.canonicalize().is_ok_and(holds_home));
    paths
}

/// What the programs in `prefix/bin` need from `prefix`.
fn needed_from(prefix: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let real = prefix.canonicalize().unwrap_or_else(|_| prefix.to_owned());
    let installation = INSTALLATION_MARKS.iter().any(|mark| prefix.join(mark).exists());
    match home.and_then(|home| real.strip_prefix(home).ok()) {
        // Its `share` holds keyrings and histories, whatever is installed there.
        Some(in_home) if in_home == Path::new(".local") => vec![prefix.join("lib")],
        _ if installation => vec![prefix.to_owned()],
        Some(_) => Vec::new(),
        None => BESIDE_PROGRAMS.map(|folder| prefix.join(folder)).into(),
    }
}
