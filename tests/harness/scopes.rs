//! Who shares the files of sessions without a task.

use super::*;

/// Each message is a command, whose output is the answer.
fn obedient() -> FakeProvider {
    FakeProvider::start(|seen| match seen.turn % 2 {
        0 => shell(seen.user_texts.last().unwrap()),
        _ => Answer::text(seen.results.last().unwrap().trim_end_matches("[exit code 0]").to_owned() + "."),
    })
}

#[tokio::test]
async fn each_scope_shares_files_with_those_that_it_names_and_no_others() {
    let world = World::new(obedient()).await;
    let scopes = ["task", "session", "user", "agent", "global"];
    let agents = scopes.map(|scope| format!("[agents.{scope}]\nmodel = 'main'\nscope = '{scope}'\n[agents.{scope}2]\nmodel = 'main'\nscope = '{scope}'\n"));
    let Daemon { api, .. } = &world.configure(&agents.concat()).daemon().await;

    let mut table = String::new();
    for scope in scopes {
        let first = open_session(api, json!({"agent": scope, "user": "a"})).await;
        send(api, &first, "touch mark").await.ok();
        let others = [
            ("session", first),
            ("user", open_session(api, json!({"agent": format!("{scope}2"), "user": "a"})).await),
            ("agent", open_session(api, json!({"agent": scope, "user": "b"})).await),
            ("neither", open_session(api, json!({"agent": format!("{scope}2"), "user": "b"})).await),
            (
                "other-project",
                open_session(api, json!({"agent": scope, "user": "a", "project": "other"})).await,
            ),
        ];
        table += &format!("{scope}:");
        for (shared, session) in others {
            if send(api, &session, "ls").await.ok()["output"] == "mark\n." {
                table += &format!(" {shared}");
            }
        }
        table += "\n";
    }
    assert_eq!(
        table,
        "task:\nsession: session\nuser: session user\nagent: session agent\nglobal: session user agent neither\n"
    );
}

#[tokio::test]
async fn t8_sessions_of_one_user_take_turns_on_two_hosts_and_no_write_is_lost() {
    let world = World::new(obedient()).await;
    world.configure(
        "scope = 'user'\nslice.steps = 1\ntools.detach_after = '50ms'\n[worker]\nhost_preference = '0s'",
    );
    let (mut first, second) = (world.daemon_on("host-a").await, world.daemon_on("host-b").await);

    let add = async |api: &Api| {
        let session = open_session(api, json!({})).await;
        for _ in 0..2 {
            send(api, &session, "n=$(cat count 2>/dev/null); sleep 0.1; echo $((n + 1)) > count").await.ok();
        }
    };
    tokio::join!(add(&first.api), add(&second.api), add(&first.api));
    first.kill();

    assert_eq!(
        send(&second.api, &open_session(&second.api, json!({})).await, "cat count").await.ok()["output"],
        "6\n."
    );
}

#[tokio::test]
async fn a_session_that_waits_for_a_person_gives_up_its_turn_despite_a_background_process() {
    let world = World::new(FakeProvider::start(|seen| match &*seen.user_texts[0] {
        "Serve" => turn(
            seen,
            &[
                Answer::call("shell", json!({"command": "sleep 300", "background": true})),
                Answer::call("harness_wait", json!({"question": "Well?"})),
                read("b.txt"),
            ],
        ),
        _ => turn(seen, &[write("b.txt", "b")]),
    }))
    .await;
    let Daemon { api, .. } = &world.configure("scope = 'user'").daemon().await;
    let first = open_session(api, json!({})).await;
    send(api, &first, "Serve").await.ok();

    assert_eq!(send(api, &open_session(api, json!({})).await, "Write").await.ok()["status"], "DONE");

    send(api, &first, "Go on").await.ok();
    assert_eq!(world.provider.requests().last().unwrap().results[2], "b");
}
