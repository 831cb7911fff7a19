//! Subagents.

use super::*;

fn spawn(arguments: Value) -> Answer {
    Answer::call("agent_spawn", arguments)
}

fn goal(seen: &Seen) -> &str {
    &seen.user_texts[0]
}

fn last_of(world: &World, wanted: &str) -> std::sync::Arc<Seen> {
    world.provider.requests().into_iter().rfind(|seen| goal(seen) == wanted).unwrap()
}

#[tokio::test]
async fn a_subagent_works_in_its_parents_files_and_both_outlast_a_kill() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = World::new(FakeProvider::start(move |seen| match goal(seen) {
        "Lead" => turn(
            seen,
            &[
                shell("echo built > cache.tmp; echo one > a.txt"),
                spawn(json!({"prompt": "Help"})),
                read("a.txt"),
            ],
        ),
        _ => turn(seen, &[shell("cat cache.tmp >> a.txt"), Answer::text("Helped.").held(&held)]),
    }))
    .await;
    let (repo, mut daemon) = (world.repo(&[(".gitignore", "*.tmp\n")]), world.daemon().await);
    let task = daemon.api.file(json!({"goal": "Lead", "repo": repo.json(), "review": false})).await;

    world.provider.wait_for_request(4).await;
    assert_eq!(
        daemon.api.task_reaches(&task, "WAITING").await["reason"]["message"],
        "Waiting for the subagent general."
    );
    daemon.kill();
    hold.release();
    let done = world.daemon().await.api.task_reaches(&task, "DONE").await;

    assert_eq!(last_of(&world, "Lead").results[1..], ["Helped.", "one\nbuilt\n"]);
    assert_eq!(
        (repo.delivered(&done, "a.txt"), &done["usage"]["steps"]),
        ("one\nbuilt\n".to_owned(), &json!(6))
    );
    let helper = last_of(&world, "Help");
    assert!(helper.system.contains("It sees only your final reply") && helper.user_texts.len() == 1);
    assert!(
        !helper
            .tools
            .iter()
            .any(|tool| ["harness_task_manage", "harness_submission_request"].contains(&&**tool))
    );
}

#[tokio::test]
async fn several_run_side_by_side_on_copies_and_their_edits_are_merged() {
    let both = Hold::new();
    let held = both.clone();
    let world = World::new(FakeProvider::start(move |seen| match goal(seen) {
        "Lead" => turn(
            seen,
            &[
                spawn(json!({"prompt": "a"})).and_call("agent_spawn", json!({"prompt": "b"})),
                shell("cat a b"),
            ],
        ),
        name => turn(seen, &[write(name, name).held(&held), Answer::text(format!("Wrote {name}."))]),
    }))
    .await;
    let daemon = world.daemon().await;

    let execution = daemon.api.say("Lead", None).await;
    world.provider.wait_for_request(3).await;
    both.release();
    daemon.api.execution_reaches(&execution, "DONE").await;

    assert_eq!(last_of(&world, "Lead").results, ["Wrote a.", "Wrote b.", "ab\n[exit code 0]"]);
}

#[tokio::test]
async fn a_background_subagents_answer_and_edits_reach_its_parent_before_that_can_finish() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = World::new(FakeProvider::start(move |seen| match goal(seen) {
        "Lead" => {
            turn(seen, &[spawn(json!({"prompt": "Help", "background": true})), write("own.txt", "own")])
        }
        _ => turn(seen, &[write("help.txt", "help").held(&held), Answer::text("Helped.")]),
    }))
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let task = daemon.api.file(json!({"goal": "Lead", "repo": repo.json(), "review": false})).await;

    daemon.api.task_reaches(&task, "subagent").await;
    hold.release();
    let done = daemon.api.task_reaches(&task, "DONE").await;

    assert_eq!([repo.delivered(&done, "own.txt"), repo.delivered(&done, "help.txt")], ["own", "help"]);
    let heard = last_of(&world, "Lead").user_texts.clone();
    assert!(
        heard[1].ends_with("has finished. Its answer:\nHelped.") && heard[2].contains("help.txt"),
        "{heard:?}"
    );
}

#[tokio::test]
async fn a_task_is_created_only_once_the_subagents_have_answered_and_then_counts_their_work() {
    let hold = Hold::new();
    let held = hold.clone();
    let create = || Answer::call("harness_task_manage", json!({"action": "create", "goal": "Ship"}));
    let world = World::new(FakeProvider::start(move |seen| match goal(seen) {
        "Lead" => {
            let help = spawn(json!({"prompt": "Help", "background": true}));
            turn(seen, &[help, create(), Answer::text("Waiting."), create()])
        }
        _ => Answer::text("Helped.").held(&held),
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let execution = api.execution_reaches(&api.say("Lead", None).await, "WAITING").await;
    assert!(last_of(&world, "Lead").results[1].contains("Your subagents are still working."));

    hold.release();

    let task = api.execution_reaches(&execution, "DONE").await["task_id"].take();
    let task = api.task(&json!({"id": task})).await;
    assert_eq!(task["usage"]["steps"], world.provider.requests().len());
}

#[tokio::test]
async fn w9_a_subagent_is_under_its_parents_approvals_denials_and_budget() {
    let world = World::new(FakeProvider::start(|seen| match goal(seen) {
        "Lead" => turn(seen, &[shell("rm tools.json"), spawn(json!({"prompt": "Help"}))]),
        _ => turn(
            seen,
            &[Answer::call("grep", json!({"pattern": "x"})), write("a.txt", "a"), Answer::text("Helped.")],
        ),
    }))
    .await;
    let (repo, daemon) = (world.repo(&[("tools.json", r#"{"deny": ["grep"]}"#)]), world.daemon().await);
    let api = &daemon.api;
    api.put("/v1/projects/default", json!({"contract": {"gated_tools": ["write_file"], "review": false}}))
        .await
        .ok();
    let task = api.file(json!({"goal": "Lead", "repo": repo.json(), "budget": {"steps": 4}})).await;
    let next_item = async |kind: &str| {
        until(kind, async || api.items("/v1/inbox").await.into_iter().find(|item| item["kind"] == kind)).await
    };

    let approval = next_item("APPROVAL").await;
    assert_eq!(approval["task_id"], task["id"]);
    api.answer(&json!({"id": approval["wait_id"]}), json!({"approved": true})).await.ok();
    api.answer(&json!({"id": next_item("BUDGET").await["wait_id"]}), json!({"value": {"steps": 9}}))
        .await
        .ok();
    api.task_reaches(&task, "DONE").await;

    let results = last_of(&world, "Help").results.clone();
    assert!(results[0].starts_with("Error: ") && results[1].starts_with("Wrote"), "{results:?}");
}

#[tokio::test]
async fn c8_depth_and_count_hold_for_a_tree_and_a_pause_and_a_cancel_reach_all_of_it() {
    let world =
        World::new(FakeProvider::start(|seen| match seen.tools.iter().any(|tool| tool == "agent_spawn") {
            true => turn(seen, &[spawn(json!({"prompt": format!("{}+", goal(seen))}))]),
            false => Answer::call("harness_wait", json!({"seconds": 3600})),
        }))
        .await;
    let daemon = world.configure("[agents.few]\nmodel = 'main'\nsubagents.count = 2").daemon().await;
    let api = &daemon.api;

    let deep = api.file(json!({"goal": "deep"})).await;
    let waits = api.open_waits(&deep, 4).await;
    assert_eq!(
        world.provider.requests().iter().map(|seen| goal(seen)).collect::<Vec<_>>(),
        ["deep", "deep+", "deep++", "deep+++"]
    );
    api.tell(&deep, "pause").await.ok();
    api.open_waits(&deep, 8).await;
    api.tell(&deep, "resume").await.ok();
    api.open_waits(&deep, 4).await;
    api.tell(&deep, "cancel").await.ok();
    for wait in waits {
        api.execution_reaches(&json!({"id": wait["execution_id"]}), "CANCELLED").await;
    }

    api.task_reaches(&api.file(json!({"goal": "few", "agent": "few"})).await, "awaiting_review").await;
    assert!(last_of(&world, "few++").results[0].contains("the 2 subagents that it may have"));
}

#[tokio::test]
async fn a_subagent_file_sets_its_prompt_tools_and_steps_and_its_work_shows_in_the_parents_stream() {
    let file = "---\ndescription: Finds things.\ntools: list_files, shell\ndisallowedTools: run_code\nsteps: 2\nmodel: openai:other\n---\nYou are a scout.\n";
    let world = World::new(FakeProvider::start(|seen| match goal(seen) {
        "Lead" => turn(
            seen,
            &[
                spawn(json!({"prompt": "Look", "agent": "nobody"})),
                spawn(json!({"prompt": "Look", "agent": "scout"})),
            ],
        ),
        _ => Answer::call("list_files", json!({"depth": seen.turn + 1})),
    }))
    .await;
    let (repo, daemon) = (world.repo(&[("subagents/scout.md", file)]), world.daemon().await);
    let task = daemon.api.file(json!({"goal": "Lead", "repo": repo.json(), "start": false})).await;
    let mut stream =
        daemon.api.stream(&format!("/v1/sessions/{}/events", text(&task["session_id"])), None).await;

    daemon.api.tell(&task, "start").await.ok();
    let frames =
        stream.through(|frame| frame.name == "subagent" && frame.data["entry"]["type"] == "reply").await;
    daemon.api.task_reaches(&task, "awaiting_review").await;

    assert_eq!(frames.last().unwrap().data["subagent"], "scout");
    let (lead, scout) = (last_of(&world, "Lead"), last_of(&world, "Look"));
    assert!(lead.system.contains("- scout: Finds things.") && scout.system.contains("You are a scout."));
    assert_eq!(
        (&scout.tools[..], text(&scout.body["model"])),
        (&["list_files", "shell", "read_result"].map(str::to_owned)[..], "fake")
    );
    assert!(scout.user_texts[1].starts_with("You have used your steps."));
    assert_eq!(
        lead.results,
        [
            "Error: there is no subagent \"nobody\". There are: general, scout.",
            "Error: the subagent did not finish: It used its 2 steps and gave no answer.",
        ]
    );
}
