//! File operations on a workspace that a command may have filled with anything.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::sandbox::{fixture::*, *};

fn refusal<T: std::fmt::Debug>(result: Result<T, SandboxError>) -> String {
    match result {
        Err(SandboxError::Invalid(why)) => why,
        other => panic!("not refused: {other:?}"),
    }
}

fn below(path: &str) -> Selection {
    Selection { path: path.to_owned(), ..Selection::default() }
}

fn search(regex: &str, path: &str) -> Search {
    Search { within: below(path), regex: regex.to_owned(), ignore_case: false }
}

#[tokio::test]
async fn t5_no_path_leads_out_of_the_workspace() {
    for fixture in Fixture::of_every_kind() {
        let (sandbox, secret) = (fixture.sandbox(), fixture.file("../secret"));
        fs::write(&secret, "hush").unwrap();
        fixture.put("sub/file", "");
        for (link, target) in [("up", "..".into()), ("link", secret.clone()), ("dangling", "../new".into())] {
            symlink(target, fixture.file(link)).unwrap();
        }
        let absolute = secret.canonicalize().unwrap().display().to_string();
        for path in [
            "../secret",
            "sub/../../secret",
            "/workspace/../secret",
            "up/secret",
            "up/a/b",
            "link",
            "dangling",
            &absolute,
        ] {
            let refusals = [
                refusal(sandbox.read(path).await),
                refusal(sandbox.write(path, b"changed".into()).await),
                refusal(sandbox.list(below(path), 10).await),
                refusal(sandbox.search(search("hush", path), 10).await),
            ];
            assert!(refusals.iter().all(|why| why.ends_with("leads outside the workspace")), "{refusals:?}");
        }
        assert_eq!(
            sandbox.list(below(""), 10).await.unwrap().items,
            ["dangling", "link", "sub/", "sub/file", "up"]
        );
        assert_eq!(sandbox.search(search("hush", ""), 10).await.unwrap().items, []);
        assert_eq!(fs::read_to_string(secret).unwrap(), "hush");
        assert_eq!(fs::read_dir(fixture.file("..")).unwrap().count(), 2);
    }
}

#[tokio::test]
async fn a_write_makes_folders_and_keeps_modes_and_inner_symlinks() {
    let fixture = Fixture::new(SandboxKind::Local);
    let (sandbox, file) = (fixture.sandbox(), fixture.file("a/b/run.sh"));
    sandbox.write("/workspace/a/b/run.sh", b"old".into()).await.unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
    symlink("a/b/run.sh", fixture.file("link")).unwrap();
    sandbox.write("link", b"new".into()).await.unwrap();
    assert_eq!(sandbox.read(file.to_str().unwrap()).await.unwrap(), b"new");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(
        sandbox.list(below("/workspace"), 10).await.unwrap().items,
        ["a/", "a/b/", "a/b/run.sh", "link"]
    );
    for path in ["a", "", "link/below", "new/", "nul\0"] {
        refusal(sandbox.write(path, Vec::new()).await);
    }
}

#[tokio::test]
async fn fifos_and_huge_files_neither_hang_nor_fill_the_daemon() {
    let fixture = Fixture::usual();
    fixture.run("mkfifo pipe .gitignore; truncate -s 100G huge; ln -s loop loop; echo needle > plain").await;
    let sandbox = fixture.sandbox();
    assert_eq!(refusal(sandbox.read("pipe").await), "cannot read pipe: it is not a regular file");
    assert_eq!(
        refusal(sandbox.write("pipe", Vec::new()).await),
        "cannot write pipe: it is not a regular file"
    );
    assert!(refusal(sandbox.read("huge").await).contains("over the limit"));
    refusal(sandbox.read("loop").await);
    let items = vec![MatchingLine { path: "plain".into(), number: 1, text: "needle".into() }];
    assert_eq!(
        sandbox.search(search("needle", ""), 10).await.unwrap(),
        Found { items, truncated: false, skipped: 1 }
    );
}

#[tokio::test]
async fn a_listing_follows_ignore_files_and_keeps_the_shallowest() {
    let fixture = Fixture::new(SandboxKind::Local);
    fixture.put(".gitignore", "*.log\n/target/\n");
    fixture.put("src/.gitignore", "!keep.log\n/made.rs\n");
    for path in
        [".git/HEAD", "target/out", "src/keep.log", "src/drop.log", "src/made.rs", "src/in/made.rs", "z.rs"]
    {
        fixture.put(path, "");
    }
    let list = async |selection, limit| fixture.sandbox().list(selection, limit).await.unwrap();
    let matching = |glob: &str| Selection { glob: Some(glob.into()), ..below(".") };
    assert_eq!(
        list(below("src"), 9).await.items,
        ["src/.gitignore", "src/in/", "src/in/made.rs", "src/keep.log"]
    );
    assert_eq!(list(below("target"), 9).await.items, ["target/out"]);
    assert_eq!(list(matching("*.rs"), 9).await.items, ["src/in/made.rs", "z.rs"]);
    assert_eq!(list(matching("src/*.{rs,log}"), 9).await.items, ["src/keep.log"]);
    let items = [".gitignore", "src/", "z.rs"].map(String::from).to_vec();
    let top = Found { items, truncated: false, skipped: 0 };
    assert_eq!(list(Selection { depth: Some(1), ..below("") }, 3).await, top);
    assert_eq!(list(below(""), 3).await, Found { truncated: true, ..top });
}
