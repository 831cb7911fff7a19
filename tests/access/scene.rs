//! A project with one record of each kind, and the callers who try them.

use sqlx::AssertSqlSafe;

use crate::support::*;

/// In the text of every record.
pub const SECRET: &str = "Hush";
/// All tokens have this name, so that no refusal is about who owns a record.
const NAME: &str = "someone";
const SETTINGS: &str = "approval = { mode = 'risk', tools = ['shell'] }
    [agents.outside]
    runtime = 'external'
    [channels.support]
    project = 'theirs'
    actor = 'someone'";

pub struct Scene {
    world: World,
    records: Vec<(&'static str, String)>,
    tokens: Vec<String>,
}

fn model(seen: &Seen) -> Answer {
    let proposal = json!({"title": SECRET, "choice": SECRET, "rationale": SECRET});
    match (seen.user_texts[0].trim_start_matches(SECRET), seen.turn) {
        (" work", 0) => write("file", SECRET).and_call("harness_decision_propose", proposal).and_call(
            "skill_propose",
            json!({"name": "hush", "description": SECRET, "instructions": SECRET}),
        ),
        (" run", 0) => shell(SECRET),
        (" ask", 0) => Answer::call("harness_wait", json!({"question": SECRET})),
        _ => Answer::text(SECRET),
    }
}

impl Scene {
    pub async fn set() -> Self {
        let world = World::new(FakeProvider::start(model)).await;
        let daemon = world.configure(SETTINGS).daemon().await;
        let (root, repo) = (&daemon.api, world.repo(&[]));
        let contract = json!({"external_gates": [{"name": "scan", "actor": NAME}]});
        root.put("/v1/projects/theirs", json!({"contract": contract})).await.ok();
        let mut tokens = Vec::new();
        let roles = ["admin", "reviewer", "submitter", "worker", "viewer", "agent"].map(|role| (role, None));
        for (role, project) in roles.into_iter().chain([("admin", Some("ours"))]) {
            let issued =
                root.post("/v1/tokens", json!({"name": NAME, "role": role, "project": project})).await.ok();
            tokens.push(text(&issued["token"]).to_owned());
        }
        tokens.push(String::new());

        let api = &root.with_token(&tokens[0]);
        let make = async |list: &str, mut new: Value| {
            new["project"] = json!("theirs");
            api.post(&format!("/v1/{list}"), new).await.ok()
        };
        let first = async |path: &str| until(path, async || api.items(path).await.pop()).await;
        let wait =
            async |goal: &str| api.open_waits(&make("tasks", json!({"goal": goal})).await, 1).await.remove(0);
        let task = make("tasks", json!({"goal": "Hush work"})).await;
        let submission = first("/v1/submissions").await;
        let (decision, skill) = (first("/v1/decisions").await, first("/v1/skills").await);
        let session = make("sessions", json!({})).await;
        let execution = api.say("Hush work", Some(&json!({"session_id": id(&session)}))).await;
        api.execution_reaches(&execution, "DONE").await;
        let offer = async || {
            let task = make("tasks", json!({"goal": SECRET, "agent": "outside", "repo": repo.json()})).await;
            api.task_reaches(&task, "unclaimed").await
        };
        let claiming = json!({"task_id": id(&offer().await), "seconds": 3600});
        let attachments = json!([{"name": SECRET, "content_base64": ""}]);
        // Nothing that is told to a notifier happens after this one is added, until it is removed.
        let hook = format!("{}/healthz", daemon.url);
        let records = [
            ("claim", root.with_token(&tokens[2]).post("/v1/claims", claiming).await.ok()),
            ("offered", offer().await),
            ("approval", wait("Hush run").await),
            ("question", wait("Hush ask").await),
            ("planned", make("tasks", json!({"goal": SECRET, "start": false})).await),
            ("fact", make("facts", json!({"statement": SECRET})).await),
            (
                "evidence",
                make("evidence", json!({"summary": SECRET, "content": SECRET, "attachments": attachments}))
                    .await,
            ),
            ("token", make("tokens", json!({"name": SECRET, "role": "viewer"})).await),
            ("notifier", make("notifiers", json!({"url": hook})).await),
            ("commit", json!({"id": submission["commit"]})),
            ("hook", json!({"id": hook})),
            ("task", task),
            ("submission", submission),
            ("decision", decision),
            ("skill", skill),
            ("session", session),
            ("execution", execution),
        ];
        let records = records.iter().map(|(name, record)| (*name, id(record).to_owned())).collect();
        Self { world, records, tokens }
    }

    /// With the role `api`, nothing changes unless a request changes it.
    pub async fn daemon(&self, role: &str) -> Daemon {
        let mut serve = self.world.serve("host-a");
        serve.args(["--role", role]);
        Daemon::start(serve, self.world.dir()).await
    }

    /// In the order of the table's columns.
    pub async fn visitors(&self, daemon: &Daemon) -> Vec<Visitor> {
        let mut visitors = Vec::new();
        for token in &self.tokens {
            visitors.push(daemon.api.with_token(token).visitor().await);
        }
        visitors
    }

    pub fn fill(&self, text: &str) -> String {
        self.records.iter().fold(text.to_owned(), |text, (name, id)| text.replace(&format!("{{{name}}}"), id))
    }

    /// Whether `answer` has an id that the request did not.
    pub fn is_named_in(&self, answer: &str, target: &str) -> bool {
        let target = self.fill(target);
        self.records.iter().any(|(_, id)| answer.contains(id) && !target.contains(id))
    }

    /// A hash of each table that holds records.
    pub async fn stored(&self) -> Vec<(String, Option<String>)> {
        let mut db = self.world.database.connect().await;
        let tables = "select tablename::text from pg_tables
                      where schemaname = 'public' and tablename not in ('events', 'unnumbered_events', 'outbox') order by 1";
        let mut hashes = Vec::new();
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut db).await.unwrap() {
            let hash = format!("select md5(string_agg(t::text, '' order by t::text)) from {table} t");
            hashes.push((table, sqlx::query_scalar(AssertSqlSafe(hash)).fetch_one(&mut db).await.unwrap()));
        }
        hashes
    }
}
