//! What a conflict leaves in the files, and when it counts as resolved.

use super::*;

#[tokio::test]
async fn d5_every_kind_of_conflict_is_listed_and_marked() {
    let files =
        [("we-delete", "0\n"), ("they-delete", "0\n"), ("binary", "\0base"), ("moved", "far\naway\n")];
    let mut world = World::with(&files);
    let mut task = world.task().await;
    let ours = task.folder.files().to_owned();
    for (dir, deleted, side) in [(&ours, "we-delete", "ours"), (&world.repo, "they-delete", "theirs")] {
        write(dir, &[("we-delete", side), ("they-delete", side), ("added", &format!("{side}\n"))]);
        write(dir, &[("binary", &format!("\0{side}"))]);
        fs::remove_file(dir.join(deleted)).unwrap();
        fs::rename(dir.join("moved"), dir.join(format!("moved-{side}"))).unwrap();
        symlink(side, dir.join("link")).unwrap();
    }
    world.edit(&mut task, &[("shape", "file\n")]).await;
    let theirs = commit(&world.repo, &[("shape/inner", "folder\n")]);

    let conflicts = world.merge(&mut task, &theirs, Incoming::Dependency).await.conflicts;

    world.move_task(&mut task).await;
    let marked = |ours, theirs| format!("<<<<<<< this-task\n{ours}=======\n{theirs}>>>>>>> task 7: b\n");
    let expected = [
        ("added", marked("ours\n", "theirs\n")),
        ("binary", "\0ours".to_owned()),
        ("binary~other-work", "\0theirs".to_owned()),
        ("moved-ours", marked("far\naway\n", "")),
        ("moved-theirs", marked("", "far\naway\n")),
        ("shape/inner", "folder\n".to_owned()),
        ("shape~this-task", marked("file\n", "")),
        ("they-delete", marked("ours\n", "")),
        ("we-delete", marked("", "theirs\n")),
    ];
    for (name, content) in expected {
        assert_eq!(read(task.folder.files(), name), content, "{name}");
    }
    assert_eq!(task.folder.files().join("link~other-work").read_link().unwrap(), Path::new("theirs"));
    let mut all = names(task.folder.files());
    all.retain(|name| name != "shape/inner");
    assert_eq!(conflicts, all);
    let unresolved = task.folder.unresolved(&conflicts).await.unwrap();
    all.retain(|name| !["binary", "binary~other-work", "link", "link~other-work"].contains(&name.as_str()));
    assert_eq!(unresolved, all);

    unresolved.iter().for_each(|name| fs::remove_file(task.folder.files().join(name)).unwrap());
    world.edit(&mut task, &[("added", "both\n")]).await;
    assert_eq!(task.folder.unresolved(&conflicts).await, Ok(vec![]));
}

#[tokio::test]
async fn markers_that_are_a_files_proper_content_do_not_count() {
    let manual = |title| format!("{title}\n\n<<<<<<< HEAD\n=======\n>>>>>>> topic\n");
    let world = World::with(&[("manual", &manual("Merging"))]);
    let mut task = world.task().await;
    world.edit(&mut task, &[("manual", &manual("Ours"))]).await;
    let theirs = commit(&world.repo, &[("manual", &manual("Theirs"))]);
    let conflicts = world.merge(&mut task, &theirs, Incoming::Dependency).await.conflicts;

    for (title, left) in [("Both\n>>>>>>> task 7: b", &["manual"][..]), ("Both", &[])] {
        world.edit(&mut task, &[("manual", &manual(title))]).await;
        assert_eq!(task.folder.unresolved(&conflicts).await.unwrap(), left);
    }
}

#[tokio::test]
async fn two_tasks_that_resolved_a_conflict_differently_conflict_again() {
    let world = World::with(&[("binary", "\0base")]);
    let one = world.finish(world.task().await, &[("binary", "\0one")]).await;
    let two = world.finish(world.task().await, &[("binary", "\0two")]).await;
    let mut tasks = [world.task().await, world.task().await];
    for (task, choice) in tasks.iter_mut().zip(["\0one", "\0two"]) {
        world.merge(task, &one, Incoming::Dependency).await;
        for name in world.merge(task, &two, Incoming::Dependency).await.conflicts {
            fs::remove_file(task.folder.files().join(name)).unwrap();
        }
        world.edit(task, &[("binary", choice)]).await;
    }
    let [mut ours, theirs] = tasks;
    let theirs = world.finish(theirs, &[]).await;

    let merged = world.merge(&mut ours, &theirs, Incoming::Dependency).await;

    assert_eq!(merged.conflicts, ["binary", "binary~conflict", "binary~other-work"]);
}

#[tokio::test]
async fn no_merge_driver_or_hook_of_the_agents_runs() {
    let world = World::with(&[("a", "0\n"), ("b", "0\n")]);
    let mut task = world.task().await;
    let files = task.folder.files().to_owned();
    let hook = files.join(".git/hooks/post-index-change");
    git(&files, &["config", "merge.mine.driver", &format!("'{}'", hook.display())]);
    let tripped = world.tripwire(&hook);
    let rules = "a merge=mine\nb merge=union\n";
    world.edit(&mut task, &[(".gitattributes", rules), ("a", "ours\n"), ("b", "ours\n")]).await;
    let theirs = commit(&world.repo, &[("a", "theirs\n"), ("b", "theirs\n")]);

    assert_eq!(world.merge(&mut task, &theirs, Incoming::Dependency).await.conflicts, ["a", "b"]);
    assert!(!tripped.exists());
}
