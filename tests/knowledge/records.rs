//! Facts, decisions and evidence are recorded, judged and kept.

use futures::future::join_all;
use reqwest::Method;
use sha2::{Digest, Sha256};

use super::*;

#[tokio::test]
async fn a_later_task_is_shown_the_facts_that_still_hold_and_people_see_all() {
    let world = World::new(FakeProvider::start(|seen| {
        let made = |index: usize| ids_in(&seen.results[index])[0];
        match (seen.user_texts[0].as_str(), seen.turn) {
            ("Learn", 0) => fact(json!({"statement": "Use make.", "invalidates": "", "reason": ""})),
            ("Learn", 1) => fact(json!({"statement": "Tests are slow."})),
            ("Learn", 2) => evidence(json!({"summary": "No Makefile"})),
            ("Learn", 3) => fact(
                json!({"statement": "Use just.", "evidence": [made(2)], "invalidates": made(0), "reason": "It moved."}),
            ),
            ("Learn", 4) => fact(json!({"invalidates": made(1), "reason": "They are quick."})),
            ("Recall", 0) => context(json!({"section": "facts"})),
            _ => Answer::text("Done."),
        }
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api.task_reaches(&api.file(json!({"goal": "Learn"})).await, "awaiting_review").await;
    let wrong = api.post("/v1/facts", json!({"statement": "Deploy on Friday."})).await.ok();
    let invalidate = format!("/v1/facts/{}/invalidate", id(&wrong));
    let invalidated = api.post(&invalidate, json!({"reason": "Never."})).await.ok();
    api.post("/v1/facts", json!({"statement": "Elsewhere.", "project": "other"})).await.ok();

    api.task_reaches(&api.file(json!({"goal": "Recall"})).await, "awaiting_review").await;

    insta::assert_snapshot!(masked(&results(&world)[0]), @r"
    # Facts of the project, newest first (1 in all)
    - [ID, by agent:default on DATE] Use just.
      Evidence: ID
    ");
    let facts = api.items(&format!("/v1/facts?task={}", id(&task))).await;
    assert_eq!(
        columns(&facts, &["statement", "status", "reason", "superseded_by", "invalidated_by"]),
        json!([
            ["Use just.", "VALID", null, null, null],
            ["Tests are slow.", "INVALIDATED", "They are quick.", null, "agent:default"],
            ["Use make.", "INVALIDATED", "It moved.", id(&facts[0]), "agent:default"],
        ])
    );
    assert_eq!(api.items(&format!("/v1/facts?prefix={}", &id(&facts[1])[..8])).await, facts[1..2]);
    assert_eq!(api.post(&invalidate, json!({"reason": "Again."})).await.ok(), invalidated);
    let late = json!({"statement": "Use ninja.", "supersedes": id(&facts[2]), "reason": "Quicker."});
    assert_eq!(api.post("/v1/facts", late).await.problem(), (409, "wrong_state"));
    assert_eq!(
        knowledge_events(api).await,
        [
            "fact_recorded by agent:default",
            "fact_recorded by agent:default",
            "evidence_recorded by agent:default",
            "fact_recorded by agent:default",
            "fact_invalidated by agent:default",
            "fact_invalidated by agent:default",
            "fact_recorded by admin",
            "fact_invalidated by admin",
            "fact_recorded by admin",
        ]
    );
}

#[tokio::test]
async fn a_verdict_reaches_a_working_or_waiting_agent_once_and_starts_no_other() {
    let hold = Hold::new();
    let mut answers = Vec::from(["Bare", "Praised", "Wrong", "Late"].map(decision));
    answers.extend([shell("true").held(&hold), Answer::text("Done.")]);
    let world = World::scripted(answers).await;
    let Daemon { api, .. } =
        &world.configure("approval = { mode = 'risk', tools = ['shell'] }").daemon().await;
    let task = api.file(json!({"goal": "Choose"})).await;
    world.provider.wait_for_request(5).await;
    let [late, wrong, praised, bare] = &api.items("/v1/decisions?status=PROPOSED").await[..] else {
        panic!()
    };

    judge(api, bare, "accept", Some(" ")).await.ok();
    judge(api, praised, "accept", Some("Good.")).await.ok();
    hold.release();
    let wait = api.open_waits(&task, 1).await.remove(0);
    let twins = join_all((0..3).map(|_| judge(api, wrong, "reject", Some("Use Postgres.")))).await;
    api.answer(&wait, json!({"approved": true})).await.ok();
    let in_review = api.task_reaches(&task, "awaiting_review").await;
    judge(api, late, "reject", None).await.ok();

    insta::assert_snapshot!(world.provider.requests()[5].user_texts[1..].join("\n---\n"), @r#"
    A person accepted your decision "Praised", with this comment:

    Good.
    ---
    A person rejected your decision "Wrong":

    Use Postgres.

    Choose another way, and change the work that rests on that decision.
    "#);
    assert_eq!(api.task(&task).await, in_review);
    let rejected = judge(api, wrong, "reject", Some("Other words.")).await.ok();
    assert!(twins.into_iter().all(|twin| twin.ok() == rejected));
    assert_eq!(
        columns(&[rejected], &["status", "comment", "judged_by", "proposed_by", "task_id", "alternatives"]),
        json!([["REJECTED", "Use Postgres.", "admin", "agent:default", id(&task), ["Files"]]])
    );
    let opposite = judge(api, wrong, "accept", None).await;
    assert_eq!(
        (opposite.problem(), text(&opposite.body["detail"])),
        ((409, "wrong_state"), "The decision is REJECTED, so it cannot take another verdict.")
    );
    assert_eq!(knowledge_events(api).await[4..], ["decision_judged by admin"; 4]);
}

#[tokio::test]
async fn attachments_keep_their_bytes_and_hashes_and_are_never_served_as_pages() {
    let answers = vec![
        shell(r"mkdir out; printf '\0\377PNG' > out/shot.png"),
        evidence(json!({"summary": "It renders", "attachments": ["out/shot.png"]})),
        Answer::text("Done."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api.file(json!({"goal": "Go", "checks": [{"name": "ok", "run": "true"}]})).await;
    api.task_reaches(&task, "awaiting_review").await;
    let page = json!({"name": "../\"é.html", "content_base64": "PHNjcmlwdD4="});
    let testimony = json!({"summary": "Broken here", "task_id": id(&task), "attachments": [page]});
    let send = || {
        Api::send(api.request(Method::POST, "/v1/evidence").header("Idempotency-Key", "k").json(&testimony))
    };
    assert_eq!(send().await.ok(), send().await.ok());

    let all = api.items(&format!("/v1/evidence?task={}", id(&task))).await;

    assert_eq!(
        columns(&all, &["producer", "recorded_by"]),
        json!([["person", "admin"], ["daemon", "longhaul"], ["agent", "agent:default"]])
    );
    assert_eq!(api.items("/v1/evidence?producer=daemon").await, all[1..2]);
    for (record, name, saved_as, bytes) in [
        (&all[0], "../\"é.html", "__.html", &b"<script>"[..]),
        (&all[2], "out/shot.png", "shot.png", b"\0\xffPNG"),
    ] {
        let sha256 = hex::encode(Sha256::digest(bytes));
        assert_eq!(
            record["attachments"],
            json!([{"number": 1, "name": name, "bytes": bytes.len(), "sha256": sha256}])
        );
        let path = format!("/v1/evidence/{}/attachments/1", id(record));
        let response = api.request(Method::GET, &path).send().await.unwrap();
        assert_eq!(
            ["content-type", "content-disposition", "x-content-type-options"]
                .map(|name| response.headers()[name].to_str().unwrap()),
            ["application/octet-stream", &format!("attachment; filename=\"{saved_as}\""), "nosniff"]
        );
        assert_eq!(response.bytes().await.unwrap(), bytes);
    }
}

#[tokio::test]
async fn a_crash_between_a_tools_write_and_its_result_records_nothing_twice() {
    let world = World::new(FakeProvider::start(|seen| match seen.turn {
        0 => {
            write(".gitignore", "*.log").and_call("write_file", json!({"path": "run.log", "content": "ran"}))
        }
        1 => evidence(json!({"summary": "It ran", "attachments": ["run.log"]})),
        2 => fact(json!({"statement": "New", "invalidates": seen.user_texts[0], "reason": "Old"})),
        3 => decision("Storage"),
        _ => Answer::text("Done."),
    }))
    .await;
    let mut daemon = world.daemon().await;
    // The journal has no room for these results, so the worker keeps trying until it is killed.
    let withhold = "
        create table withheld as select unnest(array['as evidence', 'as fact', 'as decision']) as words;
        create function withhold() returns trigger language plpgsql as $$ begin
            if exists (select from withheld where position(words::bytea in new.body) > 0) then raise disk_full; end if;
            return new;
        end $$;
        create trigger withhold before insert on journal for each row execute function withhold()";
    sql(&world, withhold).await;
    let old = daemon.api.post("/v1/facts", json!({"statement": "Old"})).await.ok();
    let task = daemon.api.file(json!({"goal": id(&old)})).await;

    let mut written = Vec::new();
    for (list, allow) in [
        ("evidence", "delete from withheld where words = 'as evidence'"),
        ("facts", "delete from withheld where words = 'as fact'"),
        ("decisions", "delete from withheld"),
    ] {
        let path = format!("/v1/{list}?task={}", id(&task));
        let record = until("the record is written", async || daemon.api.items(&path).await.pop()).await;
        daemon.kill();
        sql(&world, allow).await;
        // Another host has no ignored files, so the attachment is gone from the workspace.
        daemon = world.daemon_on("host-b").await;
        written.push(id(&record).to_owned());
    }
    daemon.api.task_reaches(&task, "awaiting_review").await;

    let results = results(&world);
    assert_eq!(results[2..].iter().map(|result| ids_in(result)[0]).collect::<Vec<_>>(), written);
    assert!(results[2].contains("Attached run.log (3 bytes"), "{}", results[2]);
    assert_eq!(
        knowledge_events(&daemon.api).await[1..],
        ["evidence_recorded", "fact_recorded", "fact_invalidated", "decision_proposed"]
            .map(|kind| format!("{kind} by agent:default"))
    );
    assert_eq!(world.provider.requests().len(), 5);
}

#[tokio::test]
async fn a_database_that_breaks_off_a_tools_write_costs_no_slice() {
    let world = World::scripted(vec![fact(json!({"statement": "Kept"})), Answer::text("Done.")]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let interrupt_once = "
        create sequence tries;
        create function interrupt() returns trigger language plpgsql as $$ begin
            if nextval('tries') = 1 then raise admin_shutdown; end if;
            return new;
        end $$;
        create trigger interrupt before insert on facts for each row execute function interrupt()";
    sql(&world, interrupt_once).await;

    let execution = api.execution_reaches(&api.say("Go", None).await, "DONE").await;

    assert_eq!(execution["slices"], 1);
    assert_eq!(columns(&api.items("/v1/facts").await, &["statement"]), json!([["Kept"]]));
}

#[tokio::test]
async fn records_made_before_an_execution_had_a_task_count_as_that_tasks() {
    let hold = Hold::new();
    let answers = vec![
        fact(json!({"statement": "Early"})),
        decision("Early"),
        evidence(json!({"summary": "Early"})),
        Answer::call("harness_task_manage", json!({"action": "create", "title": "Adopted", "goal": "Go on"})),
        context(json!({})),
        Answer::text("Done.").held(&hold),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    api.say("Go", None).await;

    let overview = world.provider.wait_for_request(6).await.results[4].clone();
    assert!(
        overview.starts_with("# Task\nAdopted") && overview.matches("] Early").count() == 3,
        "{overview}"
    );
    let task = api.items("/v1/tasks").await.remove(0);
    for list in ["facts", "decisions", "evidence"] {
        let records = api.items(&format!("/v1/{list}?task={}", id(&task))).await;
        assert_eq!(columns(&records, &["task_id"]), json!([[id(&task)]]), "{list}");
    }
}
