//! A world with a repository, an outside and short timings, and the words that the scenarios share.

use std::process::Command;

use super::outside::Outside;
use crate::support::*;

pub const NO_NETWORK: &str = "sandbox.network = false";

const FILES: &[(&str, &str)] = &[("notes.txt", "start\n"), (".gitignore", "build/\n")];

pub fn background(command: &str) -> Answer {
    Answer::call("shell", json!({"command": command, "background": true}))
}

/// Adds a line to `notes.txt` each time that it is applied.
pub fn growing_edit() -> Answer {
    Answer::call(
        "edit_file",
        json!({"path": "notes.txt", "old_string": "start", "new_string": "start\nedited"}),
    )
}

/// One field of each item.
pub fn each<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[field])).collect()
}

pub async fn execution(api: &Api, task: &Value) -> Value {
    api.get(&format!("/v1/executions/{}", text(&api.task(task).await["execution_id"]))).await.ok()
}

/// Those of the task's latest execution.
pub async fn invocations(api: &Api, task: &Value) -> Vec<Value> {
    api.items(&format!("/v1/executions/{}/invocations", id(&execution(api, task).await))).await
}

/// The task's events from its start, up to the first whose `field` is `value`.
pub async fn events_through(api: &Api, task: &Value, field: &str, value: &str) -> Vec<Value> {
    let mut events = api.stream(&format!("/v1/tasks/{}/events", id(task)), Some("0")).await;
    let frames = events.through(|frame| frame.data.pointer(field).is_some_and(|found| found == value)).await;
    frames.into_iter().map(|frame| frame.data).collect()
}

/// How many events of this type a task had on its way to DONE.
pub async fn count_events(api: &Api, task: &Value, kind: &str) -> usize {
    api.task_reaches(task, "DONE").await;
    let mut events = api.stream(&format!("/v1/tasks/{}/events", id(task)), Some("0")).await;
    let frames = events.through(|frame| frame.name == "task_changed" && frame.data["status"] == "DONE").await;
    frames.iter().filter(|frame| frame.name == kind).count()
}

pub struct Scene {
    pub world: World,
    pub outside: Outside,
    pub repo: Repo,
    worker_settings: Vec<(String, String)>,
}

impl Scene {
    pub async fn scripted(answers: Vec<Answer>) -> Self {
        Self::new(FakeProvider::scripted(answers)).await
    }

    pub async fn new(provider: FakeProvider) -> Self {
        let world = World::new(provider).await;
        let (outside, repo) = (Outside::create(world.path("outside")), world.repo(FILES));
        Self { world, outside, repo, worker_settings: Vec::new() }
            .agent("")
            .worker("poll", "100ms")
            .worker("host_grace", "200ms")
            .worker("liveness.beat", "100ms")
            .worker("liveness.grace", "200ms")
            .worker("liveness.settle", "200ms")
    }

    /// Sets the lines of the agent's table.
    pub fn agent(self, settings: &str) -> Self {
        let mount = self.outside.dir.display();
        self.world.configure(&format!("sandbox.env = ['OUTSIDE']\nsandbox.mounts = ['{mount}']\n{settings}"));
        self
    }

    pub fn worker(mut self, setting: &str, value: &str) -> Self {
        let variable = format!("LONGHAUL__WORKER__{}", setting.replace('.', "__").to_uppercase());
        self.worker_settings.push((variable, value.to_owned()));
        self
    }

    pub fn serve(&self, host: &str) -> Command {
        let mut command = self.world.serve(host);
        command.env("OUTSIDE", &self.outside.dir).envs(self.worker_settings.iter().cloned());
        // Logging in to the embedded Postgres is slow in a debug build on a busy machine.
        command.env("LONGHAUL__DATABASE__POOL__ACQUIRE_TIMEOUT", "10s");
        command
    }

    pub async fn daemon(&self, host: &str) -> Daemon {
        Daemon::start(self.serve(host), self.world.dir()).await
    }

    /// A task in the repository that needs no review.
    pub fn task(&self) -> Value {
        json!({"goal": "Do the work", "repo": self.repo.json(), "review": false})
    }

    pub fn checked_task(&self, check: &str) -> Value {
        let mut task = self.task();
        task["checks"] = json!([{"name": "test", "run": check}]);
        task
    }

    /// Starts a daemon on the host `a` and files a task.
    pub async fn begin(&self) -> (Daemon, Value) {
        let daemon = self.daemon("a").await;
        let task = daemon.api.file(self.task()).await;
        (daemon, task)
    }

    /// As [`Self::begin`], in a project with this contract.
    pub async fn begin_under(&self, mut contract: Value) -> (Daemon, Value) {
        let daemon = self.daemon("a").await;
        contract["review"] = false.into();
        daemon.api.put("/v1/projects/default", json!({"contract": contract})).await.ok();
        let task = daemon.api.file(self.task()).await;
        (daemon, task)
    }

    /// Ends a daemon and all commands, as the loss of their machine does.
    pub async fn power_off(&self, daemon: &mut Daemon) {
        daemon.kill();
        self.world.kill_shims();
        self.commands_end().await;
    }

    pub async fn commands_end(&self) {
        until("no command runs", async || self.world.shims().is_empty().then_some(())).await;
    }

    /// Waits until this many workers are registered.
    pub async fn has_workers(&self, count: i64) {
        until(&format!("{count} workers are registered"), async || {
            (self.count("select count(*) from workers").await == count).then_some(())
        })
        .await;
    }

    pub async fn count(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.world.database.connect().await).await.unwrap()
    }

    /// For each model request so far, how many replies came before it in its conversation.
    pub fn turns(&self) -> Vec<usize> {
        self.world.provider.requests().iter().map(|request| request.turn).collect()
    }

    /// The tool results in the latest model request.
    pub fn results(&self) -> Vec<String> {
        self.world.provider.requests().last().unwrap().results.clone()
    }

    /// Waits for DONE, and returns `notes.txt` as it was delivered.
    pub async fn delivered_notes(&self, daemon: &Daemon, task: &Value) -> String {
        self.repo.delivered(&daemon.api.task_reaches(task, "DONE").await, "notes.txt")
    }
}
