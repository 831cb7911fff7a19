//! Handing a folder from one holder to the next, after a release, a crash or a freeze.

use super::*;

#[tokio::test]
async fn a_crash_resets_the_files_and_keeps_build_output() {
    let world = World::with(&[(".gitignore", "target\n"), ("a", "1"), ("b", "1"), ("dir/c", "1")]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    assert!(folder.needs_setup());
    folder.setup_done().await.unwrap();
    write(&files, &[("a", "2"), ("target/out", "built")]);
    let head = world.snapshot(&mut folder).await;
    let recorded = contents(&files);

    write(&files, &[("unrecorded", "1")]);
    folder.snapshot(Changed::Anything).await.unwrap();
    write(
        &files,
        &[("a", "3"), (".gitignore", "junk\n"), ("junk", ""), ("x/.gitignore", "y\n"), ("x/y", "")],
    );
    fs::remove_file(files.join("b")).unwrap();
    fs::remove_dir_all(files.join("dir")).unwrap();
    let outside = world.temp.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, files.join("dir")).unwrap();
    git(&files, &["init", "-q", "nested"]);
    write(&files, &[(".git/index.lock", "")]);
    write(
        &claim::folders(&files.with_file_name("git")).unwrap()[0],
        &[("index.lock", ""), ("index", "torn")],
    );
    drop(folder);

    let mut folder = world.restore(&source, &head).await;
    assert_eq!((folder.files(), contents(&files), folder.needs_setup()), (&*files, recorded, false));
    assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None);
    assert!(names(&outside).is_empty() && !files.join("nested").exists());
    git(&files, &["add", "a"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_released_folder_opens_without_git_but_only_at_its_head() {
    let world = World::with(&[("a", "1")]);
    let (source, mut folder) = world.start().await;
    write(folder.files(), &[("a", "2")]);
    let head = world.snapshot(&mut folder).await;
    folder.release().await.unwrap();
    let environment = Environment::new([("PATH".into(), world.temp.path().into())]);
    let without_git = Workspaces { environment, ..world.host.clone() };
    let open = || without_git.open(world.id, &source, &head, &world.packs, Open::Restore(&Admission::Reset));

    open().await.unwrap().release().await.unwrap();
    let mut folder = world.restore(&source, &head).await;
    assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None);
    folder.release().await.unwrap();
    assert_eq!(read(world.restore(&source, &source.base).await.files(), "a"), "1");

    assert!(open().await.is_err(), "the last holder did not release it");
}

#[tokio::test]
async fn a_frozen_holder_cannot_spoil_its_successor() {
    let world = World::with(&[("a", "1")]);
    let (source, mut frozen) = world.start().await;
    frozen.setup_done().await.unwrap();

    let mut successor = world.restore(&source, &source.base).await;
    write(frozen.files(), &[("a", "stale")]);
    frozen.snapshot(Changed::Anything).await.unwrap();

    assert_eq!(successor.snapshot(Changed::Anything).await.unwrap(), None);
    assert!(successor.needs_setup());
    assert_eq!(world.host.folders_of(world.id), [successor.files(), frozen.files()]);
    let files = successor.files().to_owned();
    drop((frozen, successor));
    world.restore(&source, &source.base).await;
    assert_eq!(world.host.folders_of(world.id), [files]);
}

#[tokio::test]
async fn reattaching_takes_the_files_as_they_are_even_from_a_frozen_holder() {
    let world = World::with(&[("a", "1")]);
    let (source, frozen) = world.start().await;
    let files = frozen.files().to_owned();
    write(&files, &[("by-command", "1")]);
    let reattach =
        |files| world.host.open(world.id, &source, &source.base, &world.packs, Open::Reattach(files));

    let mut successor = reattach(files.clone()).await.unwrap();
    frozen.release().await.unwrap();
    world.host.remove(world.id).await.unwrap();
    world.packs.keep(successor.snapshot(Changed::Paths(Vec::new())).await.unwrap().unwrap());

    assert_eq!(paths(&world.submit(&mut successor).await.1), ["by-command"]);
    drop(successor);
    assert_eq!(names(world.restore(&source, &source.base).await.files()), ["a"]);
    assert!(reattach(world.repo.clone()).await.is_err());
}

#[tokio::test]
async fn removal_skips_a_folder_in_use_and_copes_with_read_only_ones() {
    let world = World::with(&[("a", "1")]);
    let (source, folder) = world.start().await;
    let run = Uuid::new_v4();
    let checkout = world.host.checkout(run, &source, &source.base, &world.packs).await.unwrap();
    for top in [folder.files(), &checkout] {
        write(top, &[("cache/module/file", "1")]);
        for (name, mode) in [("cache/module", 0o000), ("cache", 0o500), ("", 0o500)] {
            fs::set_permissions(top.join(name), fs::Permissions::from_mode(mode)).unwrap();
        }
    }
    let abandoned = Uuid::new_v7(uuid::Timestamp::from_unix(uuid::NoContext, 1_000_000, 0)).to_string();
    write(&world.host.scratch().join(&abandoned), &[("half", "built")]);

    world.host.remove(world.id).await.unwrap();
    assert_eq!(world.host.list().await.unwrap(), (vec![world.id], vec![run]));
    drop(folder);
    world.host.remove(world.id).await.unwrap();
    world.host.remove_checkout(run).await.unwrap();

    assert_eq!(world.host.list().await.unwrap(), (vec![], vec![]));
    assert_eq!(world.host.existing_checkout(run), None);
    assert!(!world.host.scratch().join(abandoned).exists());
}

#[tokio::test]
async fn a_deleted_store_is_filled_again() {
    let world = World::with(&[("a", "1")]);
    let (source, mut folder) = world.start().await;
    write(folder.files(), &[("b", "1")]);
    let head = world.snapshot(&mut folder).await;
    folder.release().await.unwrap();

    fs::remove_dir_all(world.host.root.join("stores")).unwrap();

    assert_eq!(paths(&world.submit(&mut world.restore(&source, &head).await).await.1), ["b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whole_task_can_run_on_a_spawned_worker() {
    let world = World::with(&[("a", "1")]);
    let worker = tokio::spawn(async move {
        let (source, submitted) = world.finished_task().await;
        world.checkout(&source, &submitted).await;
        world.deliver(&source, &submitted).await.unwrap();
        let folder = world.restore(&source, &source.base).await;
        folder.setup_done().await.unwrap();
        folder.release().await.unwrap();
        world.host.remove(world.id).await.unwrap();
        (world.host.list().await.unwrap().0, git(&world.repo, &["show", "longhaul/task:work.txt"]))
    });

    assert_eq!(worker.await.unwrap(), (vec![], "done".to_owned()));
}
