//! Skills from the program, folders, git and the database.

use std::os::unix::fs::symlink;

use super::*;
use crate::{
    cli::user::User,
    support::{FakeProvider, Repo, id},
};

const FRESH: &str = "skills = { built_in = false }\nfiles = { refresh = '0s' }";

#[tokio::test]
async fn only_descriptions_enter_the_prompt_and_skill_load_reads_the_rest() {
    let file = |name, file| json!({"name": name, "file": file});
    let step = load("merge-conflicts")
        .and_call("skill_load", json!({"name": "chart"}))
        .and_call("skill_load", file("chart", "scripts/plot.py"))
        .and_call("skill_load", file("chart", "../../../settings.toml"))
        .and_call("skill_load", json!({"name": "linked"}))
        .and_call("skill_load", json!({"name": "nope"}));
    let world = World::scripted(vec![step, Answer::text("Done.")]).await;
    put(
        &world.path("agent/skills/chart"),
        &[("SKILL.md", &skill("chart", "Draws charts.", "Run the script.")), ("scripts/plot.py", "plot()")],
    );
    let repo = world.repo(&[
        ("vendor/linked/SKILL.md", &skill("linked", "By a link.", "See the notes.")),
        ("vendor/linked/notes.md", ""),
    ]);
    fs::create_dir_all(repo.path.join(".claude/skills")).unwrap();
    symlink("../../vendor/linked", repo.path.join(".claude/skills/linked")).unwrap();
    repo.commit(&[]);
    let daemon = world.configure("files = { folder = 'agent' }").daemon().await;

    run(&daemon, json!({"repo": repo.json()})).await;

    let (first, results) = (&world.provider.requests()[0], results(&world));
    assert!(listed_skills(first).contains(&"chart: Draws charts."));
    assert!(!String::from_utf8_lossy(&first.raw).contains("Run the script."));
    assert!(results[0].starts_with("# Resolving a conflict\n"));
    insta::assert_snapshot!(results[1..].join("\n-----\n"));
}

#[tokio::test]
async fn a_git_source_follows_its_ref_and_outlasts_its_remote() {
    let step = load("ship").and_call("skill_load", json!({"name": "ship", "file": "outside"}));
    let world = World::scripted(vec![step, Answer::text("Done.")]).await;
    let source =
        Repo::create(world.path("source"), &[("kit/ship/SKILL.md", &skill("ship", "Ships.", "First"))]);
    symlink(world.path("settings.toml"), source.path.join("kit/ship/outside")).unwrap();
    source.commit(&[("kit/.mcp.json", r#"{"mcpServers": {"tool": {"command": "true"}}}"#)]);
    let url = source.path.display();
    let settings = format!(
        "files = {{ refresh = '0s', git_refresh = '0s', sources = [{{ git = '{url}', ref = 'main', path = 'kit' }}] }}"
    );
    let mut daemon = world.configure(&settings).daemon().await;
    let version = || results(&world)[0].lines().next().unwrap().to_owned();

    let execution = run(&daemon, json!({})).await;
    assert_eq!(version(), "First");
    assert_eq!(results(&world)[1], "Error: cannot read it: it leads outside its repository");
    assert_eq!(
        notices(&daemon, &execution).await,
        [format!(
            "{url}: kit/.mcp.json, line 1: the MCP server tool is not started, as a git source cannot start servers."
        )]
    );

    source.commit(&[("kit/ship/SKILL.md", &skill("ship", "Ships.", "Second"))]);
    run(&daemon, json!({})).await;
    assert_eq!(version(), "Second");

    daemon.kill();
    fs::remove_dir_all(&source.path).unwrap();
    let daemon = world.daemon().await;
    let execution = run(&daemon, json!({})).await;
    assert_eq!(version(), "Second");
    let warning = &notices(&daemon, &execution).await[0];
    assert!(
        warning.contains("cannot be fetched") && warning.ends_with("An earlier copy is used."),
        "{warning}"
    );
}

#[tokio::test]
async fn an_agents_draft_reaches_its_project_only_once_a_reviewer_promotes_it() {
    let proposal = json!({
        "name": "release", "description": "Release: \"the\" steps.", "instructions": "Tag it.",
        "files": [{"path": "tag.sh", "content": "git tag"}],
    });
    let world = World::new(FakeProvider::start(move |request| match (request.turn, request.index) {
        (0, 0) => Answer::call("skill_propose", proposal.clone()),
        (0, _) => Answer::call("skill_load", json!({"name": "release", "file": "tag.sh"})),
        _ => Answer::text("Done."),
    }))
    .await;
    let daemon = world.configure(FRESH).daemon().await;
    let offered = async |project: &str| {
        run(&daemon, json!({"project": project})).await;
        listed_skills(world.provider.requests().last().unwrap()).join("\n")
    };

    let proposer = run(&daemon, json!({})).await;
    let draft = daemon.api.items("/v1/skills?status=DRAFT").await.remove(0);
    assert_eq!((&draft["proposed_by"], &draft["execution_id"]), (&json!("agent:default"), &proposer["id"]));
    assert_eq!(offered("default").await, "");

    let promote = format!("/v1/skills/{}/promote", id(&draft));
    for (role, project, status) in [
        ("agent", None, 403),
        ("submitter", None, 403),
        ("reviewer", Some("other"), 404),
        ("reviewer", None, 200),
    ] {
        let token = daemon
            .api
            .post("/v1/tokens", json!({"name": format!("{role}{status}"), "role": role, "project": project}))
            .await
            .ok();
        assert_eq!(
            daemon.api.with_token(text(&token["token"])).post(&promote, json!({})).await.status,
            status,
            "{role}"
        );
    }
    assert_eq!(offered("other").await, "");
    assert_eq!(offered("default").await, "release: Release: \"the\" steps.");
    assert_eq!(results(&world), ["git tag"]);

    daemon.api.post(&format!("/v1/skills/{}/retire", id(&draft)), json!({})).await.ok();
    assert_eq!(offered("default").await, "");
}

#[tokio::test]
async fn of_versions_promoted_at_once_one_is_in_use_and_bad_ones_are_refused() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let add = async |body| daemon.api.post("/v1/skills", body).await;
    let mut paths = Vec::new();
    for _ in 0..6 {
        let draft = add(json!({"content": skill("same", "One of six.", "")})).await.ok();
        paths.push(format!("/v1/skills/{}/promote", id(&draft)));
    }

    let answers = futures::future::join_all(paths.iter().map(|path| daemon.api.post(path, json!({})))).await;

    assert_eq!(answers.iter().map(|answer| answer.status).collect::<Vec<_>>(), [200; 6]);
    assert_eq!(daemon.api.items("/v1/skills?status=ACTIVE").await.len(), 1);
    assert_eq!(daemon.api.items("/v1/skills?status=RETIRED&name=same").await.len(), 5);
    let nameless = add(json!({"content": "---\ndescription: d\n---\n"})).await;
    assert_eq!(nameless.body["detail"], "content: line 1: `name` is missing");
    assert_eq!(
        add(json!({"content": skill("a", "b", ""), "files": {"../x": ""}})).await.body["field"],
        "files"
    );
    assert_eq!(
        add(json!({"content": skill("a", "b", ""), "files": {"x": "\0"}})).await.body["field"],
        "files.x"
    );
}

#[tokio::test]
async fn the_skill_command_adds_shows_promotes_and_retires() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let main = skill("lint", "Lints.", "Run it.").replace('\n', "\r\n");
    put(
        &user.path(""),
        &[
            ("lint/SKILL.md", &main),
            ("lint/bin/run.sh", "make lint"),
            ("lint/.DS_Store", "\0"),
            ("bad/SKILL.md", "Hello"),
        ],
    );

    let added = user.run(&["skill", "add", "lint"]).await;
    assert!(user.take_offer(added.exit(0), "use it").await.exit(0).contains("ACTIVE"));

    let listed = user.run(&["skill", "list", "--status", "active", "--json"]).await.json();
    let prefix = &id(&listed["items"][0])[..8];
    let shown = user.run(&["skill", "show", prefix]).await;
    assert!(shown.exit(0).ends_with("  Run it.\nbin/run.sh\n  make lint\n"), "{shown:?}");
    assert_eq!(user.run(&["skill", "retire", prefix, "--json"]).await.json()["status"], "RETIRED");
    assert_eq!(
        user.run(&["skill", "add", "lint/SKILL.md", "--promote", "--json"]).await.json()["status"],
        "ACTIVE"
    );
    assert_eq!(
        user.run(&["skill", "add", "bad"]).await.error(),
        "bad/SKILL.md, line 1: the file must begin with fields between two `---` lines"
    );
}
