//! Opens a sandbox of any kind. All kinds share their files and records, and differ in how a command starts.

use std::{collections::HashSet, fs, io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

use super::{
    Backchannel, Command, CommandEnd, CommandId, CommandState, Commands, Containers, Found, MatchingLine,
    Pipes, Program, Sandbox, SandboxError, SandboxKind, SandboxSettings, Search, Selection,
    backchannel::SOCKET,
    blocking, bubblewrap,
    commands::absolute,
    docker::Reserved,
    environment::Environment,
    files::Files,
    kit::{self, KIT, Kit},
    launch,
    record::{self, Origin},
    shim::Launch,
    stdio::EXEC,
    walk,
};

/// The kernel takes 128 KiB for one argument or variable.
const MAX_SCRIPT_BYTES: usize = 120 * 1024;
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// Opens sandboxes on this host.
#[derive(Clone)]
pub(crate) struct Sandboxes {
    commands: Commands,
    pub(super) containers: Containers,
    hidden: Arc<[PathBuf]>,
    pub(super) environment: Arc<Environment>,
}

/// Where a sandbox works, and for whom.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// The workspace's folder. It must exist.
    pub(crate) files: PathBuf,
    /// A writable folder for build caches, created when first needed.
    pub(crate) cache: PathBuf,
    pub(crate) owner: Uuid,
}

impl Sandboxes {
    /// No mount shows a confined command the `hidden` paths, or the command records.
    pub(crate) fn new(commands: Commands, containers: Containers, mut hidden: Vec<PathBuf>) -> Self {
        hidden.push(commands.dir.to_path_buf());
        Self {
            commands,
            containers,
            hidden: hidden.into(),
            environment: Arc::new(Environment::of_this_process()),
        }
    }

    /// It touches no disk; faults show when the sandbox is used.
    pub(crate) fn open(&self, settings: &SandboxSettings, place: Place) -> Arc<dyn Sandbox> {
        Arc::new(self.opened(settings, place))
    }

    fn opened(&self, settings: &SandboxSettings, Place { files, mut cache, owner }: Place) -> Opened {
        if settings.kind == SandboxKind::Docker {
            // Its files are built by other tools, and may belong to another user.
            cache.as_mut_os_string().push("-docker");
        }
        let place = Place { files: absolute(files), cache: absolute(cache), owner };
        Opened { host: self.clone(), settings: settings.clone(), place }
    }

    /// Learns whether `settings` work here, for an agent and for its checks.
    pub(crate) async fn probe(&self, settings: &SandboxSettings) -> Result<(), SandboxError> {
        if settings.kind != SandboxKind::Store {
            self.try_command(settings).await?;
        }
        match settings.checks {
            Some(_) => self.try_command(&settings.for_checks()).await,
            None => Ok(()),
        }
    }

    async fn try_command(&self, settings: &SandboxSettings) -> Result<(), SandboxError> {
        let records = self.commands.dir.clone();
        let make = move || -> io::Result<_> {
            let scratch = record::scratch(&records)?;
            fs::create_dir(scratch.path().join("files"))?;
            Ok(scratch)
        };
        let action = format!("cannot write to {}", self.commands.dir.display());
        let scratch = blocking(move || make().map_err(SandboxError::io(action))).await?;
        let folder = |name| scratch.path().join(name);
        // Records of its own, where no clean-up takes the probe for an orphan.
        let commands = Commands::new(folder("commands"), self.commands.shim.to_path_buf());
        let place = Place { files: folder("files"), cache: folder("cache"), owner: Uuid::nil() };
        let state = Self { commands, ..self.clone() }.opened(settings, place).run_trial().await;
        blocking(move || scratch.close().map_err(SandboxError::io("cannot remove the probe's folder")))
            .await?;
        match state? {
            CommandState::Ended { end: CommandEnd::Exited(0), .. } => Ok(()),
            other => {
                Err(SandboxError::Unavailable(format!("a trial command failed in the sandbox: {other:?}")))
            }
        }
    }
}

#[derive(Clone)]
struct Opened {
    host: Sandboxes,
    settings: SandboxSettings,
    place: Place,
}

impl Opened {
    async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> Result<T, SandboxError> + Send + 'static,
    ) -> Result<T, SandboxError> {
        let root = self.place.files.clone();
        blocking(move || work(&Files::open(root)?)).await
    }

    /// Whether `id` has a record. A record of another owner in another workspace is refused.
    async fn check_record(&self, id: CommandId) -> Result<bool, SandboxError> {
        let Some((started, _)) = self.host.commands.read(id).await? else { return Ok(false) };
        let origin = started.origin;
        if origin.owner == self.place.owner
            || origin.workspace == self.place.files
            || origin == Origin::default()
        {
            return Ok(true);
        }
        Err(SandboxError::Invalid(format!("process {id} belongs to another workspace")))
    }

    async fn launch(&self, command: Command) -> Result<Launch, SandboxError> {
        let Self { host, settings, place } = self.clone();
        blocking(move || launch::prepare(&settings, &place, &host.environment, &host.hidden, command)).await
    }

    /// None unless the kind is `docker`.
    async fn container(&self) -> Result<Option<Reserved>, SandboxError> {
        let Self { host: Sandboxes { commands, containers, hidden, .. }, settings, place } = self;
        if settings.kind != SandboxKind::Docker {
            return Ok(None);
        }
        containers.reserve(commands, settings, place, hidden.clone()).await.map(Some)
    }

    async fn start_program(
        &self,
        program: Program,
        backchannel: Option<&mut Backchannel>,
    ) -> Result<Pipes, SandboxError> {
        let idle = Command {
            id: CommandId(Uuid::nil()),
            script: String::new(),
            timeout: Duration::MAX,
            background: false,
        };
        let Launch { mut wrapper, shell, mut variables, .. } = self.launch(idle).await?;
        variables.extend(program.variables);
        if let Some(container) = self.container().await? {
            let socket = backchannel.map(|backchannel| {
                backchannel.dial_with(container.kit(), KIT, SOCKET);
                backchannel.socket()
            });
            return container.connect(Program { words: program.words, variables }, socket.as_deref()).await;
        }
        if let Some(backchannel) = backchannel {
            let (kit, socket) = (self.kit().await?, backchannel.socket());
            if self.settings.kind == SandboxKind::Local {
                backchannel.dial_with(&kit, KIT, SOCKET);
                bubblewrap::also_show(&mut wrapper, [(kit.path, KIT), (socket, SOCKET)]);
            } else {
                backchannel.dial_with(&kit, &kit.path.to_string_lossy(), &socket.to_string_lossy());
            }
        }
        let mut words = wrapper.iter().chain([&shell]);
        let mut command = tokio::process::Command::new(words.next().unwrap_or(&shell));
        command.args(words).args(EXEC).args(&program.words);
        command.env_clear().envs(variables).current_dir(&self.place.files);
        Pipes::of(&mut command).map_err(SandboxError::io("cannot start a program"))
    }

    /// For the kinds that have no container. It is kept beside the records.
    async fn kit(&self) -> Result<Kit, SandboxError> {
        let Commands { dir, shim } = self.host.commands.clone();
        blocking(move || {
            let dir = dir.parent().unwrap_or(&dir);
            let kit = kit::sweep(dir, &shim, &HashSet::new()).and_then(|()| Kit::of(dir, &shim));
            kit.map_err(SandboxError::io("cannot copy this program for a sandbox"))
        })
        .await
    }

    async fn run_trial(&self) -> Result<CommandState, SandboxError> {
        let container = self.container().await?;
        let (id, script) = (CommandId(Uuid::new_v4()), "echo ok > probe && cat probe".to_owned());
        let ran = async {
            self.start(Command { id, script, timeout: PROBE_TIMEOUT, background: false }).await?;
            self.wait(id, PROBE_TIMEOUT).await
        };
        let state = ran.await;
        match container {
            Some(container) => {
                let removed = container.remove().await;
                state.and_then(|state| removed.map(|()| state))
            }
            None => state,
        }
    }
}

#[async_trait]
impl Sandbox for Opened {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError> {
        let path = path.to_owned();
        self.on_files(move |files| files.read(&files.relative(&path)?)).await
    }

    async fn write(&self, path: &str, content: Vec<u8>) -> Result<(), SandboxError> {
        let path = path.to_owned();
        self.on_files(move |files| files.write(&files.relative(&path)?, &content)).await
    }

    async fn list(&self, selection: Selection, limit: usize) -> Result<Found<String>, SandboxError> {
        self.on_files(move |files| walk::list(files, &selection, limit)).await
    }

    async fn search(&self, search: Search, limit: usize) -> Result<Found<MatchingLine>, SandboxError> {
        self.on_files(move |files| walk::search(files, &search, limit)).await
    }

    async fn start(&self, command: Command) -> Result<(), SandboxError> {
        let id = command.id;
        if command.script.contains('\0') {
            return Err(SandboxError::Invalid("a command cannot contain a NUL character".into()));
        }
        if command.script.len() > MAX_SCRIPT_BYTES {
            let fault =
                format!("the command is over {MAX_SCRIPT_BYTES} bytes; write it to a file and run that");
            return Err(SandboxError::Invalid(fault));
        }
        if self.check_record(id).await? {
            return Ok(());
        }
        let launch = self.launch(command).await?;
        if let Some(container) = self.container().await? {
            return container.start(id, &launch).await;
        }
        match (self.host.commands.start(id, &launch).await, self.settings.kind) {
            (Err(SandboxError::Unavailable(cause)), SandboxKind::Local) => {
                Err(bubblewrap::unavailable(&cause))
            }
            (started, _) => started,
        }
    }

    async fn wait(&self, id: CommandId, patience: Duration) -> Result<CommandState, SandboxError> {
        if !self.check_record(id).await? {
            return Ok(CommandState::NeverStarted);
        }
        self.host.commands.wait(id, patience).await
    }

    async fn connect(&self, program: Program) -> Result<Pipes, SandboxError> {
        self.start_program(program, None).await
    }

    async fn connect_with_backchannel(&self, program: Program) -> Result<(Pipes, Backchannel), SandboxError> {
        let records = self.host.commands.dir.clone();
        let listen =
            move || Backchannel::listen(&records).map_err(SandboxError::io("cannot listen for a program"));
        let mut backchannel = blocking(listen).await?;
        Ok((self.start_program(program, Some(&mut backchannel)).await?, backchannel))
    }

    async fn stop(&self, id: CommandId) -> Result<(), SandboxError> {
        self.check_record(id).await?;
        let origin =
            Origin { owner: self.place.owner, workspace: self.place.files.clone(), background: false };
        self.host.commands.stop_as(id, origin).await
    }
}
