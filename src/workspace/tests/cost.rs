//! The measurements in docs/workspaces.md.

use std::time::Instant;

use super::*;

async fn timed<T>(what: &str, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let result = work.await;
    println!("{what}: {:.1?}", started.elapsed());
    result
}

#[tokio::test]
#[ignore = "a measurement"]
async fn of_snapshots_among_20000_files() {
    let mut world = World::without_commits();
    let name = |file: usize| format!("d{}/e{}/f{file}.txt", file / 1000, file / 50 % 20);
    for file in 0..20_000 {
        write(&world.repo, &[(&name(file), &format!("line of file {file}\n").repeat(50))]);
    }
    git(&world.repo, &["config", "gc.auto", "0"]);
    commit(&world.repo, &[]);
    git(&world.repo, &["gc", "-q"]);
    let (source, mut folder) = timed("fetch and first open", world.start()).await;

    for (what, count, hinted) in [
        ("Paths, 1 file", 1, true),
        ("Anything, 0 files", 0, false),
        ("Anything, 1 file", 1, false),
        ("Anything, 100 files", 100, false),
    ] {
        let mut samples = Vec::new();
        for round in 0..31 {
            let edited: Vec<_> = (0..count).map(|file| name(file * 199 + round)).collect();
            for path in &edited {
                write(folder.files(), &[(path, &format!("{}{what}\n", read(folder.files(), path)))]);
            }
            let started = Instant::now();
            let pack = folder
                .snapshot(if hinted { Changed::Paths(edited) } else { Changed::Anything })
                .await
                .unwrap();
            samples.push((started.elapsed(), pack.as_ref().map_or(0, |pack| pack.bytes.len())));
            assert_eq!(pack.map(|pack| world.packs.keep(pack)).is_some(), count > 0);
        }
        samples.sort();
        println!(
            "{what}: median {:.1?}, slowest {:.1?}, {} bytes",
            samples[15].0, samples[30].0, samples[15].1
        );
    }

    let head = folder.head().clone();
    folder.release().await.unwrap();
    drop(timed("open after a release", world.restore(&source, &head)).await);
    let mut folder = timed("open after a crash", world.restore(&source, &head)).await;
    let (pack, _) = timed("submit", folder.submit("Measure")).await.unwrap();
    timed("checkout", world.checkout(&source, &pack.commit)).await;
    world.move_to_an_empty_disk();
    assert_eq!(contents(world.restore(&source, &head).await.files()), contents(folder.files()));
}

#[tokio::test]
#[ignore = "a measurement"]
async fn of_restoring_3000_snapshots() {
    let mut world = World::with(&[]);
    let (source, mut folder) = world.start().await;
    for step in 0..3000 {
        let path = format!("f{}", step % 100);
        write(folder.files(), &[(&path, &format!("step {step}\n"))]);
        world.packs.keep(folder.snapshot(Changed::Paths(vec![path])).await.unwrap().unwrap());
    }
    world.move_to_an_empty_disk();

    let restored = timed("restore on an empty disk", world.restore(&source, folder.head())).await;

    assert_eq!(contents(restored.files()), contents(folder.files()));
}
