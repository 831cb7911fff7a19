//! A real sandbox in a temporary folder, for tests.

#[path = "../../tests/support/confinement.rs"]
pub(crate) mod confinement;
#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../../tests/support/docker.rs"]
pub(crate) mod engine;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tempfile::TempDir;
use uuid::Uuid;

use super::*;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// Begins a script whose processes [`Fixture::processes_remain`] can see: they all inherit a lock.
pub(crate) const TRACKED: &str = "exec 9>tracked; flock 9;";

/// The `longhaul` binary, which `cargo test` builds beside the folder of the test binary.
pub(crate) fn shim() -> PathBuf {
    let shim = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("longhaul");
    assert!(shim.exists(), "run `cargo build` first: `cargo test --lib` does not build {}", shim.display());
    shim
}

pub(crate) fn usual_kind() -> SandboxKind {
    if confinement::works() { SandboxKind::Local } else { SandboxKind::Host }
}

pub(crate) fn command(script: &str) -> Command {
    Command {
        id: CommandId(Uuid::new_v4()),
        script: script.to_owned(),
        timeout: 2 * PATIENCE,
        background: false,
    }
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect("the condition never held");
}

/// Removes a fixture's containers.
struct Sweeper(Uuid);

impl Drop for Sweeper {
    fn drop(&mut self) {
        engine::remove_containers_of(&self.0.to_string());
    }
}

pub(crate) struct Fixture {
    sweeper: Option<Sweeper>,
    host: Uuid,
    pub(crate) root: TempDir,
    pub(crate) commands: Commands,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) settings: SandboxSettings,
    pub(crate) place: Place,
}

impl Fixture {
    pub(crate) fn new(kind: SandboxKind) -> Self {
        Self::within(&env::temp_dir(), kind)
    }

    /// For a test that is not about confinement.
    pub(crate) fn usual() -> Self {
        Self::new(usual_kind())
    }

    /// None on a machine where bubblewrap cannot run.
    pub(crate) fn confined() -> Option<Self> {
        (!confinement::is_skipped()).then(|| Self::new(SandboxKind::Local))
    }

    /// None on a machine without Docker.
    pub(crate) fn docker() -> Option<Self> {
        let mut fixture = Self::new(SandboxKind::Docker);
        fixture.settings.image = engine::stand_in("debian")?;
        fixture.sweeper = Some(Sweeper(fixture.host));
        Some(fixture)
    }

    /// The kinds whose commands are processes of this host.
    pub(crate) fn native() -> impl Iterator<Item = Self> {
        Self::confined().into_iter().chain([Self::new(SandboxKind::Host)])
    }

    pub(crate) fn with_commands() -> impl Iterator<Item = Self> {
        Self::native().chain(Self::docker())
    }

    pub(crate) fn of_every_kind() -> impl Iterator<Item = Self> {
        Self::with_commands().chain([Self::new(SandboxKind::Store)])
    }

    /// The data folder, which is hidden and holds the workspace, is `data` in a new folder in `parent`.
    pub(crate) fn within(parent: &Path, kind: SandboxKind) -> Self {
        let root = TempDir::new_in(parent).unwrap();
        let data = root.path().join("data");
        let place = Place { files: data.join("files"), cache: data.join("cache"), owner: Uuid::new_v4() };
        fs::create_dir_all(&place.files).unwrap();
        let commands = Commands::new(data.join("commands"), shim());
        let host = Uuid::new_v4();
        let containers = Containers::new(data.join("docker"), host, commands.clone());
        let sandboxes =
            Sandboxes::new(commands.clone(), containers, vec![data, root.path().join("longhaul.toml")]);
        Self {
            sweeper: None,
            host,
            root,
            commands,
            sandboxes,
            settings: SandboxSettings { kind, ..Default::default() },
            place,
        }
    }

    pub(crate) fn sandbox(&self) -> Arc<dyn Sandbox> {
        self.sandboxes.open(&self.settings, self.place.clone())
    }

    pub(crate) fn file(&self, path: &str) -> PathBuf {
        self.place.files.join(path)
    }

    /// Writes a file from outside the sandbox.
    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file(path).parent().unwrap()).unwrap();
        fs::write(self.file(path), content).unwrap();
    }

    /// Starts a script, and returns once it has printed `ready`.
    pub(crate) async fn start_until_ready(&self, script: &str) -> CommandId {
        let command = command(script);
        let id = command.id;
        self.sandbox().start(command).await.unwrap();
        let ready = CommandState::Running { output: "ready\n".into() };
        until(async || self.commands.state(id).await.unwrap() == ready).await;
        id
    }

    pub(crate) async fn finish(&self, command: Command) -> CommandState {
        let id = command.id;
        self.sandbox().start(command).await.unwrap();
        self.sandbox().wait(id, PATIENCE).await.unwrap()
    }

    /// The output of a script that must succeed.
    pub(crate) async fn run(&self, script: &str) -> String {
        match self.finish(command(script)).await {
            CommandState::Ended { end: CommandEnd::Exited(0), output } => output,
            other => panic!("`{script}` in {:?}: {other:?}", self.settings.kind),
        }
    }

    pub(crate) fn processes_remain(&self) -> bool {
        File::open(self.file("tracked")).unwrap().try_lock_shared().is_err()
    }
}
