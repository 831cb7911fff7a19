//! The door's tools: what each takes, and the ledger verb behind it.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::Door;
use crate::{
    domain::{
        Check, ClaimId, Filed, HandIn, NewClaim, NewTask, OfferQuery, Power, Refusal, Repo, TaskId,
        TaskQuery, TaskStatus, ToolSpec,
    },
    gateway,
    ledger::{Caller, Ledger, Result},
    tool::Definition,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    /// All that an agent needs to know, as it sees nothing of your conversation.
    goal: String,
    title: Option<String>,
    project: Option<String>,
    /// An agent from the daemon's settings.
    agent: Option<String>,
    /// The repository's URL. The project's by default.
    repo: Option<String>,
    /// The branch, tag or commit of `repo` to start from.
    base: Option<String>,
    /// Shell commands that must pass on the result, besides the project's own.
    checks: Option<Vec<Check>>,
    #[schemars(with = "Option<Vec<String>>")]
    depends_on: Option<Vec<TaskId>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Get {
    #[schemars(with = "String")]
    task_id: TaskId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    project: Option<String>,
    /// PLANNED, ACTIVE, WAITING, BLOCKED, IN_REVIEW, DONE or CANCELLED.
    #[schemars(with = "Option<String>")]
    status: Option<TaskStatus>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

pub(super) fn list(ledger: &Ledger) -> Vec<Tool> {
    let free = [
        Definition::of::<File>("task_file", "File a task. It goes on after you have gone."),
        Definition::of::<Get>("task_get", "Read a task, with its latest submission, checks and reviews."),
        Definition::of::<List>("task_list", "List tasks, newest first."),
        Definition::of::<OfferQuery>("offer_list", "List the tasks that you can claim."),
        Definition::of::<NewClaim>("claim_take", "Claim a task, to work on it yourself until `expires_at`."),
    ];
    let claimed = [
        Definition::of::<Nothing>("claim_get", "Read your claim."),
        Definition::of::<Nothing>("claim_renew", "Start your claim's time again, and read new guidance."),
        Definition::of::<Nothing>("claim_release", "Give your claim up, so that another can take the task."),
        Definition::of::<HandIn>(
            "claim_submit",
            "End your claim with a commit, to be checked and reviewed. If it is RETURNED, read `reason` and claim the task again.",
        ),
    ];
    let claimed = claimed.into_iter().map(|tool| tool.spec).chain(gateway::claimed::specs(ledger));
    free.iter()
        .map(|tool| describe(&tool.spec, false))
        .chain(claimed.map(|spec| describe(&spec, true)))
        .collect()
}

fn describe(spec: &ToolSpec, needs_claim: bool) -> Tool {
    let mut schema = spec.parameters.clone();
    if needs_claim {
        schema["properties"]["claim_id"] =
            json!({"type": "string", "description": "The `id` from claim_take."});
        let required = schema["required"].as_array().into_iter().flatten().cloned();
        schema["required"] = required.chain([json!("claim_id")]).collect();
    }
    // The daemon cannot read a client's files.
    let attaches =
        schema.get_mut("properties").and_then(|all| all.as_object_mut()?.remove("attachments")).is_some();
    let description =
        if attaches { spec.description.lines().next().unwrap_or_default() } else { &spec.description };
    let only_reads = spec.name.ends_with("_get") || spec.name.ends_with("_list");
    Tool::new(spec.name.clone(), description.to_owned(), schema.as_object().cloned().unwrap_or_default())
        .annotate(ToolAnnotations::new().read_only(only_reads).destructive(false))
}

fn read<T: DeserializeOwned>(arguments: impl Into<Value>) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(arguments.into())
        .map_err(|error| Refusal::invalid("arguments", error.to_string()))
}

impl Door {
    pub(super) async fn call(
        &self,
        caller: &Caller,
        name: &str,
        mut arguments: Map<String, Value>,
    ) -> Result<Value> {
        let (ledger, actor) = (&self.ledger, &caller.actor);
        Ok(match name {
            "task_file" => json!(self.file(caller, read(arguments)?).await?),
            "task_get" => {
                let task = ledger.task(actor, read::<Get>(arguments)?.task_id).await?;
                let submission = match task.submission_id {
                    Some(id) => Some(ledger.submission(actor, id).await?),
                    None => None,
                };
                json!({"task": task, "submission": submission})
            }
            "task_list" => {
                let List { project, status, cursor } = read(arguments)?;
                let query = TaskQuery { project, status, cursor, limit: Some(30), ..TaskQuery::default() };
                let page = ledger.tasks(actor, &query).await?;
                json!(page.map(|task| json!({"id": task.id, "title": task.title, "status": task.status, "reason": task.reason})))
            }
            "offer_list" => json!({"items": ledger.offers(actor, &read(arguments)?, None).await?}),
            "claim_take" => json!(ledger.claim_task(caller, &read(arguments)?).await?),
            _ => {
                let id = arguments.remove("claim_id").and_then(|id| id.as_str()?.parse().ok());
                let id: ClaimId =
                    id.ok_or_else(|| Refusal::invalid("claim_id", "must be the `id` from claim_take"))?;
                if matches!(name, "claim_get" | "claim_renew" | "claim_release") {
                    read::<Nothing>(arguments.clone())?;
                }
                match name {
                    "claim_get" => json!(ledger.task_claim(actor, id).await?),
                    "claim_renew" => json!(ledger.renew_claim(actor, id).await?),
                    "claim_release" => json!(ledger.release_claim(actor, id).await?),
                    "claim_submit" => json!(ledger.hand_in(actor, id, &read(arguments)?).await?),
                    _ => json!(gateway::claimed::call(ledger, caller, id, name, &arguments.into()).await?),
                }
            }
        })
    }

    async fn file(&self, caller: &Caller, file: File) -> Result<Filed> {
        caller.actor.require(Power::Steer, "file a task")?;
        let File { goal, title, project, agent, repo, base, checks, depends_on } = file;
        if repo.is_none() && base.is_some() {
            return Err(Refusal::invalid("base", "needs `repo`").into());
        }
        let repo = repo.map(|url| Repo { url, base, target: None });
        let new = NewTask { goal, title, project, agent, repo, checks, depends_on, ..NewTask::default() };
        new.validate()?;
        let unpriced = (self.admit)(&new)?;
        Ok(Filed::new(self.ledger.create_task(caller, &new).await?, &unpriced))
    }
}
