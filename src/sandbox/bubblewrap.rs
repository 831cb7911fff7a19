//! What a command in the `local` sandbox sees, as arguments for bubblewrap.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{
    Place, SandboxError, SandboxSettings, WORKSPACE, environment::Environment, home::CACHE, toolchains,
};

const SYSTEM: [&str; 8] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// What programs need from `/etc`. A final `*` stands for any ending.
const ETC: &str = "
    alternatives ld.so.* ld-musl* passwd group nsswitch.conf os-release debian_version localtime timezone
    hosts host.conf resolv.conf gai.conf services protocols ssl pki ca-certificates crypto-policies
    locale.alias mime.types terminfo fonts gitconfig pip.conf npmrc java* maven python* perl php R texmf";

const ISOLATION: &str = "
    --unshare-user-try --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try
    --cap-drop ALL --die-with-parent --new-session";

/// Says that bubblewrap cannot run because of `cause`, and what to do.
pub(super) fn unavailable(cause: &str) -> SandboxError {
    SandboxError::Unavailable(format!(
        "the local sandbox cannot run: {cause}\n\
         It needs bubblewrap: `sudo apt install bubblewrap` (the package has that name for dnf, pacman and apk too).\n\
         It also needs user namespaces, which containers and AppArmor often forbid.\n\
         Other kinds are `sandbox = {{ kind = \"docker\" }}`, and `{{ kind = \"host\" }}`, which confines nothing."
    ))
}

/// Where `scripts/install-tools` puts conda-forge's programs.
pub(crate) fn tool_folders() -> impl Iterator<Item = PathBuf> {
    dirs::data_dir().into_iter().chain(["/opt".into()]).map(|folder| folder.join("longhaul/tools/bin"))
}

/// The bubblewrap program and its arguments, up to the command.
pub(super) fn wrapper(
    settings: &SandboxSettings,
    place: &Place,
    environment: &Environment,
    hidden: &[PathBuf],
) -> Result<Vec<PathBuf>, SandboxError> {
    let installed = || tool_folders().map(|folder| folder.join("bwrap")).find(|program| program.exists());
    let program = environment
        .program("bwrap")
        .or_else(installed)
        .ok_or_else(|| unavailable("`bwrap` is not on the PATH"))?;
    if let Some(missing) = settings.mounts.iter().find(|path| !path.exists()) {
        return Err(SandboxError::Unavailable(format!(
            "the sandbox mount {} does not exist",
            missing.display()
        )));
    }
    let hidden: Vec<PathBuf> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let as_root = nix::unistd::geteuid().is_root();
    let etc = etc_entries();
    let toolchains = toolchains::paths(environment);

    let mut view = View { arguments: vec![program], mounts: Vec::new() };
    view.add(ISOLATION.split_whitespace());
    if !settings.network {
        view.add(["--unshare-net"]);
    }
    view.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]);
    let readable = SYSTEM.map(PathBuf::from).into_iter().chain(etc.iter().cloned());
    let readable = readable.chain(toolchains.iter().chain(&settings.mounts).cloned());
    // In order, so that a folder comes before what lies in it.
    for path in readable.collect::<BTreeSet<_>>() {
        view.show(&path, &hidden);
    }
    for (folder, at) in [(&place.files, WORKSPACE), (&place.cache, CACHE)] {
        view.add([Path::new("--bind"), folder, Path::new(at)]);
    }

    let mut secret = hidden;
    secret.extend(toolchains.iter().flat_map(|root| toolchains::CREDENTIALS.map(|name| root.join(name))));
    // Root without capabilities still owns root's files, so their modes do not keep it out.
    for path in etc.iter().map(PathBuf::as_path).chain([Path::new("/usr/local/etc")]) {
        find_private(path, &mut secret);
    }
    view.cover(&secret, &settings.mounts);
    if as_root {
        view.guard_proc();
    }
    view.add(["--remount-ro", "/", "--chdir", WORKSPACE, "--"]);
    Ok(view.arguments)
}

/// Adds read-only mounts of the daemon's own to a [`wrapper`].
pub(super) fn also_show(wrapper: &mut Vec<PathBuf>, mounts: [(PathBuf, &str); 2]) {
    wrapper.splice(1..1, mounts.into_iter().flat_map(|(path, at)| ["--ro-bind".into(), path, at.into()]));
}

struct View {
    arguments: Vec<PathBuf>,
    mounts: Vec<Mount>,
}

struct Mount {
    /// The host's path, without symlinks.
    real: PathBuf,
    seen_at: PathBuf,
}

impl View {
    fn add(&mut self, arguments: impl IntoIterator<Item = impl Into<PathBuf>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }

    /// Makes `path` readable under its own name, if it exists and is not hidden.
    fn show(&mut self, path: &Path, hidden: &[PathBuf]) {
        let Ok(real) = path.canonicalize() else { return };
        if hidden.iter().any(|hidden| real.starts_with(hidden)) {
            return;
        }
        // Below a mount, `path` is there already, but a symlink may lead from it to what is not.
        let shown = |path: &Path| self.mounts.iter().any(|mount| path.starts_with(&mount.seen_at));
        let taken = |path: &Path| shown(path) || path.starts_with(WORKSPACE) || path.starts_with(CACHE);
        let Some(seen_at) = [path, &real].into_iter().find(|path| !taken(path)) else { return };
        self.add([Path::new("--ro-bind"), &real, seen_at]);
        self.mounts.push(Mount { seen_at: seen_at.to_owned(), real });
    }

    /// Covers each of `secret` wherever a mount would show it, unless the settings name that very path.
    fn cover(&mut self, secret: &[PathBuf], asked_for: &[PathBuf]) {
        let mut places = BTreeSet::new();
        for real in secret.iter().filter_map(|path| path.canonicalize().ok()) {
            for mount in &self.mounts {
                let Ok(below) = real.strip_prefix(&mount.real) else { continue };
                let seen_at: PathBuf = mount.seen_at.components().chain(below.components()).collect();
                if !(asked_for.contains(&seen_at) && seen_at == mount.seen_at) {
                    places.insert((seen_at, real.is_dir()));
                }
            }
        }
        let mut last: Option<PathBuf> = None;
        for (place, is_folder) in places {
            if last.as_ref().is_none_or(|covered| !place.starts_with(covered)) {
                self.cover_one(&place, is_folder);
                last = Some(place);
            }
        }
    }

    fn cover_one(&mut self, place: &Path, is_folder: bool) {
        if is_folder {
            self.add([Path::new("--tmpfs"), place, Path::new("--remount-ro"), place]);
        } else {
            self.add([Path::new("--ro-bind"), Path::new("/dev/null"), place]);
        }
    }

    /// The kernel lets user 0 change its settings and read its tables with no capability.
    fn guard_proc(&mut self) {
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            if is_file && entry.metadata().is_ok_and(|metadata| is_private(&metadata)) {
                self.cover_one(&entry.path(), false);
            }
        }
        self.add(["--remount-ro", "/proc"]);
    }
}

fn etc_entries() -> Vec<PathBuf> {
    let needed = |name: &str| {
        ETC.split_whitespace()
            .any(|entry| entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start)))
    };
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_str().is_some_and(needed)).map(|entry| entry.path()).collect()
}

/// Collects what not everyone may read, at or below `path`.
fn find_private(path: &Path, found: &mut Vec<PathBuf>) {
    if path.metadata().is_ok_and(|metadata| is_private(&metadata)) {
        return found.push(path.to_owned());
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            find_private(&entry.path(), found);
        }
    }
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o004 == 0
}
