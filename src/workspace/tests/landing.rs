//! Landing on a target that others move too.

use super::*;

/// A bare copy of the user's repository, and a finished task on it.
async fn task_on_a_server(world: &World, files: &[(&str, &str)]) -> (PathBuf, Task, Commit) {
    let server = world.temp.path().join("server.git");
    git(&world.repo, &["clone", "-q", "--bare", ".", server.to_str().unwrap()]);
    git(&server, &["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    git(&world.repo, &["remote", "add", "origin", server.to_str().unwrap()]);
    let mut task = world.task_on(world.host.resolve(server.to_str(), None).await.unwrap()).await;
    write(task.folder.files(), files);
    let (submitted, _) = world.submit(&mut task.folder).await;
    (server, task, submitted)
}

fn push(world: &World, branch: &str, files: &[(&str, &str)]) -> Commit {
    let pushed = commit(&world.repo, files);
    git(&world.repo, &["push", "-q", "origin", &format!("HEAD:refs/heads/{branch}")]);
    pushed
}

fn landed() -> Result<Landing> {
    Ok(Landing::Landed { branch: "trunk".to_owned() })
}

fn behind(tip: &Commit) -> Result<Landing> {
    Ok(Landing::Behind { branch: "trunk".to_owned(), tip: tip.clone() })
}

#[tokio::test]
async fn d5_a_target_that_moved_is_combined_and_then_landed() {
    let mut world = World::with(&[("a", "1")]);
    let (server, Task { source, .. }, ours) = task_on_a_server(&world, &[("ours", "1")]).await;
    let tip = push(&world, "trunk", &[("theirs", "1")]);
    assert_eq!(world.land(&source, &ours, None).await, behind(&tip));

    world.move_to_an_empty_disk();
    let combined = world.host.combine(&source, &ours, &tip, "Merge", &world.packs).await.unwrap();
    let Combined::Clean(pack) = combined else { panic!("{combined:?}") };
    assert_eq!(pack.parent, ours);
    let merge = world.packs.keep(pack);
    for _attempt in 0..2 {
        world.move_to_an_empty_disk();
        assert_eq!(world.land(&source, &merge, None).await, landed());
    }

    assert_eq!(world.host.combine(&source, &merge, &tip, "", &world.packs).await, Ok(Combined::Contained));
    assert_eq!(parents(&server), [tip, ours]);
    assert_eq!(git(&server, &["ls-tree", "--name-only", "trunk"]), "a\nours\ntheirs");
    git(&server, &["fsck", "--strict"]);
}

#[tokio::test]
async fn d5_a_conflict_with_the_target_lands_once_it_is_resolved() {
    // Workers spawn this work, so its futures must be `Send`.
    tokio::spawn(resolve_and_land()).await.unwrap();
}

async fn resolve_and_land() {
    let world = World::with(&[("a", "1\n")]);
    let (server, mut task, ours) = task_on_a_server(&world, &[("a", "ours\n")]).await;
    let tip = push(&world, "trunk", &[("a", "theirs\n")]);
    assert_eq!(world.host.combine(&task.source, &ours, &tip, "", &world.packs).await, Ok(Combined::Conflict));

    assert_eq!(world.merge(&mut task, &tip, Incoming::Dependency).await.conflicts, ["a"]);
    assert_eq!(task.folder.unresolved(&strings(&["a"])).await.unwrap(), ["a"]);
    let source = task.source.clone();
    let resolved = world.finish(task, &[("a", "both\n")]).await;

    assert_eq!(world.land(&source, &resolved, None).await, landed());
    assert_eq!((parents(&server), git(&server, &["show", "trunk:a"])), (vec![tip], "both".to_owned()));
}

#[tokio::test]
async fn d5_a_push_that_loses_a_race_is_behind() {
    let world = World::with(&[("a", "1")]);
    let (server, task, ours) = task_on_a_server(&world, &[("ours", "1")]).await;
    let rival = push(&world, "rival", &[("theirs", "1")]);
    let overtake = format!("env -u GIT_QUARANTINE_PATH git update-ref refs/heads/trunk {rival}");
    script(&server.join("hooks/pre-receive"), &overtake);

    assert_eq!(world.land(&task.source, &ours, Some("trunk")).await, behind(&rival));
    assert_eq!(git(&server, &["rev-parse", "trunk"]), rival.0);
}

#[tokio::test]
async fn the_first_commit_lands_on_the_branch_that_head_names() {
    let world = World::without_commits();
    let (server, task, ours) = task_on_a_server(&world, &[("ours", "1")]).await;
    world.deliver(&task.source, &ours).await.unwrap();

    assert_eq!(world.land(&task.source, &ours, None).await, landed());
    assert_eq!(git(&server, &["rev-parse", "trunk"]), ours.0);
}

#[tokio::test]
async fn d7_a_branch_that_is_checked_out_is_refused_with_advice() {
    let world = World::with(&[("a", "1")]);
    let (source, ours) = world.finished_task().await;
    git(&world.repo, &["worktree", "add", "-q", "-b", "side", "../side"]);
    let tip = commit(&world.repo, &[("theirs", "1")]);

    for (setting, branch) in [("updateInstead", Some("side")), ("ignore", Some("side")), ("ignore", None)] {
        git(&world.repo, &["config", "receive.denyCurrentBranch", setting]);
        assert_refused(world.land(&source, &ours, branch).await, "switch to another branch");
    }
    assert_eq!(git(&world.repo, &["rev-parse", "side"]), source.base.0);

    git(&world.repo, &["checkout", "-q", "--detach"]);
    assert_refused(world.land(&source, &ours, None).await, "name a target branch");
    assert_eq!(world.land(&source, &ours, Some("trunk")).await, behind(&tip));
}
