//! Claims over plain HTTP and the CLI.

use super::*;
use crate::cli::user::User;

async fn claim(api: &Api, task: &Value) -> Value {
    api.task_reaches(task, "unclaimed").await;
    api.post("/v1/claims", json!({"task_id": id(task)})).await.ok()
}

async fn tell(api: &Api, claim: &Value, verb: &str, body: Value) -> Reply {
    api.post(&format!("/v1/claims/{}/{verb}", id(claim)), body).await
}

/// The claim, once a worker has dealt with the commit.
async fn hand_in(api: &Api, claim: &Value, commit: &str, bundle: Option<&str>) -> Value {
    let work = json!({"commit": commit, "bundle": bundle, "summary": "Fixed"});
    until("the commit is dealt with", async || {
        Some(tell(api, claim, "submit", work.clone()).await.ok())
            .filter(|claim| claim["status"] != "HANDED_IN")
    })
    .await
}

/// Submits the claim's start, unchanged.
async fn hand_back(api: &Api, claim: &Value) -> Value {
    hand_in(api, claim, text(&claim["start"]), None).await
}

async fn keyed(api: &Api, key: &str, path: &str, body: Value) -> Reply {
    Api::send(api.request(reqwest::Method::POST, path).header("Idempotency-Key", key).json(&body)).await
}

#[tokio::test]
async fn l7_a_claim_has_one_holder_expires_is_fenced_outlasts_the_daemon_and_cannot_approve() {
    let world = World::scripted(vec![]).await;
    let repo = world.repo(&[("answer.txt", "41\n")]);
    let mut daemon = world.configure(EXTERNAL).daemon().await;
    let issued = daemon.api.post("/v1/tokens", json!({"name": "bot", "role": "agent"})).await.ok();
    let agent = daemon.api.with_token(text(&issued["token"]));
    let older = head(&repo);
    repo.commit(&[("other.txt", "kept\n")]);
    let task = daemon
        .api
        .file(json!({"goal": "Fix it", "agent": "outside", "repo": repo.json(), "checks": checks()}))
        .await;
    agent.task_reaches(&task, "unclaimed").await;
    let viewer = daemon.api.with_role("viewer", None).await;
    assert_eq!(viewer.post("/v1/claims", json!({})).await.problem(), (403, "forbidden"));
    let stranger = daemon.api.with_role("agent", Some("elsewhere")).await;
    assert_eq!(stranger.post("/v1/claims", json!({})).await.problem(), (409, "nothing_to_claim"));

    let stale = agent.post("/v1/claims", json!({"seconds": 1})).await.ok();
    agent.task_reaches(&task, "unclaimed").await;
    let race = futures::future::join_all((0..4).map(|_| agent.post("/v1/claims", json!({})))).await;
    let won: Vec<_> = race.into_iter().filter(|reply| reply.status == 201).map(Reply::ok).collect();
    let [held] = &won[..] else { panic!("{won:#?}") };
    assert!(held["fence"].as_i64() > stale["fence"].as_i64());
    assert_eq!((text(&held["start"]), &held["messages"]), (&*head(&repo), &json!(["Fix it"])));
    for (verb, body) in [
        ("renew", json!({})),
        ("tools/harness_fact_record", json!({"statement": "Late"})),
        ("submit", json!({"commit": head(&repo), "summary": "Late"})),
    ] {
        assert_eq!(tell(&agent, &stale, verb, body).await.problem(), (409, "lease_lost"), "{verb}");
    }
    let rival = daemon.api.with_role("agent", None).await;
    assert_eq!(tell(&rival, held, "renew", json!({})).await.problem(), (404, "not_found"));

    daemon.kill();
    let daemon = world.daemon().await;
    let agent = daemon.api.with_token(text(&issued["token"]));
    assert_eq!(tell(&agent, held, "renew", json!({})).await.ok()["status"], "HELD");
    assert_eq!(tell(&agent, held, "release", json!({})).await.ok()["status"], "RELEASED");
    for (commit, bundle, why) in [
        (older, None, "does not descend"),
        ("1".repeat(40), None, "has no commit"),
        ("1".repeat(40), Some("anVuaw=="), "is not one that"),
    ] {
        let returned = hand_in(&agent, &claim(&agent, &task).await, &commit, bundle).await;
        assert!(text(&returned["reason"]).contains(why), "{returned:#}");
    }

    let held = claim(&agent, &task).await;
    repo.git(&["switch", "-qc", "work"]);
    repo.commit(&[("answer.txt", "42\n")]);
    repo.git(&["switch", "-q", "main"]);
    let commit = repo.git(&["rev-parse", "work"]).trim().to_owned();
    daemon.api.guide(&task, "Mind the newline").await.ok();
    assert_eq!(hand_in(&agent, &held, &commit, None).await["status"], "RETURNED");
    let held = claim(&agent, &task).await;
    assert_eq!((text(&held["start"]), &held["messages"][1]), (&*commit, &json!("Mind the newline")));
    assert_eq!(hand_in(&agent, &held, &commit, None).await["status"], "SUBMITTED");

    agent.task_reaches(&task, "awaiting_review").await;
    assert_eq!(agent.review(&agent.submission(&task).await, "APPROVED", None).await.status, 403);
    assert_eq!(agent.tell(&task, "complete").await.status, 403);
    assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "answer.txt"), "42\n");

    let cancelled = daemon.api.file(json!({"goal": "Never mind", "agent": "outside"})).await;
    let held = claim(&agent, &cancelled).await;
    daemon.api.tell(&cancelled, "cancel").await.ok();
    assert_eq!(tell(&agent, &held, "renew", json!({})).await.problem(), (409, "lease_lost"));
    assert_eq!(world.provider.requests().len(), 0);
}

#[tokio::test]
async fn the_cli_takes_a_task_through_a_failed_check_and_a_conflict_with_bundles_alone() {
    let world = World::scripted(vec![]).await;
    let repo = world.repo(&[("answer.txt", "41\n"), ("old.txt", "old\n")]);
    repo.git(&["branch", "develop"]);
    let daemon = world.configure(EXTERNAL).daemon().await;
    let (api, user, clone) = (
        &daemon.api,
        User::new().with("LONGHAUL_URL", &daemon.url).with("LONGHAUL_TOKEN", client_token(&world)),
        Repo { path: world.path("clone") },
    );
    repo.git(&["clone", "-q", ".", "../clone"]);
    let project = json!({"repo": {"url": repo.path, "target": "develop"}, "contract": {"delivery": "merge"}});
    api.put("/v1/projects/default", project).await.ok();
    let task = api.file(json!({"goal": "Fix it", "agent": "outside", "checks": checks()})).await;
    let run = async |arguments: &[&str]| {
        user.run_in(&clone.path, &[&["claim", "--json"], arguments].concat()).await.json()
    };
    let take = async || {
        api.task_reaches(&task, "unclaimed").await;
        run(&["checkout", id(&run(&["take", id(&task)]).await)]).await
    };

    let first = take().await;
    run(&["fact", id(&first), "The answer is in answer.txt"]).await;
    clone.git(&["rm", "-q", "old.txt"]);
    clone.commit(&[("answer.txt", "40\n")]);
    let guess = head(&clone);
    run(&["submit", id(&first), "--summary", "A guess"]).await;

    let second = take().await;
    assert_eq!(text(&second["start"]), guess);
    assert!(text(&second["messages"][1]).contains("grep -qx 42"), "{second:#}");
    clone.commit(&[("answer.txt", "42\n")]);
    run(&["submit", id(&second), "--summary", "Fixed"]).await;
    api.task_reaches(&task, "awaiting_review").await;
    repo.git(&["switch", "-q", "develop"]);
    repo.commit(&[("answer.txt", "43\n"), ("theirs.txt", "theirs\n")]);
    repo.git(&["switch", "-q", "main"]);
    api.review(&api.submission(&task).await, "APPROVED", None).await.ok();

    let third = take().await;
    assert!(clone.git(&["show", "HEAD:answer.txt"]).contains("<<<<<<<"));
    clone.commit(&[("answer.txt", "42\n")]);
    run(&["evidence", id(&third), "It is 42", "--file", "answer.txt"]).await;
    run(&["submit", id(&third), "--summary", "Merged"]).await;

    assert_eq!(repo.delivered(&api.approve_and_finish(&task).await, "answer.txt"), "42\n");
    assert_eq!(repo.git(&["ls-tree", "--name-only", "develop"]), "answer.txt\ntheirs.txt\n");
    assert_eq!(api.items("/v1/facts").await[0]["statement"], "The answer is in answer.txt");
}

#[tokio::test]
async fn l7_no_token_both_claims_and_judges_and_the_owner_needs_to_set_up_none() {
    let world = World::scripted(vec![]).await;
    let mut serve = world.configure(EXTERNAL).serve("host-a");
    serve.env_remove("LONGHAUL_ADMIN_TOKEN");
    let daemon = Daemon::start(serve, world.dir()).await;
    let admin =
        daemon.api.with_token(std::fs::read_to_string(world.path("host-a/admin-token")).unwrap().trim());
    let client = admin.with_token(&client_token(&world));
    let owner = User::new().with("LONGHAUL_DATA_DIR", world.path("host-a").display());
    let task = admin.file(json!({"goal": "Fix it", "agent": "outside"})).await;
    admin.task_reaches(&task, "unclaimed").await;
    for judge in [&admin, &admin.with_role("reviewer", None).await] {
        assert_eq!(judge.post("/v1/claims", json!({})).await.problem(), (403, "forbidden"));
    }

    let held = owner.run(&["claim", "--json", "take"]).await.json();
    assert_eq!(admin.task(&task).await["reason"]["message"], "Claimed by client.");
    tell(
        &client,
        &held,
        "tools/harness_decision_propose",
        json!({"title": "Keep it", "choice": "No change", "rationale": "It works"}),
    )
    .await
    .ok();
    hand_back(&client, &held).await;
    admin.task_reaches(&task, "awaiting_review").await;

    let (submission, decision) =
        (admin.submission(&task).await, admin.items("/v1/decisions").await.remove(0));
    for refused in [
        client.review(&submission, "APPROVED", None).await,
        client.tell(&task, "complete").await,
        client.post(&format!("/v1/decisions/{}/accept", id(&decision)), json!({})).await,
        client.put("/v1/projects/default", json!({"contract": {"review": false}})).await,
        client.post("/v1/tokens", json!({"name": "me", "role": "reviewer"})).await,
    ] {
        assert_eq!(refused.problem(), (403, "forbidden"), "{refused:?}");
    }
    owner.run(&["review", id(&task), "--approve"]).await.exit(0);
    admin.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn l7_who_claimed_a_task_cannot_post_its_external_gate() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure(EXTERNAL).daemon().await;
    let contract = json!({"external_gates": [{"name": "ci", "actor": "worker"}]});
    api.put("/v1/projects/default", json!({"contract": contract})).await.ok();
    let (worker, agent) = (api.with_role("worker", None).await, api.with_role("agent", None).await);

    for (claimant, status) in [(&worker, 403), (&agent, 200)] {
        let task = api.file(json!({"goal": "Fix it", "agent": "outside"})).await;
        hand_back(claimant, &claim(claimant, &task).await).await;
        let submission = api.submission(&api.task_reaches(&task, "awaiting_gate").await).await;
        let passed = json!({"name": "ci", "commit": submission["candidate"], "status": "PASSED"});
        assert_eq!(
            worker.post(&format!("/v1/submissions/{}/gates", id(&submission)), passed).await.status,
            status
        );
    }
}

#[tokio::test]
async fn a_paused_task_is_not_handed_out_and_what_was_handed_in_waits_for_the_resume() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure(EXTERNAL).daemon().await;
    let agent = api.with_role("agent", None).await;
    let task = api.file(json!({"goal": "Fix it", "agent": "outside", "review": false})).await;
    api.task_reaches(&task, "unclaimed").await;

    api.tell(&task, "pause").await.ok();
    api.task_reaches(&task, "WAITING").await;
    assert_eq!(agent.items("/v1/offers").await, [Value::Null; 0]);
    assert_eq!(
        agent.post("/v1/claims", json!({"task_id": id(&task)})).await.problem(),
        (409, "not_claimable")
    );
    api.tell(&task, "resume").await.ok();
    let held = claim(&agent, &task).await;

    api.tell(&task, "pause").await.ok();
    assert_eq!(tell(&agent, &held, "renew", json!({})).await.ok()["status"], "HELD");
    let work = json!({"commit": held["start"], "summary": "Fixed"});
    assert_eq!(tell(&agent, &held, "submit", work).await.ok()["status"], "HANDED_IN");
    assert_eq!(api.task_reaches(&task, "WAITING").await["submission_id"], Value::Null);
    api.tell(&task, "resume").await.ok();
    assert_eq!(hand_back(&agent, &held).await["status"], "SUBMITTED");
    api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn a_task_is_offered_once_its_dependencies_are_done_and_starts_from_their_work() {
    let world = World::scripted(vec![write("first.txt", "first\n"), submit("Written")]).await;
    let repo = world.repo(&[("README", "x")]);
    let Daemon { api, .. } = &world.configure(EXTERNAL).daemon().await;
    let agent = api.with_role("agent", None).await;
    let first = api.file(json!({"goal": "Begin", "repo": repo.json()})).await;
    let second = api
        .file(json!({"goal": "Go on", "agent": "outside", "repo": repo.json(), "depends_on": [id(&first)]}))
        .await;
    api.task_reaches(&first, "awaiting_review").await;

    assert_eq!(agent.post("/v1/claims", json!({})).await.problem(), (409, "nothing_to_claim"));
    let refused = agent.post("/v1/claims", json!({"task_id": id(&second)})).await;
    assert!(
        text(&refused.body["detail"]).starts_with("The task is PLANNED and cannot be claimed."),
        "{refused:?}"
    );

    api.approve_and_finish(&first).await;
    let user = User::new().with("LONGHAUL_DATA_DIR", world.path("host-a").display());
    api.task_reaches(&second, "unclaimed").await;
    let held = user.run(&["claim", "--json", "take"]).await.json();
    repo.git(&["clone", "-q", ".", "../clone"]);
    let checkout = user.run_in(&world.path("clone"), &["claim", "checkout", id(&held)]).await;
    assert!(
        checkout.exit(0).ends_with(&format!(" claim submit {} --summary 'TEXT'\n", id(&held))),
        "{checkout:?}"
    );
    assert_eq!(std::fs::read_to_string(world.path("clone/first.txt")).unwrap(), "first\n");
}

#[tokio::test]
async fn a_request_that_is_repeated_under_its_key_takes_one_claim_and_records_once() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure(EXTERNAL).daemon().await;
    let (agent, rival) = (api.with_role("agent", None).await, api.with_role("worker", None).await);
    for _ in 0..3 {
        api.task_reaches(&api.file(json!({"goal": "Fix it", "agent": "outside"})).await, "unclaimed").await;
    }

    let tries = futures::future::join_all((0..4).map(|_| keyed(&agent, "k", "/v1/claims", json!({})))).await;

    let claims: Vec<_> = tries.into_iter().map(Reply::ok).collect();
    assert!(claims.iter().all(|claim| claim["id"] == claims[0]["id"]), "{claims:#?}");
    assert_eq!(agent.items("/v1/offers").await.len(), 2);
    for (api, body) in [(&rival, json!({})), (&agent, json!({"seconds": 5}))] {
        assert_eq!(keyed(api, "k", "/v1/claims", body).await.problem(), (409, "idempotency_key_reused"));
    }
    let at = |verb: &str| format!("/v1/claims/{}/{verb}", id(&claims[0]));
    for _ in 0..2 {
        keyed(&agent, "e", &at("tools/harness_evidence_record"), json!({"summary": "Seen"})).await.ok();
    }
    assert_eq!(api.items("/v1/evidence").await.len(), 1);
    assert_eq!(
        hand_back(&agent, &claims[0]).await["submission_id"],
        hand_back(&agent, &claims[0]).await["submission_id"]
    );
    assert_eq!(keyed(&agent, "k", "/v1/claims", json!({})).await.ok()["status"], "SUBMITTED");
}

#[tokio::test]
async fn retention_removes_the_claims_and_offers_of_ended_tasks_but_no_work_that_was_not_taken_in() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure(EXTERNAL).daemon().await;
    let agent = api.with_role("agent", None).await;
    let take = async || {
        claim(&agent, &api.file(json!({"goal": "Fix it", "agent": "outside", "review": false})).await).await
    };
    let (done, recent, open, not_taken_in) = (take().await, take().await, take().await, take().await);
    hand_back(&agent, &done).await;
    api.task_reaches(&done["task"], "DONE").await;
    api.tell(&not_taken_in["task"], "cancel").await.ok();
    let mut db = world.database.connect().await;
    let with_bundle = sqlx::query("update claims set bundle = 'work' where id = $1::uuid");
    with_bundle.bind(id(&not_taken_in)).execute(&mut db).await.unwrap();
    sqlx::query("update tasks set updated_at = now() - interval '2 hours'").execute(&mut db).await.unwrap();
    api.tell(&recent["task"], "cancel").await.ok();

    let mut serve = world.serve("host-b");
    serve.env("LONGHAUL__RETENTION__CLAIMS", "1h");
    let _cleaner = Daemon::start(serve, world.dir()).await;

    let status = async |claim: &Value| agent.get(&format!("/v1/claims/{}", id(claim))).await.status;
    until("the claim is removed", async || (status(&done).await == 404).then_some(())).await;
    assert_eq!([status(&recent).await, status(&open).await, status(&not_taken_in).await], [200; 3]);
    let left = sqlx::query_as("select (select count(*) from claims), (select count(*) from offers)");
    assert_eq!(left.fetch_one(&mut db).await.ok(), Some((3_i64, 3_i64)));
    assert_eq!(api.submission(&done["task"]).await["summary"], "Fixed");
}
