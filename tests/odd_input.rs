//! One task on the most awkward repository and texts that a user might bring.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

#[tokio::test]
async fn odd_names_files_and_texts_reach_the_branch_unchanged_and_nothing_in_them_runs() {
    const NEW: &str = "-ré sumé/\"新\" $(touch ran).txt";
    let world = World::scripted(vec![
        write(NEW, "new\n"),
        shell(r"printf '\0\1\377' >> 'logo final.bin'; mv 'é  b.txt' 'é  c.txt'"),
        submit("--amend `touch ran` $(touch ran)\n\n# Not a comment"),
    ])
    .await;
    let repo = Repo::create(world.path("my répo (copy)"), &[("é  b.txt", "\u{feff}old\r\n")]);
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(20 << 20).collect();
    fs::write(repo.path.join("large.bin"), &large).unwrap();
    fs::write(repo.path.join("logo final.bin"), b"\x89PNG\0").unwrap();
    symlink("logo final.bin", repo.path.join("link")).unwrap();
    repo.commit(&[]);
    repo.git(&["branch", "--move", "développement"]);
    let Daemon { api, .. } = &world.daemon().await;
    let title = "--force ../..@{1}.lock $(touch ran); ~^:?*[\\ 請求";

    let checks =
        json!([{"name": "-x; touch ran", "run": "test -L link && test -f 'é  c.txt' && test ! -e ran"}]);
    let task = api
        .approve_and_finish(&api.file(json!({"goal": title, "repo": repo.json(), "checks": checks})).await)
        .await;

    let branch = text(&task["branch"]);
    assert_eq!(
        repo.git(&["diff", "--name-status", "--no-renames", "-z", "développement", branch])
            .replace('\0', "|"),
        format!("A|{NEW}|M|logo final.bin|D|é  b.txt|A|é  c.txt|")
    );
    assert_eq!(repo.delivered(&task, "é  c.txt"), "\u{feff}old\r\n");
    assert_eq!(repo.git(&["cat-file", "-s", &format!("{branch}:logo final.bin")]), "8\n");
    let message = repo.git(&["log", "-1", "--format=%B", branch]);
    assert!(
        message.starts_with(&format!("{title}\n\n--amend `touch ran` $(touch ran)\n\n# Not a comment\n")),
        "{message}"
    );
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert!(!world.path("ran").exists());
}
