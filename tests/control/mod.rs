//! Long work under control: graphs, contracts, waits, budgets, steering and scheduling.

mod budgets;
mod children;
mod contracts;
mod dependencies;
mod hosts;
mod landing;
mod limits;
mod report;
mod scale;
mod steering;
mod waits;

use crate::support::*;

/// A model with a script for each goal. Past its script's end, or without one, it says "Done."
async fn cast(scripts: Vec<(&'static str, Vec<Answer>)>) -> World {
    World::new(FakeProvider::start(move |seen| {
        let script = scripts.iter().find(|(goal, _)| seen.user_texts[0] == *goal);
        script.and_then(|(_, answers)| answers.get(seen.turn).cloned()).unwrap_or_else(done)
    }))
    .await
}

fn done() -> Answer {
    Answer::text("Done.")
}

fn look() -> Answer {
    Answer::call("list_files", json!({}))
}

fn manage(arguments: Value) -> Answer {
    Answer::call("harness_task_manage", arguments)
}

fn split(subtasks: Value) -> Answer {
    manage(json!({"action": "split", "subtasks": subtasks}))
}

fn wait_for(what: Value) -> Answer {
    Answer::call("harness_wait", what)
}

fn check(run: &str) -> Value {
    json!([{"name": "test", "run": run}])
}

fn requests(world: &World, goal: &str) -> Vec<std::sync::Arc<Seen>> {
    world.provider.requests().into_iter().filter(|seen| seen.user_texts[0] == goal).collect()
}

/// Waits for the `nth` request of the agent with this goal, counting from 1.
async fn request(world: &World, goal: &str, nth: usize) -> std::sync::Arc<Seen> {
    until(&format!("{goal:?} has made {nth} requests"), async || requests(world, goal).get(nth - 1).cloned())
        .await
}

async fn post_gate(api: &Api, submission: &Value, status: &str) -> Reply {
    let result =
        json!({"name": "ci", "commit": submission["candidate"], "status": status, "output": "job 7"});
    api.post(&format!("/v1/submissions/{}/gates", id(submission)), result).await
}

/// Runs `longhaul work` to its end.
async fn work(world: &World, host: &str, most: &str) {
    let mut command = longhaul(world.dir());
    command.args(["work", "--max-executions", most, "--config", "settings.toml", "--data-dir", host]);
    command.env("LONGHAUL_DATABASE_URL", &world.database.url);
    let ended = tokio::process::Command::from(command).kill_on_drop(true).output();
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), ended).await.unwrap().unwrap();
    assert!(ended.status.success(), "{ended:?}");
}

#[track_caller]
fn assert_has(text: &str, piece: &str) {
    assert!(text.contains(piece), "{piece:?} is not in:\n{text}");
}

/// The named fields of each record, as words.
fn columns(records: &Value, names: &[&str]) -> Vec<String> {
    let row = |record: &Value| {
        names.iter().map(|name| record[name].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    records.as_array().unwrap().iter().map(row).collect()
}

impl Api {
    /// Sets the contract of the default project.
    async fn contract(&self, contract: Value) {
        self.put("/v1/projects/default", json!({"contract": contract})).await.ok();
    }

    async fn named(&self, name: &str, role: &str) -> Self {
        self.with_token(text(
            &self.post("/v1/tokens", json!({"name": name, "role": role})).await.ok()["token"],
        ))
    }

    /// Waits until a task with this goal is filed.
    async fn task_for(&self, goal: &str) -> Value {
        let find = async || self.items("/v1/tasks").await.into_iter().find(|task| task["goal"] == goal);
        until(&format!("{goal:?} is filed"), find).await
    }

    pub async fn plan(&self, goal: &str) -> Value {
        self.file(json!({"goal": goal, "start": false, "review": false})).await
    }

    async fn depend(&self, task: &Value, on: &Value) -> Reply {
        self.post(&format!("/v1/tasks/{}/dependencies", id(task)), json!({"depends_on": [on["id"]]})).await
    }

    async fn undepend(&self, task: &Value, on: &Value) -> Reply {
        let path = format!("/v1/tasks/{}/dependencies/{}", id(task), id(on));
        Self::send(self.request(reqwest::Method::DELETE, &path)).await
    }

    async fn signal(&self, task: &Value, name: &str, value: Value) -> Reply {
        self.post(&format!("/v1/tasks/{}/signals/{name}", id(task)), value).await
    }

    async fn all_waits(&self, task: &Value) -> Value {
        self.items(&format!("/v1/waits?task={}", id(task))).await.into()
    }

    async fn changed_files(&self, task: &Value) -> Vec<String> {
        columns(&self.submission(task).await["files"], &["path"])
    }

    /// Waits for a state that follows from another task's change, whatever the task is in meanwhile.
    async fn task_comes_to(&self, task: &Value, state: &str) -> Value {
        let has_arrived = |now: &Value| now["status"] == state || now["reason"]["code"] == state;
        until(&format!("the task is {state}"), async || Some(self.task(task).await).filter(has_arrived)).await
    }
}
