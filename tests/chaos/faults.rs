//! The faults of a chaos run. The seed fixes their kinds, targets, gaps and lengths, though not what
//! each one hits. Faults of different daemons, and of the database, overlap.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream};
use nix::sys::signal::Signal;
use tokio::{sync::Mutex, time::sleep};

use super::{
    client::Client,
    rig::{Node, Rig, Stop},
};
use crate::support::Daemon;

const HOSTS: [&str; 3] = ["a", "a", "b"];
/// The mean time from one fault to the next.
const SPACING_MS: u64 = 600;
/// Faults wait for the work to keep up, or on a slow machine they would all hit the same few steps.
const REQUESTS_PER_FAULT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Terminate,
    /// Shorter than it takes to be evicted.
    ShortFreeze,
    LongFreeze,
    Cut,
    /// What was sent during it arrives afterwards.
    Partition,
    /// What was sent during it is lost.
    PartitionAndCut,
    /// A host's daemons and commands are killed.
    Reboot,
    PostgresRestart(Stop),
    PostgresTerminatesConnections,
}

/// How many of each kind are in a deck, and how many milliseconds one lasts.
const DECK: [(Kind, usize, Range<u64>); 12] = [
    (Kind::Kill, 8, 0..600),
    (Kind::Terminate, 4, 0..300),
    (Kind::ShortFreeze, 6, 50..600),
    (Kind::LongFreeze, 4, 1200..3000),
    (Kind::Cut, 7, 0..1),
    (Kind::Partition, 3, 500..3000),
    (Kind::PartitionAndCut, 2, 500..2500),
    (Kind::Reboot, 2, 0..2000),
    (Kind::PostgresRestart(Stop::Fast), 1, 0..300),
    (Kind::PostgresRestart(Stop::Immediate), 1, 0..300),
    (Kind::PostgresRestart(Stop::Kill), 1, 0..300),
    (Kind::PostgresTerminatesConnections, 1, 0..1),
];

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// Since the start of the one before.
    gap: Duration,
    length: Duration,
    target: usize,
}

/// Deals from shuffled decks, so that each 40 faults hold every kind.
pub fn plan(count: usize, rng: &mut Rng) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut deck: Vec<_> = DECK.iter().flat_map(|card| std::iter::repeat_n(card, card.1)).collect();
        rng.shuffle(&mut deck);
        for (kind, _, lengths) in deck {
            let gap = Duration::from_millis(rng.u64(..2 * SPACING_MS));
            let length = Duration::from_millis(rng.u64(lengths.clone()));
            faults.push(Fault { kind: *kind, gap, length, target: rng.usize(..HOSTS.len()) });
        }
    }
    faults.truncate(count);
    faults
}

/// The daemons that faults are aimed at. Each suffers one at a time, and is whole again after it.
pub struct Fleet<'a> {
    rig: &'a Rig,
    client: &'a Client,
    members: Vec<(Node, Mutex<Daemon>)>,
    postgres: Mutex<()>,
}

impl<'a> Fleet<'a> {
    pub async fn start(rig: &'a Rig, client: &'a Client) -> Self {
        let mut members = Vec::new();
        for node in HOSTS.map(|host| rig.node(host)) {
            let daemon = rig.start(&node).await;
            client.add(&daemon);
            members.push((node, Mutex::new(daemon)));
        }
        Self { rig, client, members, postgres: Mutex::default() }
    }

    /// Returns once the last fault is over.
    pub async fn suffer(&self, faults: &[Fault]) {
        let due = stream::iter(faults.iter().zip(1..)).then(async |(fault, nth)| {
            self.rig.provider.wait_for_request(nth * REQUESTS_PER_FAULT).await;
            sleep(fault.gap).await;
            *fault
        });
        due.for_each_concurrent(None, |fault| self.inflict(fault)).await;
        for (_, daemon) in &self.members {
            assert!(!daemon.lock().await.has_exited(), "a daemon exited by itself");
        }
    }

    async fn inflict(&self, Fault { kind, length, target, .. }: Fault) {
        let (node, daemon) = &self.members[target];
        match kind {
            Kind::Kill | Kind::Terminate => {
                let mut daemon = daemon.lock().await;
                self.end(&mut daemon, kind == Kind::Terminate).await;
                sleep(length).await;
                self.replace(node, &mut daemon).await;
            }
            Kind::ShortFreeze | Kind::LongFreeze => {
                let daemon = daemon.lock().await;
                daemon.signal(Signal::SIGSTOP);
                sleep(length).await;
                daemon.signal(Signal::SIGCONT);
            }
            Kind::Cut | Kind::Partition | Kind::PartitionAndCut => {
                let _turn = daemon.lock().await;
                node.link.partition();
                sleep(length).await;
                if kind != Kind::Partition {
                    node.link.cut();
                }
                node.link.heal();
            }
            Kind::Reboot => {
                let mut residents = Vec::new();
                for (node, daemon) in self.members.iter().filter(|(other, _)| other.host == node.host) {
                    residents.push((node, daemon.lock().await));
                }
                join_all(residents.iter_mut().map(|(_, daemon)| self.end(daemon, false))).await;
                self.rig.kill_shims(node.host);
                sleep(length).await;
                join_all(residents.iter_mut().map(|(node, daemon)| self.replace(node, daemon))).await;
            }
            Kind::PostgresRestart(how) => {
                let _turn = self.postgres.lock().await;
                self.rig.postgres.stop(how).await;
                sleep(length).await;
                self.rig.postgres.start().await;
            }
            Kind::PostgresTerminatesConnections => {
                let _turn = self.postgres.lock().await;
                self.rig.postgres.terminate_connections().await;
            }
        }
    }

    async fn end(&self, daemon: &mut Daemon, is_orderly: bool) {
        assert!(!daemon.has_exited(), "a daemon exited by itself");
        self.client.remove(daemon);
        if is_orderly {
            daemon.signal(Signal::SIGTERM);
            assert!(daemon.exited().await.success(), "a daemon failed to stop cleanly");
        } else {
            daemon.kill();
        }
    }

    async fn replace(&self, node: &Node, daemon: &mut Daemon) {
        *daemon = self.rig.start(node).await;
        self.client.add(daemon);
    }
}
