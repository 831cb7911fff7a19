//! The repositories and bases that a task can start from.

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use super::*;

#[tokio::test]
async fn a_base_is_a_branch_a_tag_or_a_commit() {
    let world = World::without_commits();
    let first = commit(&world.repo, &[("a", "1")]);
    git(&world.repo, &["tag", "-a", "-m", "One", "v1"]);
    let second = commit(&world.repo, &[("a", "2")]);
    git(&world.repo, &["branch", "été/two"]);
    let third = commit(&world.repo, &[("a", "3")]);

    let bases = [
        (None, &third),
        (Some("trunk"), &third),
        (Some("été/two"), &second),
        (Some("v1"), &first),
        (Some(&first.0), &first),
        (Some(&second.0[..8]), &second),
    ];
    for (base, wanted) in bases {
        for host in [&world.host, &host(world.temp.path(), &[])] {
            assert_eq!(&host.resolve(world.url(), base).await.unwrap().base, wanted, "{base:?}");
        }
    }
    for base in ["main", "--all", "*", "trunk:x", "", "abcdef12", &"a".repeat(40)] {
        assert_refused(world.host.resolve(world.url(), Some(base)).await, "has no branch, tag or commit");
    }
}

#[tokio::test]
async fn a_detached_head_is_the_default_base() {
    let world = World::with(&[("a", "1")]);
    git(&world.repo, &["checkout", "-q", "--detach"]);
    let detached = commit(&world.repo, &[("a", "2")]);

    let (source, folder) = world.start().await;

    assert_eq!((source.base, read(folder.files(), "a")), (detached, "2".to_owned()));
}

#[tokio::test]
async fn a_head_without_commits_gives_way_to_the_only_branch() {
    let world = World::without_commits();
    let only = commit(&world.repo, &[("a", "1")]);
    git(&world.repo, &["symbolic-ref", "HEAD", "refs/heads/master"]);
    assert_eq!(world.host.resolve(world.url(), None).await.unwrap().base, only);

    git(&world.repo, &["branch", "other", "trunk"]);
    assert_refused(world.host.resolve(world.url(), None).await, "has no default branch");
}

#[tokio::test]
async fn a_repository_with_no_commits_gets_a_root_commit() {
    let mut world = World::without_commits();
    let (source, submitted) = world.finished_task().await;
    world.move_to_an_empty_disk();

    world.deliver(&source, &submitted).await.unwrap();

    assert_eq!(git(&world.repo, &["rev-list", "longhaul/task"]), submitted.0);
    assert_eq!(world.host.resolve(world.url(), None).await.unwrap().base, Source::empty().base);
}

#[tokio::test]
async fn a_workspace_without_a_repository_restores_on_any_host() {
    let mut world = World::without_commits();
    let source = world.host.resolve(None, None).await.unwrap();
    let mut folder = world.restore(&source, &source.base).await;
    assert_eq!(git(folder.files(), &["rev-parse", "HEAD"]), source.base.0);
    assert_eq!(world.submit(&mut folder).await.1, Diff::default());
    write(folder.files(), &[("notes", "kept")]);
    let head = world.snapshot(&mut folder).await;

    world.move_to_an_empty_disk();

    assert_eq!(names(world.restore(&source, &head).await.files()), ["notes"]);
}

#[tokio::test]
async fn a_shallow_clone_is_a_source_and_takes_delivery() {
    let mut world = World::with(&[("a", "1")]);
    commit(&world.repo, &[("a", "2")]);
    let origin = format!("file://{}", world.repo.display());
    git(world.temp.path(), &["clone", "-q", "--depth=1", &origin, "shallow"]);
    world.repo = world.temp.path().join("shallow");

    let (source, submitted) = world.finished_task().await;
    assert_eq!(git(&world.host.folders_of(world.id)[0], &["rev-list", "--count", "HEAD"]), "1");
    let newer = commit(&world.repo, &[("a", "3")]);
    assert_eq!(world.host.resolve(world.url(), None).await.unwrap().base, newer);
    world.move_to_an_empty_disk();
    world.deliver(&source, &submitted).await.unwrap();

    git(&world.checkout(&source, &submitted).await, &["fsck"]);
    assert_eq!(git(&world.repo, &["show", "longhaul/task:work.txt"]), "done");
}

#[tokio::test]
async fn links_large_binaries_odd_names_and_a_submodule_go_from_the_base_to_the_branch_unharmed() {
    let mut world = World::with(&[("un été/çà et là", "1"), ("- gone", "1")]);
    let library = world.temp.path().join("library");
    git(world.temp.path(), &["init", "-q", "library"]);
    let pinned = commit(&library, &[("inside", "1")]);
    let add =
        ["-c", "protocol.file.allow=always", "submodule", "add", "-q", library.to_str().unwrap(), "lib"];
    git(&world.repo, &add);
    // Larger than the file tools read, and of bytes that do not compress.
    let mut large = vec![0; 17 << 20];
    fastrand::Rng::with_seed(1).fill(&mut large[1..]);
    fs::write(world.repo.join("large image.bin"), &large).unwrap();
    for (link, target) in [("to a folder", "un été"), ("outside", "../library"), ("moved", "- gone")] {
        symlink(target, world.repo.join(link)).unwrap();
    }
    commit(&world.repo, &[]);

    let (source, mut folder) = world.start().await;
    let files = folder.files().to_owned();
    let mut expected = contents(&world.repo);
    expected.retain(|path, _| !path.starts_with("lib"));
    assert!(contents(&files) == expected);
    assert_eq!(git(&files, &["status", "--short"]), "");

    large.extend(b"\r\n");
    fs::write(files.join("large image.bin"), &large).unwrap();
    write(&files, &[("to a folder/çà et là", "2")]);
    for name in ["- gone", "moved"] {
        fs::remove_file(files.join(name)).unwrap();
    }
    symlink("large image.bin", files.join("moved")).unwrap();
    let (submitted, diff) = world.submit(&mut folder).await;
    world.move_to_an_empty_disk();
    world.deliver(&source, &submitted).await.unwrap();

    assert_eq!(paths(&diff), ["- gone", "large image.bin", "moved", "un été/çà et là"]);
    git(world.temp.path(), &["clone", "-q", "-b", "longhaul/task", world.url().unwrap(), "delivered"]);
    let delivered = world.temp.path().join("delivered");
    assert!(contents(&delivered) == contents(&files));
    assert_eq!(git(&delivered, &["rev-parse", "HEAD:lib"]), pinned.0);
}

#[tokio::test]
async fn a_linked_worktree_is_a_source_and_its_branch_is_left_alone() {
    let mut world = World::with(&[("a", "1")]);
    git(&world.repo, &["worktree", "add", "-q", "-b", "side", "../side"]);
    world.repo = world.temp.path().join("side");
    let tip = commit(&world.repo, &[("a", "2")]);

    let (source, submitted) = world.finished_task().await;
    world.deliver(&source, &submitted).await.unwrap();

    assert_eq!(git(&world.repo, &["rev-parse", "longhaul/task^"]), tip.0);
    assert_refused(world.land(&source, &submitted, None).await, "the branch side is checked out");
}

#[tokio::test]
async fn a_partial_clone_is_refused_with_advice_that_works() {
    let mut world = World::with(&[("a", "1")]);
    let tip = commit(&world.repo, &[("a", "2")]);
    git(&world.repo, &["config", "uploadpack.allowFilter", "true"]);
    let origin = format!("file://{}", world.repo.display());
    git(world.temp.path(), &["clone", "-q", "--filter=blob:none", &origin, "partial"]);
    world.repo = world.temp.path().join("partial");
    // Older versions of git would get the missing files from the origin.
    git(&world.repo, &["remote", "set-url", "origin", &format!("{origin}/gone")]);

    assert_refused(world.host.resolve(world.url(), None).await, "run `git fetch --refetch --no-filter`");

    git(&world.repo, &["remote", "set-url", "origin", &origin]);
    git(&world.repo, &["fetch", "-q", "--refetch", "--no-filter"]);
    assert_eq!(world.host.resolve(world.url(), None).await.unwrap().base, tip);
}

#[tokio::test]
async fn a_url_is_never_an_option_or_a_program() {
    let world = World::without_commits();
    let program = world.temp.path().join("program");
    let tripped = world.tripwire(&program);
    write(world.temp.path(), &[(".gitconfig", "[protocol]\nallow = always\n")]);
    let resolve = async |url: &str| world.host.resolve(Some(url), None).await;

    assert_refused(resolve(&format!("--upload-pack={}", program.display())).await, "neither a git url");
    assert_refused(resolve(&format!("ext::{}", program.display())).await, "not allowed");
    assert_refused(resolve("../relative").await, "neither a git url");
    assert_refused(resolve(&format!("{}/none", world.temp.path().display())).await, "git repository");
    assert!(!tripped.exists());
}

#[tokio::test]
async fn a_refusal_differs_from_an_outage_and_neither_shows_credentials() {
    let world = World::without_commits();
    for (status, refused) in [("401 Unauthorized", true), ("404 Not Found", true), ("503 Busy", false)] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ = client.read(&mut [0; 4096]);
                let headers =
                    "WWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0\r\nConnection: close";
                let _ = write!(client, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n");
            }
        });
        for credentials in ["", "s3cret@", "user:s3cret@"] {
            let url = format!("http://{credentials}{address}/repo.git");
            write(
                world.temp.path(),
                &[(".gitconfig", &format!("[url \"{url}\"]\ninsteadOf = alias:repo\n"))],
            );
            for named in [url.as_str(), "alias:repo"] {
                let error = world.host.resolve(Some(named), None).await.unwrap_err();
                assert_eq!(matches!(error, WorkspaceError::Refused(_)), refused, "{error}");
                let said = error.to_string();
                assert!(said.contains(&format!("http://{address}")) && !said.contains("s3cret"), "{said}");
            }
        }
    }
}

#[tokio::test]
async fn the_users_settings_reach_the_remote_but_not_the_snapshots() {
    let mut world = World::with(&[("a", "1\n")]);
    let home = world.temp.path().to_owned();
    let tripped = world.tripwire(&home.join("hooks/pre-push"));
    let settings = format!(
        "[user]\nname = Test User\nemail = test@localhost\n[core]\nautocrlf = true\nhooksPath = {0}/hooks\n\
         [url \"{1}\"]\ninsteadOf = alias:repo\n",
        home.display(),
        world.repo.display(),
    );
    write(&home, &[(".gitconfig", &settings), (".config/git/ignore", "*.txt\n")]);
    let elsewhere = format!("{}/elsewhere", home.display());
    let redirections = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE"];
    world.host = host(&home, &redirections.map(|name| (name, &*elsewhere)));

    let source = world.host.resolve(Some("alias:repo"), None).await.unwrap();
    let mut folder = world.restore(&source, &source.base).await;
    write(folder.files(), &[("b.txt", "x\r\ny\r\n")]);
    world.deliver(&source, &world.submit(&mut folder).await.0).await.unwrap();

    assert_eq!(read(folder.files(), "a"), "1\n");
    assert_eq!(git(&world.repo, &["show", "longhaul/task:b.txt"]), "x\r\ny");
    assert_eq!(
        git(&world.repo, &["log", "-1", "--format=%an %ae", "longhaul/task"]),
        "Test User test@localhost"
    );
    assert!(!tripped.exists() && !Path::new(&elsewhere).exists());
}

#[tokio::test]
async fn many_tasks_open_one_url_at_once() {
    let world = World::with(&[("a", "1")]);
    let task = async |number: usize| {
        let source = world.host.resolve(world.url(), None).await.unwrap();
        let open = world.host.open(
            WorkspaceId::generate(),
            &source,
            &source.base,
            &world.packs,
            Open::Restore(&Admission::Reset),
        );
        let mut folder = open.await.unwrap();
        write(folder.files(), &[(&format!("task-{number}"), "same")]);
        assert_eq!(paths(&world.submit(&mut folder).await.1), [format!("task-{number}")]);
    };

    futures::future::join_all((0..8).map(task)).await;

    assert_eq!(world.host.list().await.unwrap().0.len(), 8);
}
