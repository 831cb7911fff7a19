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
    assert_eq!(tell(&daemon.api, held, "renew", json!({})).await.problem(), (404, "not_found"));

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
    let (api, user, clone) = (&daemon.api, User::of(&daemon), Repo { path: world.path("clone") });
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
