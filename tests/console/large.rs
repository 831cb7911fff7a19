//! Long transcripts and wide diffs, which are read by pages.

use std::time::Instant;

use super::*;

/// A task in review that took `steps` steps and changed 500 files of 40 lines.
async fn large_task(steps: usize) -> (World, Daemon, Value) {
    let world = World::new(FakeProvider::start(move |seen| {
        let body = String::from_utf8_lossy(&seen.raw);
        let done =
            body.split("step#").filter_map(|rest| rest.split('#').next()?.parse().ok()).max().unwrap_or(0);
        let todo = json!({"todos": [{"content": format!("step#{}#", done + 1), "status": "completed"}]});
        match steps - done {
            _ if seen.tools.is_empty() => Answer::text(format!("Reached step#{done}#.")),
            0 => Answer::text("Done."),
            1 => shell(&format!(": step#{steps}#; for n in $(seq 100 599); do seq 40 > file-$n.txt; done")),
            _ => Answer::text("One more.").and_call("todo_write", todo),
        }
    }))
    .await;
    let (repo, daemon) = (world.repo(&[]), world.with_window(16_000, "").daemon().await);
    let task = daemon.api.file(json!({"goal": "Go far", "repo": repo.json()})).await;
    for step in (0..steps).step_by(100) {
        world.provider.wait_for_request(step + 1).await;
    }
    let task = daemon.api.task_reaches(&task, "awaiting_review").await;
    (world, daemon, task)
}

#[tokio::test]
async fn pages_show_each_step_and_each_file_once() {
    let (_world, daemon, task) = large_task(250).await;
    let browser = Browser::signed_in(&daemon).await;
    let read_all = async |first: String, selector: &str, onward: &str| {
        let (mut pages, mut next) = (Vec::new(), Some(first));
        while let Some(path) = next {
            browser.open(&path).await;
            pages.push(browser.texts(selector).await.unwrap());
            let link = format!(
                "const link = document.querySelector('a[rel={onward}]'); return link && link.pathname + link.search"
            );
            next = browser.run(&link).await.as_str().map(str::to_owned);
        }
        pages
    };

    let mut steps = read_all(format!("/tasks/{}/transcript", id(&task)), ".margin[title]", "prev").await;
    let files =
        read_all(format!("/reviews/{}", text(&task["submission_id"])), "[data-file] > summary code", "next")
            .await;

    assert!(steps.iter().chain(&files).all(|page| page.len() <= 100));
    steps.reverse();
    assert_eq!(steps.concat(), (1..=251).map(|step| format!("Step {step}")).collect::<Vec<_>>());
    assert_eq!(files.concat(), (100..600).map(|number| format!("file-{number}.txt")).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_long_run_keeps_the_entries_that_are_being_read_and_its_whole_time_in_the_bar() {
    let hold = Hold::new();
    let step = |n: usize| {
        Answer::call("todo_write", json!({"todos": [{"content": format!("{n}"), "status": "completed"}]}))
    };
    let mut answers: Vec<_> = (0..110).map(step).collect();
    answers[40] = step(40).held(&hold);
    answers.push(Answer::text("Done."));
    let world = World::scripted(answers).await;
    let daemon = world.configure("slice = { steps = 1 }").daemon().await;
    let (task, browser) =
        (daemon.api.file(json!({"goal": "Go far"})).await, Browser::signed_in(&daemon).await);
    world.provider.wait_for_request(41).await;
    browser.open(&format!("/tasks/{}/transcript", id(&task))).await;

    hold.release();

    browser.shows("#later", "Latest").await;
    assert_eq!(browser.texts(".margin[title]").await.unwrap()[0], "Step 1");
    daemon.api.task_reaches(&task, "awaiting_review").await;
    browser.open(&format!("/tasks/{}", id(&task))).await;
    browser.shows("#timeline", "Earlier events").await;
    browser.shows("#timeline .marks", "Active").await;
}

#[tokio::test]
#[ignore = "a benchmark; run scripts/long-test console::large::time_to_open"]
async fn time_to_open() {
    let (_world, daemon, task) = large_task(5000).await;
    let browser = Browser::signed_in(&daemon).await;
    let path = format!("/tasks/{}", id(&task));
    for path in [format!("{path}/transcript"), format!("/reviews/{}", text(&task["submission_id"])), path] {
        let mut times = Vec::new();
        for _ in 0..5 {
            browser.open("/overview").await;
            let started = Instant::now();
            browser.open(&path).await;
            browser
                .run("return new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
                .await;
            times.push(started.elapsed());
        }
        times.sort();
        println!("{path}: median {:.0?}, longest {:.0?}", times[2], times[4]);
    }
}
