//! A seeded walk of people's, agents' and workers' verbs over a small graph. After every verb the
//! invariants hold, a refused verb has changed nothing, and at the end all work can still be finished.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::domain::rules::TaskCommand;

const STEPS: usize = 250;
const MOST_UNFINISHED: usize = 7;

struct Walk {
    fixture: Fixture,
    worker: Worker,
    rng: Rng,
    /// Oldest first. Some have been taken away since, as a cancel does.
    leases: Vec<Lease>,
    jobs: Vec<Job>,
}

impl Walk {
    /// Newest first.
    async fn tasks(&self) -> Vec<Task> {
        self.fixture
            .ledger
            .tasks(&self.fixture.admin.actor, &TaskQuery { limit: Some(500), ..TaskQuery::default() })
            .await
            .unwrap()
            .items
    }

    async fn claim(&mut self) -> Result<()> {
        let taking = Taking {
            limit: 100,
            suspects: false,
            only: None,
            models: &Unlimited,
            host_preference: Duration::ZERO,
            host_grace: Duration::ZERO,
        };
        self.leases.extend(self.fixture.claim(&self.worker).await);
        self.jobs.extend(self.fixture.ledger.claim_jobs(&self.worker, taking).await?);
        Ok(())
    }

    async fn file(&mut self, tasks: &[Task]) -> Result<()> {
        let Self { fixture: Fixture { ledger, admin, .. }, rng, .. } = self;
        let check = Check { name: "test".to_owned(), run: "true".to_owned(), timeout_seconds: None };
        let new = NewTask {
            goal: "Go".to_owned(),
            review: Some(rng.bool()),
            start: Some(rng.u8(..4) > 0),
            checks: rng.bool().then(|| vec![check]),
            depends_on: rng.choice(tasks).filter(|_| rng.bool()).map(|task| vec![task.id]),
            ..NewTask::default()
        };
        ledger.create_task(admin, &new).await.map(drop)
    }

    async fn steer(&mut self, task: &Task, other: TaskId) -> Result<()> {
        let Self { fixture: Fixture { ledger, admin, .. }, rng, .. } = self;
        let tell = async |command| ledger.command_task(admin, task.id, command).await.map(drop);
        match (rng.u8(..20), task.submission_id) {
            (0, _) => tell(TaskCommand::Cancel).await,
            (1, _) => tell(TaskCommand::Start).await,
            (2, _) => tell(TaskCommand::Retry).await,
            (3..5, _) => tell(TaskCommand::Pause).await,
            (5..7, _) => tell(TaskCommand::Resume).await,
            (7, _) => {
                ledger.guide_task(admin, task.id, &Guidance { text: "More".to_owned() }).await.map(drop)
            }
            (8, _) => ledger.signal(admin, task.id, "go", &json!(1)).await.map(drop),
            (9, _) => {
                let edge = task.depends_on.iter().min_by_key(|id| **id != other).copied().unwrap_or(other);
                ledger.remove_dependency(admin, task.id, edge).await.map(drop)
            }
            (10..13, _) | (_, None) => ledger.add_dependencies(admin, task.id, &[other]).await.map(drop),
            (13..15, _) => tell(TaskCommand::Complete).await,
            (roll, Some(submission)) => {
                let verdict = if roll == 15 { Verdict::ChangesRequested } else { Verdict::Approved };
                ledger.review(admin, submission, &NewReview::new(verdict, None)).await.map(drop)
            }
        }
    }

    /// What a slice does around its steps. `roll` picks how it ends; 0 submits.
    async fn slice(&self, lease: &Lease, roll: u8) -> Result<()> {
        let (ledger, base) = (&self.fixture.ledger, Commit("base".to_owned()));
        let release = async |release| ledger.release(&self.worker, lease, &release).await;
        ledger.hold_workspace(lease, &base).await?;
        let mail = ledger.take_mail(lease, 0).await?;
        if mail.is_paused {
            return release(Release::Wait).await;
        }
        let mut seq = mail.entries.len().try_into().unwrap();
        for pending in ledger.pending_merges(Some(lease.task.unwrap()), None).await? {
            let mut merged = notice(lease, seq);
            merged.merge = Some(AppliedMerge { id: pending.id, conflicts: Vec::new() });
            ledger.append(lease, &merged).await?;
            seq += 1;
        }
        let call = InvocationId::generate();
        match roll {
            0..4 => {
                let pack = StoredPack {
                    commit: Commit(format!("fence {}", lease.fence)),
                    parent: base.clone(),
                    bytes: vec![1],
                };
                let work = Work {
                    claim: Claim::default(),
                    base,
                    pack,
                    diff: Diff::default(),
                    unresolved: Vec::new(),
                };
                release(Release::Done {
                    extract_after: None,
                    output: String::new(),
                    work: Some(Box::new(work)),
                })
                .await
            }
            4 => release(Release::Failed(ReasonCode::ModelRefused.because("No."))).await,
            5 => {
                let request = WaitRequest::Signal { name: "go".to_owned() };
                let opened = Entry::WaitOpened { call, wait: WaitId::generate(), request };
                ledger.append(lease, &append(lease, seq, opened)).await?;
                release(Release::Wait).await
            }
            6..9 if self.tasks().await.iter().filter(|task| !task.status.is_finished()).count()
                < MOST_UNFINISHED =>
            {
                let first = Subtask {
                    goal: "Part".to_owned(),
                    title: Some("first".to_owned()),
                    ..Subtask::default()
                };
                let second = Subtask { title: None, depends_on: vec!["first".to_owned()], ..first.clone() };
                match ledger.delegate(lease, call, &[first, second], false).await {
                    Ok(_) | Err(LedgerError::Refused(_)) => release(Release::Continue).await,
                    Err(error) => Err(error),
                }
            }
            _ => release(Release::Continue).await,
        }
    }

    /// `roll` picks how it ends; 0 succeeds.
    async fn job(&self, job: &Job, roll: u8) -> Result<()> {
        let ledger = &self.fixture.ledger;
        match (job.kind, roll) {
            (_, 9) => ledger.fail_job(job, "It broke.", false).await,
            (JobKind::Gates, _) => {
                let result = GateResult { passed: roll < 6, exit_code: None, output: String::new() };
                let (gate, _) = ledger.gate_run(&job.lease).await?.remaining.remove(0);
                ledger.finish_gate(&job.lease, gate, &result).await.map(drop)
            }
            (JobKind::Delivery, 8) => ledger.return_conflict(job, "others", None).await,
            (JobKind::Delivery, 7) => ledger.recheck(job, &[], None).await,
            (JobKind::Delivery, _) => ledger.finish_delivery(job, None).await,
        }
    }

    async fn step(&mut self) -> Result<()> {
        let tasks = self.tasks().await;
        let unfinished: Vec<_> = tasks.iter().filter(|task| !task.status.is_finished()).collect();
        let (verb, roll, pick) = (self.rng.u8(..24), self.rng.u8(..10), self.rng.usize(..1000));
        match verb {
            _ if unfinished.len() < 3 => self.file(&tasks).await,
            0..7 if !self.leases.is_empty() => {
                let lease = self.leases.remove(pick % self.leases.len());
                self.slice(&lease, roll).await
            }
            0..11 if !self.jobs.is_empty() => {
                let job = self.jobs.remove(pick % self.jobs.len());
                self.job(&job, roll).await
            }
            0..12 => self.claim().await,
            12..15 => self.fixture.ledger.follow_nudge().await.map(drop),
            15 => self.settle().await,
            _ => {
                let task =
                    if roll == 0 { &tasks[pick % tasks.len()] } else { unfinished[pick % unfinished.len()] };
                let other = self.rng.choice(&tasks).unwrap().id;
                self.steer(task, other).await
            }
        }
    }

    async fn settle(&self) -> Result<()> {
        while self.fixture.ledger.follow_nudge().await? {}
        Ok(())
    }

    /// Does for each task what its reason asks for, with workers that always succeed.
    async fn help_everyone(&mut self) {
        self.settle().await.unwrap();
        self.claim().await.unwrap();
        for lease in std::mem::take(&mut self.leases) {
            let _ = self.slice(&lease, 0).await;
        }
        for job in std::mem::take(&mut self.jobs) {
            let _ = self.job(&job, 0).await;
        }
        let (Fixture { ledger, admin, .. }, tasks) = (&self.fixture, self.tasks().await);
        for task in &tasks {
            let tell = async |command| ledger.command_task(admin, task.id, command).await.map(drop);
            let is_cancelled =
                |other: &&Task| other.status == TaskStatus::Cancelled && task.depends_on.contains(&other.id);
            let _ = match task.reason.as_ref().map(|reason| reason.code) {
                Some(ReasonCode::NotStarted) => tell(TaskCommand::Start).await,
                Some(ReasonCode::Paused) => tell(TaskCommand::Resume).await,
                Some(ReasonCode::AwaitingCompletion) => tell(TaskCommand::Complete).await,
                Some(ReasonCode::Signal) => ledger.signal(admin, task.id, "go", &json!(1)).await.map(drop),
                Some(ReasonCode::AwaitingReview) => {
                    let approval = NewReview::new(Verdict::Approved, None);
                    ledger.review(admin, task.submission_id.unwrap(), &approval).await.map(drop)
                }
                Some(ReasonCode::DependencyCancelled) => ledger
                    .remove_dependency(admin, task.id, tasks.iter().find(is_cancelled).unwrap().id)
                    .await
                    .map(drop),
                _ if task.status == TaskStatus::Blocked => tell(TaskCommand::Retry).await,
                _ => Ok(()),
            };
        }
    }
}

/// Differs after any verb that changes something.
async fn trace(db: &mut PgConnection) -> String {
    let query = "select concat((select array_agg(t order by id) from tasks t), (select array_agg(t order by id) from executions t),
                        (select array_agg(t order by t) from dependencies t), (select count(*) from unnumbered_events), (select count(*) from nudges))";
    sqlx::query_scalar(query).fetch_one(db).await.unwrap()
}

/// Returns the reasons that tasks had on the way.
async fn walk(seed: u64) -> HashSet<ReasonCode> {
    let fixture = Fixture::new(2).await;
    let mut db = fixture.database.connect().await;
    let contract = Contract {
        review: false,
        manual_completion: seed.is_multiple_of(2),
        repair_rounds: 1,
        ..Contract::default()
    };
    let settings = ProjectSettings { contract: Some(contract), ..ProjectSettings::default() };
    fixture.ledger.set_project(&fixture.admin.actor, DEFAULT_PROJECT, &settings).await.unwrap();
    let worker = fixture.worker().await;
    let mut walk = Walk { fixture, worker, rng: Rng::with_seed(seed), leases: Vec::new(), jobs: Vec::new() };

    let mut reasons = HashSet::new();
    for step in 0..STEPS {
        reasons.extend(walk.tasks().await.into_iter().filter_map(|task| Some(task.reason?.code)));
        let before = trace(&mut db).await;
        match walk.step().await {
            Ok(()) => assert_eq!(invariants::violations(&mut db).await, [""; 0], "seed {seed}, step {step}"),
            Err(LedgerError::Refused(_) | LedgerError::LeaseLost) => {
                assert_eq!(trace(&mut db).await, before, "seed {seed}, step {step}")
            }
            Err(error) => panic!("seed {seed}, step {step}: {error}"),
        }
    }

    for _ in 0..100 {
        if walk.tasks().await.iter().all(|task| task.status.is_finished()) {
            break;
        }
        walk.help_everyone().await;
    }
    walk.settle().await.unwrap();
    let left: Vec<_> = walk.tasks().await.into_iter().filter(|task| !task.status.is_finished()).collect();
    assert!(left.is_empty(), "seed {seed}: {left:#?}");
    let failed_nudges: i64 =
        sqlx::query_scalar("select count(*) from nudges").fetch_one(&mut db).await.unwrap();
    assert_eq!(failed_nudges, 0, "seed {seed}");
    reasons
}

/// `LONGHAUL_WALKS` sets how many seeds are tried.
#[tokio::test]
async fn no_order_of_verbs_breaks_an_invariant_or_strands_a_task() {
    use ReasonCode::*;
    let mut unvisited =
        vec![Dependencies, DependencyCancelled, Paused, Subtasks, Checking, AwaitingReview, Delivering];
    for seed in 0..std::env::var("LONGHAUL_WALKS").map_or(3, |count| count.parse().unwrap()) {
        let visited = walk(seed).await;
        unvisited.retain(|reason| !visited.contains(reason));
    }
    assert_eq!(unvisited, []);
}
