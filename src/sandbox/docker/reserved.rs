//! One sandbox's container: bringing it up when it is needed, and starting commands and programs in it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use bollard::{
    container::LogOutput,
    errors::Error,
    exec::StartExecResults,
    models::ExecConfig,
    query_parameters::{CreateContainerOptionsBuilder, LogsOptionsBuilder},
};
use futures::{StreamExt, stream::BoxStream};
use tokio::io::{AsyncWrite, AsyncWriteExt, duplex};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Containers, Guest,
    engine::{CONFLICT, Engine, NOT_FOUND, status},
    hold::Hold,
    inside::{RECORDS, RELAY_VARIABLE, Relay},
    spec::{Parts, Spec},
};
use crate::sandbox::{
    CommandId, Commands, Pipes, Place, Program, SandboxError, SandboxSettings, blocking,
    kit::{KIT, Kit},
    record,
    shim::{self, Launch},
};

/// A rival may be making the container, or somebody removing it.
const TRIES: u32 = 12;
const PAUSE: Duration = Duration::from_millis(100);
const PIPE_BYTES: usize = 64 * 1024;

/// While this exists, no daemon stops or removes the container. The container need not exist yet.
pub(in crate::sandbox) struct Reserved {
    engine: Engine,
    commands: Commands,
    kit: Kit,
    spec: Spec,
    _hold: Hold,
}

/// A root process in the container.
struct Exec {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: BoxStream<'static, Result<LogOutput, Error>>,
    id: String,
}

impl Containers {
    /// The container for `place`, whose commands have their records in `commands`.
    pub(in crate::sandbox) async fn reserve(
        &self,
        commands: &Commands,
        settings: &SandboxSettings,
        place: &Place,
        hidden: Arc<[PathBuf]>,
    ) -> Result<Reserved, SandboxError> {
        let (engine, dir, host) = (self.engine().await?.clone(), self.dir.clone(), self.host);
        let (commands, settings, place) = (commands.clone(), settings.clone(), place.clone());
        let (engine, commands, kit, spec) = blocking(move || {
            let prepare = || {
                fs::DirBuilder::new().recursive(true).mode(0o700).create(&commands.dir)?;
                fs::create_dir_all(&place.cache)?;
                Kit::of(&dir, &commands.shim)
            };
            let kit = prepare().map_err(SandboxError::io("cannot prepare the files of a container"))?;
            let parts = Parts {
                host,
                settings: &settings,
                place: &place,
                records: &commands.dir,
                hidden: &hidden,
                kit: &kit,
            };
            let spec = Spec::new(&engine, &parts)?;
            Ok((engine, commands, kit, spec))
        })
        .await?;
        Ok(Reserved { _hold: Hold::shared(&self.dir, &spec.name).await?, engine, commands, kit, spec })
    }
}

impl Reserved {
    /// Returns once the script runs, or another claimant has the id.
    pub(in crate::sandbox) async fn start(&self, id: CommandId, launch: &Launch) -> Result<(), SandboxError> {
        let failed = || SandboxError::io(format!("cannot start command {id}"));
        let request = serde_json::to_vec(launch).map_err(io::Error::from).map_err(failed())?;
        let mut exec = self.exec(["__shim", &format!("{RECORDS}/{id}")], None).await?;
        // A shim that fails before it has read this says why.
        let _ = exec.input.write_all(&request).await;
        let _ = exec.input.shutdown().await;
        let mut complaint = String::new();
        while let Some(Ok(said)) = exec.output.next().await {
            match said {
                LogOutput::StdOut { message } if message == shim::READY => return Ok(()),
                said => complaint.push_str(&said.to_string()),
            }
        }
        if complaint.is_empty() && self.commands.read(id).await?.is_some() {
            return Ok(());
        }
        let ended = self.engine.docker.inspect_exec(&exec.id).await;
        if ended.is_ok_and(|ended| ended.exit_code == Some(shim::UNAVAILABLE.into())) {
            let image = self.image();
            return Err(SandboxError::Unavailable(format!(
                "no command can run in the image {image}: {complaint}"
            )));
        }
        Err(failed()(io::Error::other(format!(
            "its shim ended. {}{}",
            complaint.trim(),
            self.last_words().await
        ))))
    }

    pub(in crate::sandbox) fn kit(&self) -> &Kit {
        &self.kit
    }

    /// `socket` is a backchannel's, among the records.
    pub(in crate::sandbox) async fn connect(
        self,
        program: Program,
        socket: Option<&Path>,
    ) -> Result<Pipes, SandboxError> {
        let records = self.commands.dir.clone();
        let make_leash = move || -> io::Result<_> {
            let folder = record::scratch(&records)?;
            let leash = File::create_new(folder.path().join("leash"))?;
            leash.lock().map(|()| (folder, leash))
        };
        let failed = || SandboxError::io("cannot start a program");
        let (folder, leash) = blocking(move || make_leash().map_err(failed())).await?;
        let relay = Relay {
            guest: Guest::of_this_daemon(),
            words: program.words,
            variables: program.variables,
            leash: Path::new(folder.path().file_name().unwrap_or_default()).join("leash"),
            socket: socket.and_then(|path| path.strip_prefix(&self.commands.dir).ok()).map(Path::to_owned),
        };
        let relay = serde_json::to_string(&relay).map_err(io::Error::from).map_err(failed())?;
        let variables = vec![format!("{RELAY_VARIABLE}={relay}")];
        let Exec { mut input, mut output, .. } = self.exec(["__contained", "relay"], Some(variables)).await?;

        let [(stdin, mut typed), (stdout, mut to_stdout), (stderr, mut to_stderr)] =
            [(); 3].map(|()| duplex(PIPE_BYTES));
        let feeding = async move {
            let _ = tokio::io::copy(&mut typed, &mut input).await;
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        let draining = async move {
            while let Some(Ok(said)) = output.next().await {
                let stream =
                    if matches!(said, LogOutput::StdErr { .. }) { &mut to_stderr } else { &mut to_stdout };
                // Its reader may have gone, and the other stream's not.
                let _ = stream.write_all(said.as_ref()).await;
            }
        };
        // The engine may never read what is written to a program that has ended.
        let pump = AbortOnDropHandle::new(tokio::spawn(async {
            tokio::select! { () = feeding => {} () = draining => {} }
        }));
        Ok(Pipes {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            life: Box::new((pump, leash, folder, self._hold)),
        })
    }

    pub(in crate::sandbox) async fn remove(self) -> Result<(), SandboxError> {
        self.engine.remove(&self.spec.name).await
    }

    /// Runs this program as root in the container, which is made and started if it has to be.
    async fn exec(&self, arguments: [&str; 2], variables: Option<Vec<String>>) -> Result<Exec, SandboxError> {
        let (docker, name) = (&self.engine.docker, &self.spec.name);
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),

            cmd: Some(self.kit.command(KIT, arguments)),
            env: variables,
            ..Default::default()
        };
        let fault = || self.engine.fault("run a command");
        let mut tries = 0;
        let id = loop {
            let error = match docker.create_exec(name, config.clone()).await {
                Ok(created) => break created.id,
                Err(error) => error,
            };
            match status(&error) {
                Some(NOT_FOUND | CONFLICT) if tries < TRIES => tokio::time::sleep(PAUSE * tries).await,
                Some(_) => {
                    return Err(SandboxError::Unavailable(format!(
                        "{}{}",
                        fault()(error),
                        self.last_words().await
                    )));
                }
                None => return Err(fault()(error)),
            }
            if status(&error) == Some(NOT_FOUND) {
                self.create().await?;
            }
            match docker.start_container(name, None).await {
                Err(error) if !matches!(status(&error), Some(NOT_FOUND | CONFLICT)) && tries > 0 => {
                    return Err(self.engine.fault("start the sandbox's container")(error));
                }
                _ => tries += 1,
            }
        };
        match docker.start_exec(&id, None).await {
            Ok(StartExecResults::Attached { input, output }) => Ok(Exec { input, output, id }),
            // The container was there a moment ago, so the next try makes it again or learns why it cannot.
            other => {
                Err(SandboxError::io("cannot enter the container")(io::Error::other(format!("{other:?}"))))
            }
        }
    }

    async fn create(&self) -> Result<(), SandboxError> {
        let options = CreateContainerOptionsBuilder::new().name(&self.spec.name).build();
        let create = || self.engine.docker.create_container(Some(options.clone()), self.spec.body.clone());
        let mut created = create().await;
        if created.as_ref().is_err_and(|error| status(error) == Some(NOT_FOUND)) {
            self.engine.pull(self.image()).await?;
            created = create().await;
        }
        match created {
            Ok(created) => {
                // Such as a limit that this kernel cannot hold a container to.
                created.warnings.iter().for_each(|warning| tracing::warn!(warning, "from Docker"));
                Ok(())
            }
            Err(error) if status(&error) == Some(CONFLICT) => Ok(()),
            Err(error) => Err(self.engine.fault("make the sandbox's container")(error)),
        }
    }

    /// What process 1 printed, which it does only when it cannot run.
    async fn last_words(&self) -> String {
        let options = LogsOptionsBuilder::new().stdout(true).stderr(true).tail("1").build();
        let last = self.engine.docker.logs(&self.spec.name, Some(options)).next().await;
        last.and_then(Result::ok)
            .map(|line| format!("\nIt said: {}", line.to_string().trim()))
            .unwrap_or_default()
    }

    fn image(&self) -> &str {
        self.spec.body.image.as_deref().unwrap_or_default()
    }
}
