//! Supplies the harness with the skills in the database, and with checkouts of its git sources.

use std::{collections::BTreeMap, path::PathBuf, sync::OnceLock, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

use crate::{
    domain::{Commit, ExecutionId, InvocationId, NewSkill, ProjectId, Repo, SkillId, id_of},
    harness::{Checkout, KitStore},
    ledger::Ledger,
    runtime::Halt,
    tool::ToolError,
    worker::persist,
    workspace::{Pack, PackSource, WorkspaceError, Workspaces},
};

/// Executions wait for a fetch.
const FETCH_TIME: Duration = Duration::from_secs(60);

pub(super) struct Shelves {
    /// The agents are built before the database is open, and run only after.
    ledger: OnceLock<Ledger>,
    /// It has a folder for each git source.
    dir: PathBuf,
}

impl Shelves {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { ledger: OnceLock::new(), dir }
    }

    pub(super) fn open(&self, ledger: &Ledger) {
        self.ledger.get_or_init(|| ledger.clone());
    }

    fn ledger(&self) -> Result<&Ledger, Halt> {
        self.ledger.get().ok_or_else(|| Halt::Fault("the database is not open yet".to_owned()))
    }
}

#[async_trait]
impl KitStore for Shelves {
    async fn skills(&self, project: ProjectId) -> Result<Vec<(SkillId, String, String)>, Halt> {
        // The doctor tries an agent with no database.
        let Some(ledger) = self.ledger.get() else { return Ok(Vec::new()) };
        let skills = persist(|| ledger.active_skills(project)).await?;
        Ok(skills.into_iter().map(|skill| (skill.id, skill.name, skill.description)).collect())
    }

    async fn skill(&self, id: SkillId) -> Result<(String, BTreeMap<String, String>), ToolError> {
        let ledger = self.ledger()?;
        Ok(persist(|| ledger.skill_texts(id)).await?)
    }

    async fn propose(
        &self,
        execution: ExecutionId,
        call: InvocationId,
        new: &NewSkill,
    ) -> Result<SkillId, ToolError> {
        let (ledger, id) = (self.ledger()?, SkillId(id_of(call.0)));
        persist(|| ledger.propose_skill(execution, id, new)).await?;
        Ok(id)
    }

    async fn checkout(&self, repo: &Repo) -> Checkout {
        let home = self.dir.join(id_of(format!("{}\0{:?}", repo.url, repo.base)).to_string());
        let (workspaces, note) = (Workspaces::new(home.clone()), home.join("latest"));
        let earlier: Option<Uuid> =
            tokio::fs::read_to_string(&note).await.ok().and_then(|text| text.parse().ok());
        let fetched = tokio::time::timeout(FETCH_TIME, fetch(&workspaces, repo, earlier)).await;
        let (latest, trouble) = match fetched {
            Ok(Ok(latest)) => (Some(latest), None),
            Ok(Err(error)) => (earlier, Some(error.to_string())),
            Err(_) => (earlier, Some(format!("it took over {}", humantime::format_duration(FETCH_TIME)))),
        };
        if let Some(latest) = latest.filter(|_| latest != earlier)
            && let Err(error) = tokio::fs::write(&note, latest.to_string()).await
        {
            tracing::warn!(%error, "cannot note a source's latest checkout");
        }
        Checkout { folder: latest.and_then(|latest| workspaces.existing_checkout(latest)), trouble }
    }
}

/// Each commit has a checkout of its own. The `earlier` one stays, as another daemon here may be reading it.
async fn fetch(workspaces: &Workspaces, repo: &Repo, earlier: Option<Uuid>) -> Result<Uuid, WorkspaceError> {
    let source = workspaces.resolve(Some(&repo.url), repo.base.as_deref()).await?;
    let latest = id_of(&source.base.0);
    if workspaces.existing_checkout(latest).is_none() {
        workspaces.checkout(latest, &source, &source.base, &NoPacks).await?;
        for old in workspaces.list().await?.1.into_iter().filter(|id| *id != latest && Some(*id) != earlier) {
            workspaces.remove_checkout(old).await?;
        }
    }
    Ok(latest)
}

/// A source's commits all come from its remote.
struct NoPacks;

#[async_trait]
impl PackSource for NoPacks {
    async fn pack(&self, _: &Commit) -> Result<Option<Pack>, WorkspaceError> {
        Ok(None)
    }
}
