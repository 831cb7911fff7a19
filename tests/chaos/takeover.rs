//! How soon work goes on after a fault, with default settings. `scripts/bench-takeover` runs it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    agent,
    rig::{Rig, Stop, key_of},
    unless_interrupted,
};
use crate::support::{Answer, Daemon, FakeProvider, Hold, json, until};

const TRIALS: usize = 10;
const OUTAGES: usize = 24;
const MODEL_TIME: Duration = Duration::from_millis(200);
/// Past the default `liveness.settle`, as any standby is that has been up for a while.
const SETTLED_SECONDS: f64 = 2.1;

#[derive(Clone, Copy, PartialEq)]
enum Blow {
    Kill,
    Freeze,
    Partition,
    Terminate,
}

/// A name, the fault, the hosts of the daemons, and the target in seconds. A lone daemon is restarted.
type Case = (&'static str, Blow, &'static [&'static str], Option<f64>);

const CASES: [Case; 6] = [
    ("SIGSTOP, standby on another host", Blow::Freeze, &["a", "b"], Some(6.0)),
    ("partition, standby on another host", Blow::Partition, &["a", "b"], Some(6.0)),
    ("kill -9, standby on the same host", Blow::Kill, &["a", "a"], Some(1.5)),
    ("kill -9, standby on another host", Blow::Kill, &["a", "b"], Some(1.5)),
    ("kill -9, restart in place", Blow::Kill, &["a"], Some(1.5)),
    ("SIGTERM, standby on another host", Blow::Terminate, &["a", "b"], None),
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark; run scripts/bench-takeover"]
async fn takeover_times() {
    unless_interrupted(async {
        println!("Seconds from the fault, as median / maximum of {TRIALS} trials\n");
        println!("{:38}{:>16}{:>20}{:>8}", "fault", "model request", "file tool finished", "target");
        // The trials spend nearly all their time waiting, so three run side by side.
        for cases in CASES.chunks(3) {
            join_all(cases.iter().map(time_takeovers)).await.iter().for_each(|row| println!("{row}"));
        }
        println!();
        outages().await;
    })
    .await;
}

async fn time_takeovers(&(name, blow, hosts, target): &Case) -> String {
    let arrivals = Arc::<Mutex<Vec<(Instant, String)>>>::default();
    let noted = arrivals.clone();
    let provider = FakeProvider::start(move |request| {
        let mut arrivals = noted.lock();
        // A successor's first request is answered at once, so its second marks the end of a file tool.
        let is_successor = arrivals.last().is_some_and(|(_, key)| key != key_of(request));
        arrivals.push((Instant::now(), key_of(request).to_owned()));
        let write = json!({"path": "turn.txt", "content": request.turn.to_string()});
        agent::after(
            if is_successor { Duration::ZERO } else { MODEL_TIME },
            Answer::call("write_file", write),
        )
    });
    let files: Vec<_> =
        (0..50).map(|n| (format!("src/{n}.txt"), format!("line {n}\n").repeat(200))).collect();
    let files: Vec<_> = files.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect();
    let rig = Rig::new(provider, &files, "").await;
    let nodes: Vec<_> = hosts.iter().map(|host| rig.node(host)).collect();
    let mut daemons = join_all(nodes.iter().map(|node| rig.start(node))).await;

    let (mut to_request, mut to_tool) = (Vec::new(), Vec::new());
    for _ in 0..TRIALS {
        let workers = nodes.len().try_into().unwrap();
        rig.present(workers, if workers > 1 { SETTLED_SECONDS } else { 0.0 }).await;
        let earlier = rig.provider.requests().len();
        let task = daemons[0].api.file(json!({"goal": "Keep writing", "repo": rig.repo.json()})).await;
        let request = rig.provider.wait_for_request(earlier + 2).await;
        let victim = daemons.iter().position(|daemon| daemon.pid().as_raw() == rig.sender(&request)).unwrap();
        let (node, daemon) = (&nodes[victim], &mut daemons[victim]);
        sleep(Duration::from_millis(fastrand::u64(..500))).await;

        let struck = Instant::now();
        match blow {
            Blow::Kill => daemon.kill(),
            Blow::Freeze => daemon.signal(Signal::SIGSTOP),
            Blow::Partition => node.link.partition(),
            Blow::Terminate => daemon.signal(Signal::SIGTERM),
        }
        if workers == 1 {
            *daemon = rig.start(node).await;
        }
        let [first, second] = until("a successor has made two requests", async || {
            let arrivals = arrivals.lock();
            let mut successors = arrivals[request.index..].iter().filter(|(_, key)| key != key_of(&request));
            Some([successors.next()?.0, successors.next()?.0])
        })
        .await;
        assert!(first > struck, "the work moved before the fault; the machine is too busy to measure on");
        to_request.push(first - struck);
        to_tool.push(second - struck);

        if workers > 1 {
            daemon.kill();
            node.link.cut();
            node.link.heal();
            *daemon = rig.start(node).await;
        }
        daemon.api.tell(&task, "cancel").await.ok();
        // A request that was on its way must not count for the next trial.
        sleep(MODEL_TIME).await;
    }
    let is_missed = |target| to_request.iter().any(|time| time.as_secs_f64() > target);
    let verdict =
        target.map(|target| format!("{target:8.1}{}", if is_missed(target) { " MISSED" } else { "" }));
    format!("{name:38}{:>16}{:>20}{}", spread(to_request), spread(to_tool), verdict.unwrap_or_default())
}

/// Three daemons hold leases while Postgres goes away again and again.
async fn outages() {
    let never = Hold::new();
    let rig =
        Rig::new(FakeProvider::scripted(vec![Answer::text("").held(&never)]), &[], "concurrency = 2").await;
    let nodes = ["a", "a", "b"].map(|host| rig.node(host));
    let daemons = join_all(nodes.iter().map(|node| rig.start(node))).await;
    join_all((0..6).map(|_| daemons[0].api.file(json!({"goal": "Think"})))).await;
    rig.provider.wait_for_request(6).await;

    let mut while_down = Vec::new();
    for outage in 0..OUTAGES {
        rig.present(3, SETTLED_SECONDS).await;
        match outage % 6 {
            stop @ (0 | 2 | 4) => {
                rig.postgres.stop([Stop::Fast, Stop::Immediate, Stop::Kill][stop / 2]).await;
                if outage < 6 {
                    while_down.push(time_to_refuse(&daemons[0]).await);
                }
                rig.postgres.start().await;
            }
            1 | 3 => rig.postgres.terminate_connections().await,
            _ => nodes[outage / 6 % 3].link.cut(),
        }
        // Until the old connections have closed, their locks still show.
        sleep(Duration::from_millis(100)).await;
    }
    rig.present(3, SETTLED_SECONDS).await;
    let taken = rig.revoked_leases().await;
    println!("Leases taken from live workers in {OUTAGES} restarts and terminations: {taken} (target 0)");
    println!("Seconds until the API answers 503 with Postgres down: {}", spread(while_down));

    // Each daemon has just used a connection, which it will take for good.
    let partitioned = nodes.iter().zip(&daemons).map(async |(node, daemon)| {
        daemon.api.get("/v1/tasks").await.ok();
        node.link.partition();
        time_to_refuse(daemon).await
    });
    println!("Seconds until the API answers 503 in a partition: {}", spread(join_all(partitioned).await));
    assert_eq!(taken, 0);
}

async fn time_to_refuse(daemon: &Daemon) -> Duration {
    let asked = Instant::now();
    assert_eq!(daemon.api.get("/v1/tasks").await.problem(), (503, "unavailable"));
    asked.elapsed()
}

/// The median and the maximum.
fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    format!("{:.2} / {:.2}", median.as_secs_f64(), times[times.len() - 1].as_secs_f64())
}
