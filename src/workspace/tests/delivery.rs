//! Clean checkouts, and what delivery does to the user's repository.

use std::os::unix::fs::MetadataExt;

use super::*;

#[tokio::test]
async fn d3_a_checkout_has_the_commit_and_no_ignored_file() {
    let world = World::with(&[(".gitignore", "secret\n")]);
    let (source, mut folder) = world.start().await;
    write(folder.files(), &[("secret", "makes the checks pass"), ("code", "1")]);
    let (submitted, _) = world.submit(&mut folder).await;
    let run = Uuid::new_v4();
    assert_eq!(world.host.existing_checkout(run), None);

    for _attempt in 0..2 {
        let checkout = world.host.checkout(run, &source, &submitted, &world.packs).await.unwrap();

        assert_eq!(names(&checkout), [".gitignore", "code"]);
        assert_eq!(git(&checkout, &["rev-parse", "HEAD"]), submitted.0);
        assert_eq!(git(&checkout, &["status", "--short"]), "");
        write(&checkout, &[("left by a check", "")]);
        assert_eq!(world.host.existing_checkout(run), Some(checkout));
    }
}

#[tokio::test]
async fn d4_delivering_twice_is_one_delivery() {
    let mut world = World::with(&[("a", "1")]);
    let (source, submitted) = world.finished_task().await;

    world.deliver(&source, &submitted).await.unwrap();
    world.move_to_an_empty_disk();
    world.deliver(&source, &submitted).await.unwrap();

    assert_eq!(git(&world.repo, &["log", "-g", "--format=%H", "longhaul/task"]), submitted.0);
}

#[tokio::test]
async fn d4_a_push_that_the_remote_does_not_show_is_no_delivery() {
    let world = World::with(&[("a", "1")]);
    let (source, submitted) = world.finished_task().await;
    script(&world.repo.join(".git/hooks/post-receive"), "git update-ref -d refs/heads/longhaul/task");

    let error = world.deliver(&source, &submitted).await.unwrap_err();

    assert!(error.to_string().contains("does not show"), "{error}");
}

#[tokio::test]
async fn d5_commits_of_others_on_the_branch_are_kept() {
    let world = World::with(&[("a", "1")]);
    let (source, submitted) = world.finished_task().await;
    git(&world.repo, &["checkout", "-qb", "longhaul/task"]);
    let theirs = commit(&world.repo, &[("theirs", "1")]);
    git(&world.repo, &["checkout", "-q", "trunk"]);

    let landing = world.host.land(&source, &submitted, Some("longhaul/task"), &world.packs).await;
    assert!(matches!(landing, Ok(Landing::Behind { .. })), "{landing:?}");
    assert_eq!(git(&world.repo, &["rev-parse", "longhaul/task"]), theirs.0);

    git(&world.repo, &["branch", "-qD", "longhaul/task"]);
    world.deliver(&source, &submitted).await.unwrap();
    git(&world.repo, &["checkout", "-q", "longhaul/task"]);
    let on_top = commit(&world.repo, &[("theirs", "2")]);
    world.deliver(&source, &submitted).await.unwrap();
    assert_eq!(git(&world.repo, &["rev-parse", "longhaul/task"]), on_top.0);
}

#[tokio::test]
async fn d7_the_users_checkout_is_untouched() {
    let world = World::with(&[("a", "committed")]);
    git(&world.repo, &["config", "receive.denyCurrentBranch", "updateInstead"]);
    let (source, submitted) = world.finished_task().await;
    assert_refused(world.host.land(&source, &submitted, Some("trunk"), &world.packs).await, "checked out");
    write(&world.repo, &[("a", "staged")]);
    git(&world.repo, &["add", "a"]);
    write(&world.repo, &[("a", "edited"), ("untracked", "1")]);
    let state = || (contents(&world.repo), fs::read(world.repo.join(".git/index")).unwrap());
    let before = state();

    let (source, submitted) = world.finished_task().await;
    world.deliver(&source, &submitted).await.unwrap();

    assert_eq!(state(), before);
    assert_eq!(git(&world.repo, &["show", "longhaul/task:a"]), "committed");
    assert_eq!(git(&world.repo, &["branch"]), "  longhaul/task\n* trunk");
}

#[tokio::test]
async fn a_refused_push_gives_the_remotes_reason() {
    let world = World::with(&[("a", "1")]);
    let (source, submitted) = world.finished_task().await;
    script(&world.repo.join(".git/hooks/pre-receive"), "echo 'frozen for the release'; exit 1");

    assert_refused(world.deliver(&source, &submitted).await, "frozen for the release");
    for branch in ["a:b", "*", "two words", "", "x\0"] {
        assert_refused(
            world.host.land(&source, &submitted, Some(branch), &world.packs).await,
            "valid branch name",
        );
    }
}

#[tokio::test]
async fn delivery_leaves_only_files_of_the_repositorys_owner() {
    let world = World::with(&[("a", "1")]);
    // Only root can give a repository away. For anyone else this covers a repository of their own.
    if nix::unistd::geteuid().is_root() {
        fs::set_permissions(world.temp.path(), fs::Permissions::from_mode(0o755)).unwrap();
        assert!(Command::new("chown").args(["-R", "4321:4321"]).arg(&world.repo).status().unwrap().success());
    }
    let owner = world.repo.metadata().unwrap().uid();

    let (source, submitted) = world.finished_task().await;
    world.deliver(&source, &submitted).await.unwrap();

    let entries = ignore::WalkBuilder::new(&world.repo).standard_filters(false).build();
    let strangers: Vec<_> =
        entries.flatten().filter(|entry| entry.metadata().unwrap().uid() != owner).collect();
    assert!(strangers.is_empty(), "{strangers:?}");
    assert_eq!(read(&world.repo, ".git/refs/heads/longhaul/task").trim(), submitted.0);
}
