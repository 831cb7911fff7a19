//! Dependencies and children, merged into a workspace.

use super::*;
use crate::workspace::Incoming::{Child, Dependency};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

#[tokio::test]
async fn a_dependency_joins_the_base_and_stays_out_of_the_diff() {
    let mut world = World::with(&[("a", LINES), ("old", "x"), (".gitignore", "cache\n")]);
    let (mut task, other) = (world.task().await, world.task().await);
    fs::remove_file(other.folder.files().join("old")).unwrap();
    let theirs = world.finish(other, &[("a", &LINES.replace('1', "one")), ("new", "y")]).await;
    world.edit(&mut task, &[("a", &LINES.replace('7', "seven")), ("cache", "kept")]).await;

    let merged = world.merge(&mut task, &theirs, Dependency).await;

    assert_eq!(
        (&merged.base, merged.files, merged.conflicts),
        (&theirs, strings(&["a", "new", "old"]), vec![])
    );
    assert_eq!(names(task.folder.files()), [".gitignore", "a", "cache", "new"]);
    assert_eq!(read(task.folder.files(), "a"), "one\n2\n3\n4\n5\n6\nseven\n");
    assert_eq!(git(task.folder.files(), &["diff", "HEAD", "--numstat"]), "1\t1\ta");
    assert_eq!(task.folder.merge(&theirs, Dependency, "again", &world.packs).await, Ok(None));

    fs::remove_file(task.folder.files().join("cache")).unwrap();
    world.packs.0.lock().remove(&theirs);
    world.move_task(&mut task).await;
    assert_eq!(git(task.folder.files(), &["status", "--short"]), " M a");
    let (submitted, diff) = world.submit(&mut task.folder).await;
    assert_eq!(paths(&diff), ["a"]);
    assert_eq!(parents(&world.checkout(&task.source, &submitted).await), [theirs]);
}

#[tokio::test]
async fn dependencies_that_conflict_are_all_parents_and_no_marker_is_in_the_history() {
    let mut world = World::with(&[("a", "0\n")]);
    let mut theirs = Vec::new();
    for files in [[("a", "1\n"), ("one", "1")], [("a", "2\n"), ("two", "2")], [("b", "3\n"), ("three", "3")]]
    {
        theirs.push(world.finish(world.task().await, &files).await);
    }
    let mut task = world.task().await;
    let mut conflicts = Vec::new();
    for commit in &theirs {
        conflicts.extend(world.merge(&mut task, commit, Dependency).await.conflicts);
    }
    world.move_task(&mut task).await;
    assert_eq!(read(task.folder.files(), "a"), "<<<<<<< this-task\n1\n=======\n2\n>>>>>>> task 7: b\n");
    assert_eq!(task.folder.unresolved(&conflicts).await.unwrap(), ["a"]);

    world.edit(&mut task, &[("a", "1 and 2\n"), ("own", "x")]).await;
    assert_eq!(task.folder.unresolved(&conflicts).await, Ok(vec![]));
    let (submitted, diff) = world.submit(&mut task.folder).await;
    assert_eq!(paths(&diff), ["a", "own"]);
    world.move_to_an_empty_disk();
    let checkout = world.checkout(&task.source, &submitted).await;
    assert_eq!(parents(&checkout), theirs);
    assert_eq!(git(&checkout, &["rev-list", "--count", "HEAD"]), "5");

    // A commit that has all three replaces them as the base.
    assert_eq!(world.merge(&mut task, &submitted, Dependency).await.base, submitted);
}

#[tokio::test]
async fn a_family_merges_in_any_order_and_the_root_submits_one_commit() {
    let mut world = World::with(&[("a", LINES)]);
    for order in [[0, 1], [1, 0]] {
        let mut root = world.task().await;
        let base = root.source.base.clone();
        world.edit(&mut root, &[("root", "1\n")]).await;
        let mut first = world.child_of(&root).await;
        world.edit(&mut root, &[("root", "2\n")]).await;
        let mut second = world.child_of(&root).await;
        world.edit(&mut root, &[("root", "3\n")]).await;

        world.edit(&mut first, &[("a", &LINES.replace('1', "child"))]).await;
        world.move_to_an_empty_disk();
        let grandchild = world.child_of(&first).await;
        let grandchild = world.finish(grandchild, &[("a", &LINES.replace('1', "grandchild"))]).await;
        world.merge(&mut first, &grandchild, Child).await;
        let first = world.finish(first, &[]).await;
        world.merge(&mut second, &first, Dependency).await;
        world.move_task(&mut second).await;
        write(second.folder.files(), &[("a", &LINES.replace('1', "sibling"))]);
        let (second, diff) = world.submit(&mut second.folder).await;
        assert_eq!(paths(&diff), ["a"]);

        let children = [first, second];
        assert_eq!(world.merge(&mut root, &children[order[0]], Child).await.base, base);
        if order == [0, 1] {
            assert_eq!(world.merge(&mut root, &children[1], Child).await.conflicts, [""; 0]);
        }
        assert_eq!(root.folder.merge(&children[order[1]], Child, "", &world.packs).await, Ok(None));
        world.move_task(&mut root).await;
        let (submitted, diff) = world.submit(&mut root.folder).await;
        assert_eq!(paths(&diff), ["a", "root"]);
        let checkout = world.checkout(&root.source, &submitted).await;
        assert_eq!([read(&checkout, "a"), read(&checkout, "root")], [&LINES.replace('1', "sibling"), "3\n"]);
        assert_eq!(parents(&checkout), [base]);
    }
}

#[tokio::test]
async fn a_dependency_that_a_child_brought_in_still_joins_the_base() {
    let world = World::with(&[("a", "1")]);
    let mut root = world.task().await;
    let mut child = world.child_of(&root).await;
    let moved = commit(&world.repo, &[("theirs", "1")]);
    world.merge(&mut child, &moved, Dependency).await;
    let child = world.finish(child, &[("child", "1")]).await;
    world.merge(&mut root, &child, Child).await;

    let merged = world.merge(&mut root, &moved, Dependency).await;

    assert_eq!((merged.base, merged.files), (moved, vec![]));
    assert_eq!(paths(&world.submit(&mut root.folder).await.1), ["child"]);
}

#[tokio::test]
async fn tasks_with_no_repository_merge_from_the_empty_tree() {
    let mut world = World::without_commits();
    let mut theirs = Vec::new();
    for name in ["one", "two", "child"] {
        theirs.push(world.finish(world.task_on(Source::empty()).await, &[(name, name)]).await);
    }
    let mut task = world.task_on(Source::empty()).await;
    for (commit, kind) in theirs.iter().zip([Dependency, Dependency, Child]) {
        assert_eq!(world.merge(&mut task, commit, kind).await.conflicts, [""; 0]);
        world.move_task(&mut task).await;
    }

    let (submitted, diff) = world.submit(&mut task.folder).await;

    assert_eq!(paths(&diff), ["child"]);
    world.move_to_an_empty_disk();
    let checkout = world.checkout(&task.source, &submitted).await;
    assert_eq!(names(&checkout), ["child", "one", "two"]);
    assert_eq!(parents(&checkout), theirs[..2]);
}

#[tokio::test]
async fn line_ending_rules_cause_no_conflict_and_no_change() {
    let rules = "*.bat text eol=crlf\n*.ini text working-tree-encoding=UTF-16LE\n";
    let files = [(".gitattributes", rules), ("a.bat", LINES), ("same.bat", LINES), ("wide.ini", "w\0\n\0")];
    let mut world = World::with(&files);
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let mut root = world.task().await;
    // An editor that writes LF changes every line on disk.
    world.edit(&mut root, &[("a.bat", &LINES.replace('1', "root")), ("own.bat", "lf\n")]).await;
    let mut child = world.child_of(&root).await;
    assert_eq!(contents(child.folder.files()), contents(root.folder.files()));
    assert_eq!(git(child.folder.files(), &["status", "--short"]), "");
    write(child.folder.files(), &[("a.bat", &crlf(&LINES.replace('1', "root").replace('4', "child")))]);
    let (submitted, diff) = world.submit(&mut child.folder).await;
    assert_eq!((paths(&diff), diff.files[0].added), (vec!["a.bat"], Some(1)));
    assert_eq!(read(&world.checkout(&child.source, &submitted).await, "wide.ini"), "w\0\n\0");
    let moved = commit(&world.repo, &[("a.bat", &LINES.replace('7', "target"))]);

    for (theirs, kind) in [(&moved, Dependency), (&submitted, Child)] {
        let merged = world.merge(&mut root, theirs, kind).await;
        assert_eq!((merged.files, merged.conflicts), (strings(&["a.bat"]), vec![]));
    }

    world.move_task(&mut root).await;
    let all = "root\n2\n3\nchild\n5\n6\ntarget\n";
    assert_eq!(
        [read(root.folder.files(), "a.bat"), read(root.folder.files(), "own.bat")],
        [&crlf(all), "lf\n"]
    );
    let (submitted, diff) = world.submit(&mut root.folder).await;
    assert_eq!(paths(&diff), ["a.bat", "own.bat"]);
    assert_eq!(git(&world.checkout(&root.source, &submitted).await, &["show", "HEAD:a.bat"]), all.trim_end());
}

#[tokio::test]
async fn a_dependency_that_drops_rules_changes_no_line_ending_and_deletes_no_file() {
    let world =
        World::with(&[(".gitattributes", "*.bat eol=crlf\n"), (".gitignore", "out\n"), ("a.bat", LINES)]);
    let mut task = world.task().await;
    world.edit(&mut task, &[("own", "1"), ("out", "built")]).await;
    let moved = commit(&world.repo, &[(".gitattributes", ""), (".gitignore", "")]);

    world.merge(&mut task, &moved, Dependency).await;

    assert_eq!(read(task.folder.files(), "a.bat"), LINES);
    assert_eq!(paths(&world.submit(&mut task.folder).await.1), ["out", "own"]);
}

#[tokio::test]
async fn a_dependency_moves_a_submodule() {
    let world = World::with(&[("a", "1")]);
    let point_at = |digit: &str| {
        git(
            &world.repo,
            &["update-index", "--add", "--cacheinfo", &format!("160000,{},sub", digit.repeat(40))],
        );
        git(&world.repo, &["commit", "-qm", "Move"]);
        Commit(git(&world.repo, &["rev-parse", "HEAD"]))
    };
    point_at("1");
    let mut task = world.task().await;
    world.edit(&mut task, &[("own", "1"), ("sub/filled", "by the setup")]).await;

    assert_eq!(world.merge(&mut task, &point_at("2"), Dependency).await.files, ["sub"]);

    assert_eq!(names(task.folder.files()), ["a", "own", "sub/filled"]);
    assert_eq!(paths(&world.submit(&mut task.folder).await.1), ["own"]);
}

#[tokio::test]
async fn a_merge_that_was_never_recorded_is_undone() {
    let world = World::with(&[("a", "1")]);
    let (source, mut folder) = world.start().await;
    let moved = commit(&world.repo, &[("a", "2"), ("new", "1")]);
    folder.merge(&moved, Dependency, "trunk", &world.packs).await.unwrap().unwrap();
    drop(folder);

    let folder = world.restore(&source, &source.base).await;

    assert_eq!((names(folder.files()), read(folder.files(), "a")), (strings(&["a"]), "1".to_owned()));
    assert_eq!(git(folder.files(), &["rev-parse", "HEAD"]), source.base.0);
}
