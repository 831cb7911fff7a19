//! The `docker` sandbox: one container for each execution or check run, with its workspace mounted.
//!
//! A command runs under the usual shim, which runs *inside* the container and keeps its record in the
//! host's usual folder. So only starting a command needs the engine. Waiting, stopping and reattaching
//! are the same as in `local`, and a command outlives even the daemon's own container.
//!
//! ```text
//! kits/<key>/    this program and its libraries, which run in any image    ../kit.rs
//! holds/<name>   shared by those who use a container, exclusive to end it  hold.rs
//! ```

mod engine;
mod hold;
mod inside;
mod reserved;
mod spec;

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use bollard::{
    models::{ContainerSummary, ContainerSummaryStateEnum},
    query_parameters::ListContainersOptionsBuilder,
};
use chrono::{DateTime, Utc};
use tokio::sync::OnceCell;
use uuid::Uuid;

pub(crate) use self::inside::run_contained;
use self::{engine::Engine, hold::Hold};
pub(super) use self::{inside::Guest, reserved::Reserved};
use super::{Commands, SandboxError, blocking, commands::absolute, environment::Environment, kit};

const HOST_LABEL: &str = "longhaul.host";
const OWNER_LABEL: &str = "longhaul.owner";
const KIT_LABEL: &str = "longhaul.kit";

/// The containers of this host's engine. Any number of daemons may share the folder.
#[derive(Clone)]
pub(crate) struct Containers {
    dir: PathBuf,
    host: Uuid,
    commands: Commands,
    /// `DOCKER_HOST`.
    pub(super) address: Option<String>,
    engine: Arc<OnceCell<Engine>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) host: Uuid,
    /// An execution or a job. Nil for a probe.
    pub(crate) owner: Uuid,
    pub(crate) running: bool,
    pub(crate) created_at: DateTime<Utc>,
    kit: String,
}

impl Containers {
    /// `dir` is created when first needed. `host` labels the containers.
    pub(crate) fn new(dir: PathBuf, host: Uuid, commands: Commands) -> Self {
        let address = Environment::of_this_process().0.remove("DOCKER_HOST").filter(|it| !it.is_empty());
        Self { dir: absolute(dir), host, commands, address, engine: Arc::default() }
    }

    /// The sandboxes of every host on the engine. A host that never had one does not ask the engine.
    pub(crate) async fn list(&self) -> Result<Vec<Container>, SandboxError> {
        if !tokio::fs::try_exists(&self.dir).await.unwrap_or(true) {
            return Ok(Vec::new());
        }
        let engine = self.engine().await?;
        let filters = [("label", vec![HOST_LABEL])].into();
        let options = ListContainersOptionsBuilder::new().all(true).filters(&filters).build();
        let listed = engine.docker.list_containers(Some(options)).await;
        Ok(listed.map_err(engine.fault("list containers"))?.into_iter().filter_map(Container::of).collect())
    }

    /// Stops a container unless something runs or is starting in it. Its next command starts it again.
    pub(crate) async fn stop(&self, container: &Container) -> Result<(), SandboxError> {
        let Some(_hold) = self.vacant(container).await? else { return Ok(()) };
        self.engine().await?.stop(&container.name).await
    }

    /// Removes a container unless something runs or is starting in it. Its files are the host's, and stay.
    pub(crate) async fn remove(&self, container: &Container) -> Result<(), SandboxError> {
        let Some(_hold) = self.vacant(container).await? else { return Ok(()) };
        self.engine().await?.remove(&container.name).await
    }

    /// Clears the folder of what none of the `existing` containers needs.
    pub(crate) async fn tidy(&self, existing: &[Container]) -> Result<(), SandboxError> {
        let (names, kits): (HashSet<_>, HashSet<_>) =
            existing.iter().map(|container| (container.name.clone(), container.kit.clone())).unzip();
        let Self { dir, commands, .. } = self.clone();
        blocking(move || {
            let swept = hold::sweep(&dir, &names).and_then(|()| kit::sweep(&dir, &commands.shim, &kits));
            swept.map_err(SandboxError::io(format!("cannot tidy {}", dir.display())))
        })
        .await
    }

    /// Whoever starts a command keeps a hold until the record is there, so one of the two shows.
    async fn vacant(&self, container: &Container) -> Result<Option<Hold>, SandboxError> {
        let Some(hold) = Hold::exclusive(&self.dir, &container.name).await? else { return Ok(None) };
        let commands = self.commands.list().await?;
        let is_busy = commands.iter().any(|command| command.running && command.owner == container.owner);
        Ok((!is_busy).then_some(hold))
    }

    async fn engine(&self) -> Result<&Engine, SandboxError> {
        self.engine.get_or_try_init(|| Engine::connect(self.address.as_deref())).await
    }
}

impl Container {
    fn of(summary: ContainerSummary) -> Option<Self> {
        let mut labels = summary.labels?;
        Some(Self {
            name: summary.names?.pop()?.rsplit('/').next()?.to_owned(),
            host: labels.get(HOST_LABEL)?.parse().ok()?,
            owner: labels.get(OWNER_LABEL)?.parse().ok()?,
            running: summary.state == Some(ContainerSummaryStateEnum::RUNNING),
            created_at: DateTime::from_timestamp(summary.created?, 0)?,
            kit: labels.remove(KIT_LABEL)?,
        })
    }
}
