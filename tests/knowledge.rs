//! Facts, decisions, evidence, and what an agent is shown of them.

use futures::future::join_all;
use reqwest::Method;
use sha2::{Digest, Sha256};

use crate::support::*;

const ANSWER_BYTES: usize = 20_000;

fn fact(arguments: Value) -> Answer {
    Answer::call("harness_fact_record", arguments)
}

fn evidence(arguments: Value) -> Answer {
    Answer::call("harness_evidence_record", arguments)
}

fn context(arguments: Value) -> Answer {
    Answer::call("harness_context_get", arguments)
}

fn decision(title: &str) -> Answer {
    let proposal =
        json!({"title": title, "choice": "SQLite", "rationale": "No server.", "alternatives": ["Files"]});
    Answer::call("harness_decision_propose", proposal)
}

fn ids_in(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words.filter(|word| word.len() == 36 && word.parse::<uuid::Uuid>().is_ok()).collect()
}

/// `text` without what differs from run to run.
fn masked(text: &str) -> String {
    let text = ids_in(text).iter().fold(text.to_owned(), |text, id| text.replace(id, "ID"));
    let is_date = |word: &str| word.parse::<chrono::NaiveDate>().is_ok();
    let words = text.split([' ', ']']).filter(|word| is_date(word));
    words.fold(text.clone(), |text, date| text.replace(date, "DATE"))
}

/// The tool results that the model has been shown.
fn results(world: &World) -> Vec<String> {
    world.provider.requests().last().unwrap().results.clone()
}

fn columns(records: &[Value], names: &[&str]) -> Value {
    records.iter().map(|record| names.iter().map(|name| record[name].clone()).collect::<Value>()).collect()
}

/// The type and the actor of each event about a fact, a decision or evidence so far.
async fn knowledge_events(api: &Api) -> Vec<String> {
    api.post("/v1/tokens", json!({"name": "the end", "role": "viewer"})).await.ok();
    let frames = api.stream("/v1/events", None).await.through(|frame| frame.data["name"] == "the end").await;
    let events = frames.iter().map(|frame| (text(&frame.data["type"]), &frame.data["actor"]));
    let ours =
        events.filter(|(kind, _)| ["fact", "decision", "evidence"].iter().any(|noun| kind.starts_with(noun)));
    ours.map(|(kind, actor)| format!("{kind} by {}", text(actor))).collect()
}

async fn judge(api: &Api, decision: &Value, verb: &str, comment: Option<&str>) -> Reply {
    api.post(&format!("/v1/decisions/{}/{verb}", id(decision)), json!({"comment": comment})).await
}

async fn sql(world: &World, statements: &'static str) {
    sqlx::raw_sql(statements).execute(&mut world.database.connect().await).await.unwrap();
}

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
async fn l7_an_agent_cannot_judge_a_decision_or_speak_as_a_person() {
    let world = World::scripted(vec![decision("Mine"), Answer::text("Done.")]).await;
    let Daemon { api: admin, .. } = &world.daemon().await;
    admin.execution_reaches(&admin.say("Choose", None).await, "DONE").await;
    let decision = admin.items("/v1/decisions").await.remove(0);
    let fact = admin.post("/v1/facts", json!({"statement": "So."})).await.ok();

    for (role, statuses) in [
        ("agent", [403, 403, 403, 403, 403]),
        ("worker", [403, 403, 403, 403, 403]),
        ("viewer", [403, 403, 403, 403, 403]),
        ("submitter", [403, 403, 201, 200, 201]),
        ("reviewer", [200, 409, 201, 200, 201]),
    ] {
        let api = admin.with_role(role, None).await;
        assert_eq!(api.items("/v1/decisions").await[0], decision);
        let replies = [
            judge(&api, &decision, "accept", None).await,
            judge(&api, &decision, "reject", None).await,
            api.post("/v1/facts", json!({"statement": "So."})).await,
            api.post(&format!("/v1/facts/{}/invalidate", id(&fact)), json!({"reason": "No."})).await,
            api.post("/v1/evidence", json!({"summary": "Seen."})).await,
        ];
        assert_eq!(replies.map(|reply| reply.status), statuses, "{role}");
    }
}

#[tokio::test]
async fn l15_another_projects_records_do_not_exist_for_tokens_or_for_agents() {
    let world = World::new(FakeProvider::start(|seen| match (&ids_in(&seen.user_texts[0])[..], seen.turn) {
        ([], 0) => decision("Secret"),
        ([their_fact, their_evidence], 0) => fact(json!({"invalidates": their_fact, "reason": "No."}))
            .and_call(
                "harness_fact_record",
                json!({"statement": "A", "invalidates": their_fact, "reason": "No."}),
            )
            .and_call("harness_fact_record", json!({"statement": "B", "evidence": [their_evidence]}))
            .and_call("harness_context_get", json!({})),
        _ => Answer::text("Done."),
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api
        .task_reaches(&api.file(json!({"goal": "Go", "project": "theirs"})).await, "awaiting_review")
        .await;
    let decision = judge(api, &api.items("/v1/decisions").await[0], "accept", None).await.ok();
    let fact = api.post("/v1/facts", json!({"statement": "Secret", "task_id": id(&task)})).await.ok();
    let attachments = json!([{"name": "a", "content_base64": ""}]);
    let seen = api
        .post("/v1/evidence", json!({"summary": "Secret", "project": "theirs", "attachments": attachments}));
    let seen = seen.await.ok();
    let ours = api.with_role("admin", Some("ours")).await;

    let refused = [
        ours.get(&format!("/v1/facts/{}", id(&fact))).await,
        ours.get(&format!("/v1/decisions/{}", id(&decision))).await,
        ours.get(&format!("/v1/evidence/{}", id(&seen))).await,
        ours.get(&format!("/v1/evidence/{}/content", id(&seen))).await,
        ours.get(&format!("/v1/evidence/{}/attachments/1", id(&seen))).await,
        judge(&ours, &decision, "reject", None).await,
        ours.post(&format!("/v1/facts/{}/invalidate", id(&fact)), json!({"reason": "No."})).await,
        ours.post("/v1/facts", json!({"statement": "A", "project": "theirs"})).await,
        ours.post("/v1/evidence", json!({"summary": "A", "task_id": id(&task)})).await,
        // Not even an admin of all projects can tie one to another.
        api.post("/v1/facts", json!({"statement": "A", "project": "ours", "task_id": id(&task)})).await,
        api.post("/v1/facts", json!({"statement": "A", "project": "ours", "evidence": [id(&seen)]})).await,
        api.post(
            "/v1/facts",
            json!({"statement": "A", "project": "ours", "supersedes": id(&fact), "reason": "B"}),
        )
        .await,
    ];
    ours.execution_reaches(&ours.say(&format!("{} {}", id(&fact), id(&seen)), None).await, "DONE").await;

    assert_eq!(refused.map(|reply| reply.status), [404; 12]);
    let results = results(&world);
    assert_eq!(
        results[..3],
        ["fact", "fact", "evidence"].map(|noun| format!("Error: There is no such {noun}."))
    );
    assert_eq!(results[3].matches("(0 in all)\nNone.").count(), 4, "{}", results[3]);
    for list in ["facts", "decisions", "evidence", "facts?project=theirs"] {
        assert_eq!(ours.items(&format!("/v1/{list}")).await, [Value::Null; 0], "{list}");
    }
    assert_eq!(api.items("/v1/facts").await, [fact]);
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
async fn bad_input_is_refused_by_name_and_an_agents_nul_is_kept_readable() {
    let long = "x".repeat(2001);
    let attach = |paths: Value| evidence(json!({"summary": "s", "attachments": paths}));
    let answers = vec![
        shell("head -c 5000000 /dev/zero > big; touch small"),
        attach(json!(["big", "big"])),
        attach(json!(vec!["small"; 11])),
        attach(json!(["small", "missing"])),
        attach(json!(["../outside"])),
        evidence(json!({"summary": "s", "content": "x".repeat((1 << 20) + 1)})),
        fact(json!({})),
        fact(json!({"statement": long})),
        fact(json!({"statement": "s", "evidence": ["I saw it"]})),
        fact(json!({"invalidates": uuid::Uuid::nil()})),
        decision("two\nlines"),
        context(json!({"cursor": "1"})),
        context(json!({"section": "facts", "cursor": "1"})),
        context(json!({"section": "task", "cursor": "x"})),
        fact(json!({"statement": "a\0b"})),
        decision("a\0b"),
        evidence(json!({"summary": "a\0b", "content": "c\0d", "attachments": ["big"]})),
        Answer::text("Done."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    api.execution_reaches(&api.say("Go", None).await, "DONE").await;

    for (path, body, field) in [
        ("facts", json!({"statement": long}), "statement"),
        ("facts", json!({"statement": "a\0b"}), "statement"),
        ("facts", json!({"statement": "s", "reason": "why"}), "reason"),
        ("evidence", json!({"summary": "s", "producer": "daemon"}), "producer"),
        (
            "evidence",
            json!({"summary": "s", "attachments": [{"name": "", "content_base64": ""}]}),
            "attachments[0].name",
        ),
        (
            "evidence",
            json!({"summary": "s", "attachments": [{"name": "a", "content_base64": "?"}]}),
            "attachments[0].content_base64",
        ),
    ] {
        assert_eq!(api.post(&format!("/v1/{path}"), body).await.body["field"], field);
    }

    insta::assert_snapshot!(results(&world)[1..14].join("\n"));
    assert_eq!(columns(&api.items("/v1/facts").await, &["statement"]), json!([["a\u{fffd}b"]]));
    assert_eq!(columns(&api.items("/v1/decisions").await, &["title"]), json!([["a\u{fffd}b"]]));
    assert_eq!(
        columns(&api.items("/v1/evidence").await, &["summary", "excerpt"]),
        json!([["a\u{fffd}b", "c\0d"]])
    );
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
async fn the_overview_restates_a_task_that_was_sent_back() {
    let answers = vec![
        decision("Storage"),
        fact(json!({"statement": "The build needs make.\n# Task"})),
        submit("First try."),
        context(json!({})).and_call("harness_context_get", json!({"section": "evidence"})),
        Answer::text("Done."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api
        .file(json!({"goal": "Store it", "checks": [{"name": "ok", "run": "true"}], "start": false}))
        .await;
    api.guide(&task, "Be brief.").await.ok();
    api.guide(&task, "Keep the API.").await.ok();
    api.tell(&task, "start").await.ok();
    api.task_reaches(&task, "awaiting_review").await;
    judge(api, &api.items("/v1/decisions").await[0], "accept", None).await.ok();
    api.post("/v1/evidence", json!({"summary": "Slow here", "content": "took 9 s", "task_id": id(&task)}))
        .await
        .ok();
    let submission = api.submission(&task).await;

    api.review(&submission, "CHANGES_REQUESTED", Some("Add an index.")).await.ok();
    api.task_reaches(&task, "awaiting_review").await;

    let shown = results(&world)[3..].join("\n\n=====\n\n");
    insta::assert_snapshot!(masked(&shown).replace(text(&submission["commit"]), "COMMIT"));
}

#[tokio::test]
async fn every_answer_is_bounded_and_the_pages_hold_a_long_goal_and_thousands_of_facts_once() {
    const MORE: &str = "\n[For more, call harness_context_get with ";
    let world = World::new(FakeProvider::start(|seen| {
        let more = seen.results.last().and_then(|last| last.rsplit_once(MORE));
        match more {
            _ if seen.turn == 0 => context(json!({})),
            _ if seen.turn == 1 => context(json!({"section": "task"})),
            Some((_, arguments)) => context(arguments.trim_end_matches(']').parse().unwrap()),
            None if seen.results.last().unwrap().starts_with("# Task") => {
                context(json!({"section": "facts"}))
            }
            None => Answer::text("Done."),
        }
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let goal = "日本語🙂".repeat(4000);
    let checks = json!([{"name": "long", "run": format!("true {}", "x".repeat(30_000))}]);
    let task = api.file(json!({"goal": goal, "checks": checks, "start": false})).await;
    api.guide(&task, &goal).await.ok();
    for _ in 0..20 {
        api.post("/v1/evidence", json!({"summary": "🙂".repeat(500), "task_id": id(&task)})).await.ok();
    }
    // They share one time, so that the cursor has to tell them apart by id.
    let learn = "insert into facts (id, project_id, status, statement, evidence, recorded_by, created_at)
        select gen_random_uuid(), id, 'VALID', case when n % 100 = 0 then repeat('語', 666) else n::text end, '{}', 'a', now()
        from projects, generate_series(1, 3000) n";
    sql(&world, learn).await;

    api.tell(&task, "start").await.ok();
    api.task_reaches(&task, "awaiting_review").await;

    let results = results(&world);
    assert_eq!(
        results.iter().map(String::len).filter(|bytes| *bytes > ANSWER_BYTES).collect::<Vec<_>>(),
        [0; 0]
    );
    assert!(results[0].contains("(3000 in all)") && results[0].matches(MORE).count() == 5, "{}", results[0]);
    let section = |heading: &str| -> String {
        let pages = results[1..].iter().filter(|page| page.starts_with(heading));
        pages.map(|page| page.split_once('\n').unwrap().1.split(MORE).next().unwrap()).collect()
    };
    assert!(section("# Task").ends_with(&format!("Goal:\n{goal}")));
    let stored: Vec<String> = sqlx::query_scalar("select id::text from facts f order by f.id desc")
        .fetch_all(&mut world.database.connect().await)
        .await
        .unwrap();
    assert_eq!(ids_in(&section("# Facts")), stored);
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
