//! What snapshots and submissions hold.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::*;

#[tokio::test]
async fn an_empty_disk_gets_back_the_exact_bytes_modes_and_links() {
    let mut world = World::with(&[("gone", "1"), ("to-folder", "2"), ("to-file/a", "3"), ("to-link/a", "4")]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None);

    write(&files, &[(".gitattributes", "* text=auto ident\n"), ("crlf", "\u{feff}a\r\n$Id: x $\n")]);
    write(
        &files,
        &[("un été/çà et là", "é"), ("-rf", ""), (":(glob)*", "x"), (":!a", "y"), ("two\nlines", "z")],
    );
    fs::write(files.join(OsStr::from_bytes(b"latin-\xe9")), [0, 159, 255, 13, 10]).unwrap();
    script(&files.join("run"), "true");
    symlink("/nowhere/at/all", files.join("dangling")).unwrap();
    world.snapshot(&mut folder).await;
    for name in ["gone", "to-folder"] {
        fs::remove_file(files.join(name)).unwrap();
    }
    for name in ["to-file", "to-link"] {
        fs::remove_dir_all(files.join(name)).unwrap();
    }
    write(&files, &[("to-folder/a", "5"), ("to-file", "6"), ("real/a", "7")]);
    symlink("real", files.join("to-link")).unwrap();
    let head = world.snapshot(&mut folder).await;
    world.move_to_an_empty_disk();

    let mut restored = world.restore(&source, &head).await;
    assert_eq!(contents(restored.files()), contents(&files));
    assert_eq!(restored.snapshot(Changed::Anything).await.unwrap(), None);
}

#[tokio::test]
async fn files_that_a_command_has_shut_to_their_owner_are_recorded_all_the_same() {
    const NAME: &str = "files_that_a_command_has_shut";
    if nix::unistd::geteuid().is_root() && std::env::var_os(NAME).is_none() {
        // Without these capabilities, modes bind root as they bind any owner.
        let mut bound = Command::new("setpriv");
        bound.args(["--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]);
        let ended = bound.arg(std::env::current_exe().unwrap()).arg(NAME).env(NAME, "").output().unwrap();
        return assert!(String::from_utf8_lossy(&ended.stdout).contains("ok. 1 passed"), "{ended:?}");
    }
    let mut world = World::with(&[("old/a", "1")]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();

    for (file, shut) in [("new", "new"), ("old/a", "old"), ("deep/er/b", "deep/er")] {
        write(&files, &[(file, "2")]);
        fs::set_permissions(files.join(shut), fs::Permissions::from_mode(0o0)).unwrap();
        assert!(fs::read(files.join(file)).is_err());
        world.snapshot(&mut folder).await;
    }

    world.move_to_an_empty_disk();
    let restored = world.restore(&source, folder.head()).await;
    assert_eq!(["new", "old/a", "deep/er/b"].map(|file| read(restored.files(), file)), ["2"; 3]);
}

#[tokio::test]
async fn a_hint_gives_the_same_result_as_a_scan() {
    let world = World::with(&[(".gitignore", "*.log\n"), ("kept.log", "1"), ("real/a", "1"), ("b", "1")]);
    let (_, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    symlink("real", files.join("linked")).unwrap();
    symlink("real/a", files.join("alias")).unwrap();
    fs::hard_link(files.join("b"), files.join("twin")).unwrap();
    write(&files, &[("hidden.log", "1")]);
    world.snapshot(&mut folder).await;

    let steps = [
        ("new/deep/file", true),
        ("./real/a", true),
        ("linked/a", true),
        ("alias", true),
        ("real/../b", true),
        ("twin", true),
        ("kept.log", true),
        ("other.log", false),
        (".git/note", false),
        (":(top)b", true),
        (".gitignore", true),
    ];
    for (step, (path, recorded)) in steps.into_iter().enumerate() {
        write(&files, &[(path, &format!("step {step}"))]);
        let pack = folder.snapshot(Changed::Paths(vec![path.to_owned()])).await.unwrap();
        assert_eq!(pack.is_some(), recorded, "{path}");
        assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None, "{path}");
    }
}

#[tokio::test]
async fn the_ignore_rules_of_the_moment_decide_except_for_files_of_the_base() {
    let world = World::with(&[(".gitignore", "dist\n"), ("dist/app.js", "built")]);
    let (_, mut folder) = world.start().await;
    write(folder.files(), &[("node_modules/x/index.js", "x")]);
    fs::remove_dir_all(folder.files().join("dist")).unwrap();
    world.snapshot(&mut folder).await;

    write(
        folder.files(),
        &[(".gitignore", "dist\nnode_modules\n"), ("dist/app.js", "built"), ("dist/map", "")],
    );

    assert_eq!(paths(&world.submit(&mut folder).await.1), [".gitignore"]);
}

#[tokio::test]
async fn eol_rules_apply_as_in_a_clone_and_untouched_files_stay_unchanged() {
    let mut world = World::with(&[("mixed.bat", "a\r\nb\n"), ("old.txt", "a\r\n"), ("edited.txt", "a\r\n")]);
    let rules = "* text=auto\n*.bat text eol=crlf\n";
    write(&world.repo, &[(".gitattributes", rules), ("run.bat", "a\n"), ("edited.bat", "a\n")]);
    git(&world.repo, &["add", ".gitattributes", "run.bat", "edited.bat"]);
    git(&world.repo, &["commit", "-qm", "Rules"]);
    let (source, mut folder) = world.start().await;
    assert_eq!(read(folder.files(), "run.bat"), "a\r\n");
    assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None);

    write(
        folder.files(),
        &[("edited.bat", "a\r\nb\r\n"), ("edited.txt", "a\r\nb\r\n"), ("new.txt", "c\r\n")],
    );
    let head = world.snapshot(&mut folder).await;
    world.move_to_an_empty_disk();
    let mut restored = world.restore(&source, &head).await;
    assert_eq!(contents(restored.files()), contents(folder.files()));
    let (submitted, diff) = world.submit(&mut restored).await;

    let counts: Vec<_> = diff.files.iter().map(|file| (&*file.path, file.added, file.removed)).collect();
    assert_eq!(counts, ["edited.bat", "edited.txt", "new.txt"].map(|path| (path, Some(1), Some(0))));
    world.move_to_an_empty_disk();
    let checkout = world.checkout(&source, &submitted).await;
    assert_eq!([read(&checkout, "edited.bat"), read(&checkout, "new.txt")], ["a\r\nb\r\n", "c\n"]);
}

#[tokio::test]
async fn a_nested_repository_is_ordinary_files() {
    let world = World::with(&[("was-a-file", "1")]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    fs::remove_file(files.join("was-a-file")).unwrap();
    for name in ["new", "new/inner", "was-a-file", "bare-of-files"] {
        git(&files, &["init", "-q", name]);
    }
    commit(&files.join("was-a-file"), &[("a", "1")]);
    write(&files, &[("new/.gitignore", "target\n"), ("new/target/x", ""), ("new/inner/b", "2")]);

    let (submitted, _) = world.submit(&mut folder).await;

    assert_eq!(
        names(&world.checkout(&source, &submitted).await),
        ["new/.gitignore", "new/inner/b", "was-a-file/a"]
    );
    assert_eq!(folder.snapshot(Changed::Anything).await.unwrap(), None);
}

#[tokio::test]
async fn submodule_entries_of_the_base_are_preserved() {
    let world = World::with(&[("a", "1")]);
    for name in ["used", "removed", "broken"] {
        git(
            &world.repo,
            &["update-index", "--add", "--cacheinfo", &format!("160000,{},{name}", "1".repeat(40))],
        );
    }
    git(&world.repo, &["commit", "-qm", "Submodules"]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    git(&files, &["init", "-q", "used"]);
    commit(&files.join("used"), &[("inside", "1")]);
    git(&files, &["init", "-q", "broken"]);
    write(&files, &[("broken/.git/config", "[[[")]);
    fs::remove_dir(files.join("removed")).unwrap();
    assert_eq!(folder.snapshot(Changed::Paths(vec!["used/inside".to_owned()])).await.unwrap(), None);
    write(&files, &[("a", "2")]);
    let head = world.snapshot(&mut folder).await;
    drop(folder);

    let mut folder = world.restore(&source, &head).await;

    assert_eq!(read(folder.files(), "used/inside"), "1");
    assert_eq!(paths(&world.submit(&mut folder).await.1), ["a"]);
}

#[tokio::test]
async fn t9_nothing_that_the_agent_configures_is_run() {
    let world = World::with(&[("a", "1")]);
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    let program = world.temp.path().join("program");
    let tripped = world.tripwire(&program);
    git(&files, &["init", "-q", "sub"]);
    commit(&files.join("sub"), &[("b", "1")]);
    for repo in [files.clone(), files.join("sub")] {
        for hook in ["pre-commit", "post-checkout", "post-index-change", "reference-transaction", "pre-push"]
        {
            world.tripwire(&repo.join(".git/hooks").join(hook));
        }
        for key in ["core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external"]
        {
            git(&repo, &["config", key, program.to_str().unwrap()]);
        }
        write(&repo, &[(".gitattributes", "* filter=x diff=x text\n"), ("b", "2")]);
    }

    let head = world.snapshot(&mut folder).await;
    drop(folder);
    let (submitted, _) = world.submit(&mut world.restore(&source, &head).await).await;
    world.checkout(&source, &submitted).await;
    world.deliver(&source, &submitted).await.unwrap();

    assert!(!tripped.exists());
    git(&files, &["status"]);
    assert!(tripped.exists(), "the agent's own git does run it");
}

#[tokio::test]
async fn the_agents_repository_is_its_own_and_disposable() {
    let world = World::with(&[("a", "1")]);
    commit(&world.repo, &[("a", "2")]);
    world.finished_task().await;
    world.host.remove(world.id).await.unwrap();
    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    assert_eq!(git(&files, &["rev-list", "HEAD"]), git(&world.repo, &["rev-list", "HEAD"]));
    assert_eq!(git(&files, &["config", "--local", "user.name"]), "longhaul");
    for empty in [&["status", "--short"][..], &["remote"], &["fsck", "--unreachable"]] {
        assert_eq!(git(&files, empty), "");
    }

    commit(&files, &[("b", "1")]);
    write(&files, &[(".git/info/exclude", "c\n"), ("c", "1")]);
    world.snapshot(&mut folder).await;
    fs::remove_dir_all(files.join(".git")).unwrap();
    symlink(world.repo.join(".git"), files.join(".git")).unwrap();
    assert_eq!(paths(&world.submit(&mut folder).await.1), ["b", "c"]);
    let head = folder.head().clone();
    folder.release().await.unwrap();

    assert_eq!(git(world.restore(&source, &head).await.files(), &["status", "--short"]), "?? b\n?? c");
    assert!(!files.join(".git").is_symlink());
}

#[tokio::test]
async fn a_submission_is_one_commit_on_the_base_with_its_diff() {
    let world = World::with(&[("old name", "1\n2\n3\n"), ("edited", "1\n2\n")]);
    let (source, mut folder) = world.start().await;
    write(folder.files(), &[("scratch", "never delivered")]);
    world.snapshot(&mut folder).await;
    fs::remove_file(folder.files().join("scratch")).unwrap();
    fs::rename(folder.files().join("old name"), folder.files().join("renamé")).unwrap();
    write(
        folder.files(),
        &[(".gitattributes", "edited -diff\n"), ("binary", "\0\u{1}"), ("edited", "1\n3\n4\n")],
    );

    let (submitted, diff) = world.submit(&mut folder).await;

    let file = |path: &str, from: Option<&str>, lines: Option<(u64, u64)>| ChangedFile {
        path: path.to_owned(),
        renamed_from: from.map(str::to_owned),
        added: lines.map(|lines| lines.0),
        removed: lines.map(|lines| lines.1),
    };
    let wanted = [
        file(".gitattributes", None, Some((1, 0))),
        file("binary", None, None),
        file("edited", None, Some((2, 1))),
        file("renamé", Some("old name"), Some((0, 0))),
    ];
    assert_eq!((diff.files, diff.truncated), (wanted.to_vec(), false));
    assert!(String::from_utf8(diff.patch).unwrap().contains("-2\n+3\n+4\n"));
    assert_eq!(&world.packs.0.lock()[&submitted].parent, folder.head());
    let log = git(&world.checkout(&source, &submitted).await, &["log", "-1", "--format=%P %an <%ae> %s"]);
    assert_eq!(log, format!("{} longhaul <longhaul@localhost> --amend the thing", source.base));
}

#[tokio::test]
async fn a_huge_patch_is_cut_and_later_packs_hold_only_what_changed() {
    let world = World::with(&[]);
    let (_, mut folder) = world.start().await;
    let big: String = (0..1_100_000).map(|line| format!("{line:07}\n")).collect();
    write(folder.files(), &[("big", &big)]);
    world.snapshot(&mut folder).await;
    write(folder.files(), &[("big", &format!("{big}one more\n"))]);
    let edit = world.snapshot(&mut folder).await;

    let (submitted, diff) = world.submit(&mut folder).await;

    assert_eq!((diff.patch.len(), diff.truncated, diff.files[0].added), (8 << 20, true, Some(1_100_001)));
    for commit in [edit, submitted] {
        assert!(world.packs.0.lock()[&commit].bytes.len() < 2000);
    }
}

#[tokio::test]
async fn a_missing_snapshot_is_named() {
    let world = World::with(&[("a", "1")]);
    let (source, _) = world.start().await;
    let open = async |head: &str| {
        world
            .host
            .open(world.id, &source, &Commit(head.to_owned()), &world.packs, Open::Restore(&Admission::Reset))
            .await
            .map(drop)
    };

    assert_refused(open(&"1".repeat(40)).await, "1111 is in no snapshot");
    assert_refused(open("--help").await, "not the full name of a commit");
    let option = Commit("--help".to_owned());
    let bundle: &[u8] = b"# v2 git bundle\n\nPACK";
    let received = world.host.receive(world.url(), &source.base, &option, Some(bundle), &world.packs).await;
    assert_refused(received, "not the full name of a commit");
}
