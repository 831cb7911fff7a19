//! `longhaul acp`, with the official Python SDK as the editor.

use std::{fs, mem::take, path::Path};

use super::{sdk::Sdk, *};
use crate::cli::user::User;

const ASK_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell'] }";

struct Editor {
    sdk: Sdk,
    session: Value,
    /// What it has been shown since that was last read.
    shown: String,
}

impl Editor {
    async fn start(world: &World, daemon: &Daemon) -> Self {
        let variables = [("LONGHAUL_URL", &*daemon.url), ("LONGHAUL_TOKEN", ADMIN_TOKEN)];
        let mut sdk = Sdk::start(world, "editor.py", &[], &variables);
        assert_eq!(sdk.next().await["result"]["agentCapabilities"]["loadSession"], true);
        Self { sdk, session: Value::Null, shown: String::new() }
    }

    async fn in_new_session(world: &World, daemon: &Daemon, folder: &Path) -> Self {
        let mut editor = Self::start(world, daemon).await;
        editor.session =
            editor.call("new_session", json!({"cwd": folder})).await["result"]["sessionId"].take();
        editor
    }

    async fn load(&mut self, session: &Value, folder: &Path) -> Value {
        self.session = session.clone();
        self.call("load_session", json!({"session_id": session, "cwd": folder})).await
    }

    /// The next result, error or permission request.
    async fn next(&mut self) -> Value {
        loop {
            if let Some(other) = self.hear().await {
                return other;
            }
        }
    }

    async fn sees(&mut self, piece: &str) {
        while !self.shown.contains(piece) {
            assert_eq!(self.hear().await, None, "{piece:?} is not in {}", self.shown);
        }
    }

    async fn hear(&mut self) -> Option<Value> {
        let heard = self.sdk.next().await;
        let Some(update) = heard.get("update") else { return Some(heard) };
        let said = || text(&update["content"]["text"]);
        self.shown += &match text(&update["sessionUpdate"]) {
            "user_message_chunk" => format!("<user {}>", said()),
            "agent_message_chunk" => said().to_owned(),
            "tool_call" => format!("<{}>", text(&update["title"])),
            "tool_call_update" if update["status"] != "in_progress" => {
                format!("<{}>", text(&update["status"]))
            }
            _ => String::new(),
        };
        None
    }

    async fn call(&mut self, method: &str, arguments: Value) -> Value {
        self.sdk.send(method, arguments).await;
        self.next().await
    }

    async fn type_in(&mut self, words: &str) {
        self.sdk
            .send("prompt", json!({"session_id": self.session, "prompt": [{"type": "text", "text": words}]}))
            .await;
    }

    async fn prompt(&mut self, words: &str) -> Value {
        self.type_in(words).await;
        self.next().await
    }

    /// All that is shown in a turn that needs no answer.
    async fn turn(&mut self, words: &str) -> String {
        self.shown.clear();
        assert_eq!(self.prompt(words).await, ended("end_turn"));
        take(&mut self.shown)
    }
}

fn ended(reason: &str) -> Value {
    json!({"result": {"stopReason": reason}})
}

#[tokio::test]
async fn an_editor_that_was_killed_loads_its_session_is_asked_again_and_applies_the_work() {
    let answers = vec![
        write("a.txt", "a\n"),
        shell("echo b >> b.txt"),
        Answer::text("Both are there."),
        Answer::text("Welcome."),
    ];
    let world = World::scripted(answers).await;
    let (repo, mut daemon) = (world.repo(&[("README", "x")]), world.configure(ASK_FOR_SHELL).daemon().await);
    let mut editor = Editor::in_new_session(&world, &daemon, &repo.path).await;
    let (session, asked) = (editor.session.clone(), editor.prompt("Make two files").await);
    assert_eq!(asked["permission"]["title"], "shell echo b >> b.txt");
    assert_eq!(
        editor.shown,
        "The agent works in a copy of your last commit.<write_file a.txt><completed><shell echo b >> b.txt>"
    );

    editor.call("kill", Value::Null).await;
    daemon.kill();
    let daemon = world.daemon().await;

    let mut editor = Editor::start(&world, &daemon).await;
    let listed = editor.call("list_sessions", json!({"cwd": repo.path})).await;
    assert_eq!(
        listed["result"]["sessions"],
        json!([{"sessionId": session, "cwd": repo.path, "title": "Make two files"}])
    );
    assert_eq!(editor.load(&session, &repo.path).await, json!({"result": {}}));
    assert_eq!(
        take(&mut editor.shown),
        "<user Make two files><write_file a.txt><completed><shell echo b >> b.txt>"
    );
    assert_eq!(editor.next().await, asked);
    editor.sdk.send("choose", json!("allow")).await;
    editor.sees("<completed>Both are there.\n\nThe agent's copy has changes to 2 files.").await;

    assert!(editor.turn("/diff").await.contains("+++ b/b.txt\n@@ -0,0 +1 @@\n+b\n"));
    fs::write(repo.path.join("a.txt"), "mine\n").unwrap();
    assert!(editor.turn("/apply").await.starts_with("Nothing was changed"));
    assert_eq!(repo.git(&["status", "--porcelain"]), "?? a.txt\n");
    fs::remove_file(repo.path.join("a.txt")).unwrap();
    assert!(editor.turn("/apply").await.starts_with("Applied to your folder"));
    assert_eq!(
        ["a.txt", "b.txt"].map(|file| fs::read_to_string(repo.path.join(file)).unwrap()),
        ["a\n", "b\n"]
    );
    assert_eq!(editor.turn("/apply").await, "There are no changes to apply.");
    assert!(
        User::of(&daemon).run(&["session", "diff", text(&session)]).await.exit(0).contains("+++ b/a.txt")
    );
    let foreign = format!("/v1/sessions/{}/diff?since=--all", text(&session));
    assert_eq!(daemon.api.get(&foreign).await.body["field"], "since");
    assert_eq!(editor.turn("Thanks").await, "Welcome.");
    assert_eq!(world.provider.requests().len(), 4);
    editor.sdk.close().await;
}

#[tokio::test]
async fn a_denial_a_question_a_cancel_and_a_failure_each_end_as_an_editor_expects() {
    let question = Answer::call("harness_wait", json!({"question": "Which colour?"}));
    let held = Answer::text("Never seen.").held(&Hold::new());
    let answers =
        vec![shell("touch no"), question, Answer::text("Blue it is."), held, Answer::error(401, "Wrong key")];
    let world = World::new(FakeProvider::in_order(answers)).await;
    let (repo, daemon) = (world.repo(&[("README", "x")]), world.configure(ASK_FOR_SHELL).daemon().await);
    let mut editor = Editor::in_new_session(&world, &daemon, &repo.path).await;

    assert_eq!(editor.prompt("Paint it").await["permission"]["rawInput"], json!({"command": "touch no"}));
    assert_eq!(editor.call("choose", json!("deny")).await, ended("end_turn"));
    assert!(
        editor.shown.contains("<shell touch no><failed>") && editor.shown.ends_with("Which colour?"),
        "{}",
        editor.shown
    );
    assert_eq!(editor.turn("Blue").await, "<completed>Blue it is.");

    editor.type_in("Again").await;
    until("the model is asked", async || (world.provider.requests().len() == 4).then_some(())).await;
    assert_eq!(editor.call("cancel", json!({"session_id": editor.session})).await, ended("cancelled"));
    let session = daemon.api.get(&format!("/v1/sessions/{}", text(&editor.session))).await.ok();
    assert_eq!(session["open_executions"], json!([]));

    let failed = editor.prompt("Once more").await;
    assert!(text(&failed["error"]["message"]).contains("Wrong key"), "{failed}");
    let image = json!({"session_id": editor.session, "prompt": [{"type": "image", "data": "", "mimeType": "image/png"}]});
    assert_eq!(editor.call("prompt", image).await["error"]["code"], -32602);
    assert_eq!(editor.call("new_session", json!({"cwd": "relative"})).await["error"]["code"], -32602);
    editor.sdk.close().await;
}

#[tokio::test]
async fn l7_an_editor_with_the_admins_token_answers_only_its_own_sessions_approvals_and_judges_nothing() {
    let world = World::new(FakeProvider::start(|seen| match (&*seen.user_texts[0], seen.turn) {
        ("Deploy", _) => shell("deploy"),
        (_, 0) => Answer::call(
            "harness_task_manage",
            json!({"action": "create", "goal": "Write it", "title": "Write it"}),
        ),
        (_, 1) => write("a.txt", "a\n"),
        (_, 2) => submit("Written."),
        _ => Answer::text("I cannot."),
    }))
    .await;
    let (repo, daemon) = (world.repo(&[("README", "x")]), world.configure(ASK_FOR_SHELL).daemon().await);
    let api = &daemon.api;
    let foreign = api.file(json!({"goal": "Deploy", "repo": repo.json()})).await;
    let (wait, chat) = (api.open_waits(&foreign, 1).await, api.say("Deploy", None).await);
    let mut editor = Editor::in_new_session(&world, &daemon, &repo.path).await;
    let own = editor.session.clone();

    for (session, folder) in
        [(&foreign["session_id"], &*repo.path), (&chat["session_id"], &repo.path), (&own, world.dir())]
    {
        assert_eq!(editor.load(session, folder).await["error"]["code"], -32002);
        assert!(*session == own || editor.prompt("Yes").await["error"]["code"] == -32002);
    }
    assert!(editor.turn("Make this a task").await.contains("This is now the task"));
    let task = api.items("/v1/tasks").await.into_iter().find(|task| task["session_id"] == own).unwrap();
    let submission = api.submission(&api.task_reaches(&task, "awaiting_review").await).await;
    let ids = json!({"id": id(&submission), "task": id(&task), "wait": id(&wait[0]), "verdict": "APPROVED"});
    for verb in ["review", "complete", "reconcile", "answer", "contract", "token"] {
        assert_eq!(
            editor.call("ext_method", json!({"method": verb, "params": ids})).await["error"]["code"],
            -32601
        );
    }
    assert!(editor.turn("/approve").await.starts_with("I cannot."));

    api.task_reaches(&task, "awaiting_review").await;
    assert_eq!(api.submission(&task).await["reviews"], json!([]));
    assert_eq!(api.open_waits(&foreign, 1).await, wait);
    editor.sdk.close().await;
}
