//! A task's way through a pull request: CI, reviews, closing and merging.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use sha2::Sha256;

use super::{
    assert_has, cli,
    github::{FakeGitHub, TOKEN},
};
use crate::support::*;

const URL: &str = "https://forge.invalid/acme/shop/pull/1";
const HOOK_SECRET: &str = "secret of the webhook";

struct Scene {
    daemon: Daemon,
    github: FakeGitHub,
    world: World,
}

impl Scene {
    /// The agent's round N writes N into `a.txt`, and submits.
    async fn new(poll: &str, mut contract: Value) -> Self {
        let model = FakeProvider::start(|seen| match seen.turn % 2 {
            0 => write("a.txt", &format!("{}\n", seen.turn / 2 + 1)),
            _ => submit("Changed it.\n@all"),
        });
        let world = World::new(model).await;
        let (repo, path) = (world.repo(&[("a.txt", "0\n")]), world.path("repo"));
        let github = FakeGitHub::start(repo).await;
        let remote = format!("{}/acme/shop.git", github.url);
        std::fs::write(world.path(".gitconfig"), format!("[url {path:?}]\ninsteadOf = {remote}\n")).unwrap();
        world.configure(&format!(
            "[worker]\npoll = '50ms'\n[github]\nhost = '127.0.0.1'\napi_url = '{}'\npoll = '{poll}'\nwebhook_secret_env = 'HOOK'",
            github.url
        ));
        let daemon = start(&world, TOKEN).await;
        (contract["delivery"], contract["review"]) = (json!("pull_request"), json!(false));
        daemon
            .api
            .put("/v1/projects/default", json!({"repo": {"url": remote}, "contract": contract}))
            .await
            .ok();
        Self { daemon, github, world }
    }

    async fn file(&self) -> Value {
        self.daemon.api.file(json!({"goal": "Count"})).await
    }

    /// Waits for the task to have this reason, and gives its message.
    async fn reason(&self, task: &Value, code: &str) -> String {
        text(&self.daemon.api.task_reaches(task, code).await["reason"]["message"]).to_owned()
    }

    /// Waits until the task awaits CI on another commit than `old`, and gives that.
    async fn next_commit(&self, task: &Value, old: &str) -> String {
        until("a new commit awaits CI", async || {
            let message = self.reason(task, "awaiting_ci").await;
            let commit = text(&self.daemon.api.submission(task).await["candidate"]).to_owned();
            (commit != old && message.contains(&commit[..8])).then_some(commit)
        })
        .await
    }

    fn told(&self) -> String {
        self.world.provider.requests().last().unwrap().user_texts.join("\n")
    }

    fn git(&self, arguments: &[&str]) -> String {
        self.github.state().repo.git(arguments).trim().to_owned()
    }

    async fn event(&self, secret: &str, event: Value) -> u16 {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(event.to_string());
        let request = self.daemon.api.with_token("none").request(Method::POST, "/v1/forges/github/events");
        let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
        Api::send(request.header("x-hub-signature-256", signature).body(event.to_string())).await.status
    }
}

async fn start(world: &World, token: &str) -> Daemon {
    let mut serve = world.serve("host-a");
    serve.env("GITHUB_TOKEN", token).env("HOOK", HOOK_SECRET);
    Daemon::start(serve, world.dir()).await
}

#[tokio::test]
async fn failures_and_comments_go_back_to_the_agent_within_its_rounds_and_only_the_merge_makes_it_done() {
    let scene = Scene::new("100ms", json!({"ci_checks": ["test", "lint"], "repair_rounds": 1})).await;
    let (api, github, task) = (&scene.daemon.api, &scene.github, scene.file().await);
    let first = scene.next_commit(&task, "").await;
    {
        let mut state = github.state();
        assert_has(text(&state.pull(1)["body"]), "\n    @all");
        (0..120).for_each(|number| state.run(&first, &format!("other {number}"), "failure", "no matter"));
        state.run(&first, "lint", "success", "");
        state.run(&first, "test", "failure", "expected 2");
        state.limits = vec![403, 429];
    }

    let second = scene.next_commit(&task, &first).await;
    assert_has(&scene.told(), "The CI check \"test\" failed:\n<output>\nexpected 2\n</output>");
    assert_eq!(
        (scene.git(&["rev-parse", &format!("{second}^")]), github.state().head(1)),
        (first, second.clone())
    );
    assert_has(&scene.reason(&task, "awaiting_ci").await, "test (not reported), lint (not reported)");
    {
        let mut state = github.state();
        (0..100).for_each(|_| state.review("NONE", "CHANGES_REQUESTED", "unwanted", "unwanted"));
        state.review("OWNER", "PENDING", "unwanted", "unwanted");
        state.review("MEMBER", "APPROVED", "unwanted", "unwanted");
        state.review("MEMBER", "CHANGES_REQUESTED", "Nearly.", "Make it 3.");
    }
    assert_has(&scene.reason(&task, "out_of_rounds").await, "has 2 new review comments");
    api.tell(&task, "retry").await.ok();

    let third = scene.next_commit(&task, &second).await;
    assert_has(&scene.told(), "member wrote on a.txt:1:\n<comment>\nMake it 3.\n</comment>");
    assert!(!scene.told().contains("unwanted") && !scene.told().contains("no matter"));
    github.state().run(&third, "test", "success", "");
    github.state().statuses.push(json!({"head_sha": third, "context": "lint", "state": "success"}));
    assert_has(&scene.reason(&task, "awaiting_merge").await, URL);
    assert_has(&cli(&scene.world, &scene.daemon, &["task", "show", id(&task)], ""), URL);
    github.state().merge(1);

    let done = api.task_reaches(&task, "DONE").await;
    assert_eq!((text(&done["pull_request"]), text(&done["branch"])), (URL, "main"));
    assert_eq!(
        (scene.git(&["show", "main:a.txt"]), scene.world.provider.requests().len()),
        ("3".to_owned(), 6)
    );
    let state = github.state();
    assert_eq!((state.pulls.len(), state.limits.len(), state.asked_while_limited), (1, 0, 0));
    assert!(state.unchanged_answers > 0);
}

#[tokio::test]
async fn d6_no_checks_is_not_green_and_a_retry_goes_on_from_that_and_from_a_closed_pull_request() {
    let scene = Scene::new("100ms", json!({"ci_timeout_seconds": 1})).await;
    scene.git(&["branch", "--move", "trunk"]);
    let (api, github, task) = (&scene.daemon.api, &scene.github, scene.file().await);

    assert_has(&scene.reason(&task, "ci_overdue").await, "still lacks: any check (none has run)");
    let commit = github.state().head(1);
    github.state().run(&commit, "test", "success", "");
    api.tell(&task, "retry").await.ok();
    scene.reason(&task, "awaiting_merge").await;

    github.state().close(1);
    assert_has(&scene.reason(&task, "pull_request_closed").await, URL);
    api.tell(&task, "retry").await.ok();
    assert_has(&scene.reason(&task, "awaiting_merge").await, URL);

    github.state().close(1);
    scene.reason(&task, "pull_request_closed").await;
    let branch = github.state().pull(1)["head"]["ref"].take();
    scene.git(&["branch", "-D", text(&branch)]);
    api.tell(&task, "retry").await.ok();
    assert_has(&scene.reason(&task, "awaiting_merge").await, "pull/2");
    github.state().merge(2);
    assert_eq!(api.task_reaches(&task, "DONE").await["branch"], "trunk");
    assert_eq!(scene.world.provider.requests().len(), 2);
}

#[tokio::test]
async fn a_crash_before_it_is_recorded_gives_one_pull_request_whose_wait_holds_no_worker_and_ends_at_a_signed_event()
 {
    let mut scene = Scene::new("1h", json!({})).await;
    scene.github.state().loses_an_answer = true;
    let task = scene.file().await;
    until("it is opened", async || scene.github.state().pulls.first().cloned()).await;
    scene.daemon.kill();
    scene.daemon = start(&scene.world, "expired").await;
    assert_has(&scene.reason(&task, "delivery_failed").await, "401 Unauthorized: Bad credentials");
    scene.daemon.kill();
    scene.daemon = start(&scene.world, TOKEN).await;
    scene.daemon.api.tell(&task, "retry").await.ok();

    let commit = scene.next_commit(&task, "").await;
    let held = sqlx::query_scalar::<_, i64>("select count(worker_id) from jobs");
    assert_eq!(held.fetch_one(&mut scene.world.database.connect().await).await.unwrap(), 0);
    scene.github.state().run(&commit, "test", "success", "");
    let event = json!({"repository": {"full_name": "acme/shop"}, "check_run": {"head_sha": commit}});
    assert_eq!(
        (scene.event("a guess", event.clone()).await, scene.event(HOOK_SECRET, event).await),
        (401, 204)
    );
    scene.reason(&task, "awaiting_merge").await;

    // It is merged, and guidance comes before the daemon has heard of that.
    scene.github.state().merge(1);
    assert_eq!(scene.github.state().pulls.len(), 1);
    scene.daemon.api.guide(&task, "Once more.").await.ok();
    let follow_up = scene.next_commit(&task, &commit).await;
    assert_eq!(scene.github.state().head(2), follow_up);
    scene.github.state().close(2);
    scene
        .event(HOOK_SECRET, json!({"repository": {"full_name": "Acme/Shop"}, "pull_request": {"number": 2}}))
        .await;
    scene.reason(&task, "pull_request_closed").await;
}

#[tokio::test]
async fn what_others_push_to_the_branch_is_checked_and_a_conflict_with_the_target_goes_to_the_agent() {
    let scene = Scene::new("100ms", json!({"checks": [{"name": "list", "run": "ls"}]})).await;
    let (api, github, task) = (&scene.daemon.api, &scene.github, scene.file().await);
    let first = scene.next_commit(&task, "").await;
    let branch = github.state().pull(1)["head"]["ref"].take();

    scene.git(&["switch", "--quiet", "--detach", &first]);
    github.state().repo.commit(&[("theirs.txt", "theirs")]);
    scene.git(&["branch", "--force", text(&branch), "HEAD"]);
    scene.git(&["switch", "--quiet", "main"]);
    let second = scene.next_commit(&task, &first).await;
    assert_has(text(&api.submission(&task).await["gates"][0]["output"]), "theirs.txt");
    assert_eq!((github.state().head(1), scene.world.provider.requests().len()), (second.clone(), 2));

    github.state().repo.commit(&[("a.txt", "other\n")]);
    scene.next_commit(&task, &second).await;
    assert_has(&scene.told(), "conflict");
    github.state().merge(1);
    api.task_reaches(&task, "DONE").await;
    assert_eq!(
        [scene.git(&["show", "main:a.txt"]), scene.git(&["show", "main:theirs.txt"])],
        ["2", "theirs"]
    );

    let elsewhere = api.file(json!({"goal": "Count", "repo": {"url": scene.world.path("repo")}})).await;
    assert_has(&scene.reason(&elsewhere, "delivery_failed").await, "is not a repository on 127.0.0.1");
    assert_eq!(api.put("/v1/projects/p", json!({"contract": {"ci_checks": ["test"]}})).await.status, 422);
}
