//! The chaos run: work flows while faults rain, then the faults stop and everything must settle.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    agent,
    checker::{Observations, Verdict, begin_audit, number_of, observe},
    client::Client,
    faults::{self, Fault, Fleet},
    outside::Outside,
    rig::{QUICK_TAKEOVER, Rig},
    unless_interrupted,
};
use crate::support::{FakeProvider, text, until};

const TASKS_AT_ONCE: usize = 8;
const MAX_TASKS: usize = 100_000;
/// Work that broke off four times in a row waits a minute before its next try.
const TIME_TO_SETTLE: Duration = Duration::from_secs(180);

/// Other hosts take over commands soon enough for a reboot, a freeze or a partition to bring that about.
const SETTINGS: &str = "
    host_preference = '1s'
    host_grace = '1s'
    [database.pool]
    idle_transaction_timeout = '1s'";

#[tokio::test(flavor = "multi_thread")]
async fn every_promise_holds_through_forty_faults() {
    run(40, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes; run scripts/chaos"]
async fn every_promise_holds_through_a_long_run() {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let faults = number("CHAOS_FAULTS").unwrap_or(1000).try_into().unwrap();
    unless_interrupted(run(faults, number("CHAOS_SEED").unwrap_or_else(|| fastrand::u32(..).into()))).await;
}

async fn run(faults: usize, seed: u64) {
    println!("seed: {seed}");
    let (started, mut rng) = (Instant::now(), Rng::with_seed(seed));
    let faults = faults::plan(faults, &mut rng);
    let outside = Outside::start().await;
    let port = outside.port;
    let provider = FakeProvider::start(move |request| {
        let thinking = Rng::with_seed(seed ^ request.index as u64).u64(20..400);
        agent::after(Duration::from_millis(thinking), agent::answer(request, port))
    });
    let rig = Rig::new(provider, agent::FILES, &format!("{QUICK_TAKEOVER}{SETTINGS}{}", agent::AGENTS)).await;
    let client = Client::new(rig.repo.json(), outside);
    let fleet = Fleet::start(&rig, &client).await;
    begin_audit(&rig).await;

    let calm = CancellationToken::new();
    let tasks = stream::iter(0..MAX_TASKS).take_until(calm.cancelled()).map(|number| (number, rng.fork()));
    let working = tasks.for_each_concurrent(TASKS_AT_ONCE, async |(number, rng)| {
        client.see_through(number, client.file(number).await, rng).await;
    });
    let faulting = async {
        fleet.suffer(&faults).await;
        calm.cancel();
        sleep(TIME_TO_SETTLE).await;
    };
    let settling = async {
        working.await;
        tie_up_loose_ends(&rig, &client).await;
    };
    let has_settled = tokio::select! {
        () = settling => true,
        () = faulting => false,
        () = client.follow_events() => unreachable!(),
    };

    let seen = observe(&rig, &client).await;
    let verdict = Verdict::on(&seen);
    println!("time: {:.0?}", started.elapsed());
    report(&faults, &seen, &verdict, client.outside.turned_away());
    let tasks = seen.tasks.iter().map(|outcome| &outcome.task);
    let unsettled: Vec<_> =
        tasks.filter(|task| task["status"] != "DONE" && task["status"] != "CANCELLED").collect();
    assert_eq!(verdict, Verdict::default());
    assert!(has_settled && unsettled.is_empty(), "these did not settle: {unsettled:#?}");
    assert!(seen.tasks.iter().any(|outcome| outcome.files.is_some()), "no task was delivered");
}

/// Reconciles the commands of cancelled tasks, and waits until the event stream has shown everything.
async fn tie_up_loose_ends(rig: &Rig, client: &Client) {
    until("nothing is left open", async || {
        for wait in client.list("/v1/waits?status=OPEN&").await {
            let task = client.get(&format!("/v1/tasks/{}", text(&wait["task_id"]))).await;
            client.answer_waits(number_of(text(&task["goal"])), &task).await;
        }
        let open = "select (select count(*) from invocations where ended_at is null)
                         + (select count(*) from jobs) + (select count(*) from unnumbered_events)";
        let (open, events) = (rig.count(open).await, rig.count("select count(*) from events").await);
        (open == 0 && client.record.lock().events.len() >= events.try_into().unwrap()).then_some(())
    })
    .await;
}

fn report(faults: &[Fault], seen: &Observations, verdict: &Verdict, turned_away: usize) {
    let tasks = || seen.tasks.iter();
    let steps = tasks().flat_map(|outcome| outcome.entries("reply")).count();
    let reconciled =
        tasks().flat_map(|outcome| &outcome.waits).filter_map(|wait| wait["answer"]["outcome"].as_str());
    let [lost, repeated, effects_repeated, stale] = verdict.counts();
    println!("faults: {}", tally(faults.iter().map(|fault| fault.kind)));
    println!("tasks: {}", tally(tasks().map(|outcome| text(&outcome.task["status"]))));
    println!("retries of BLOCKED tasks: {}", tally(seen.record.blocks.iter().map(|why| text(&why["code"]))));
    println!("steps: {steps}, from {} model requests", seen.requests.len());
    println!("requests of stale workers that came after one for a later turn: {}", overtaken(seen));
    println!("takeovers: {}", seen.events.iter().filter(|event| event["type"] == "lease_revoked").count());
    println!("reconciliations: {}", tally(reconciled));
    println!("commands on an absent host that acted after a person had barred them: {turned_away}");
    println!(
        "acknowledged writes lost: {lost} of {}",
        seen.record.acknowledged.len() + seen.record.events.len()
    );
    println!("recorded steps repeated: {repeated} of {steps}");
    println!("outside effects repeated: {effects_repeated} of {}", seen.effects.len());
    println!("stale writes: {stale} of {}", seen.audited_writes);
    println!("other faults: {}", verdict.other_faults.len());
}

/// These broke no promise if their worker could not know, but they were paid for.
fn overtaken(seen: &Observations) -> usize {
    let mut furthest = BTreeMap::new();
    let overtaken = seen.requests.iter().filter(|request| {
        let furthest = furthest.entry(request.task).or_insert(0);
        *furthest = request.replies.len().max(*furthest);
        request.replies.len() < *furthest
    });
    overtaken.count()
}

/// The number of items, and of each kind.
fn tally<T: Ord + Debug>(items: impl Iterator<Item = T>) -> String {
    let mut counts = BTreeMap::<T, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    format!("{} {counts:?}", counts.values().sum::<usize>()).replace('"', "")
}
