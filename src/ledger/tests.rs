//! Fences and races, at the ledger's own verbs. A race is staged by holding a lock until the rivals block.

mod belonging;
mod counts;
#[path = "../../tests/support/invariants.rs"]
mod invariants;
#[path = "../../tests/support/postgres.rs"]
mod postgres;
mod short_ways;
mod walk;

use std::time::Duration;

use futures::{FutureExt, future::join_all};
use sqlx::PgConnection;

use super::*;
use crate::domain::*;

struct Unlimited;

impl ModelLimits for Unlimited {
    fn model_limit(&self, _: &str, _: Option<&str>) -> Option<fairness::ModelLimit> {
        None
    }
}

struct Fixture {
    ledger: Ledger,
    admin: Caller,
    database: postgres::Database,
}

impl Fixture {
    async fn new(connections: u32) -> Self {
        let database = postgres::Database::create().await;
        let options: PgConnectOptions = database.url.parse().unwrap();
        let patient = Duration::from_secs(60);
        let settings = PoolSettings {
            connections: connections.try_into().unwrap(),
            acquire_timeout: patient,
            idle_transaction_timeout: patient,
        };
        let admin =
            Caller { actor: Actor { name: "admin".to_owned(), role: Role::Admin, project: None }, key: None };
        Self { ledger: Ledger::open(options, None, &settings).await.unwrap(), admin, database }
    }

    /// A worker that holds no lock, so that it can be evicted at will.
    async fn worker(&self) -> Worker {
        self.ledger.register_worker(WorkerId::generate(), HostId::generate(), "host").await.unwrap()
    }

    async fn start(&self) -> Execution {
        let new = NewExecution { input: "Go".to_owned(), ..NewExecution::default() };
        self.ledger.create_execution(&self.admin, &new, Scope::Session).await.unwrap()
    }

    async fn claim(&self, worker: &Worker) -> Vec<Lease> {
        let taking = Taking {
            limit: 100,
            suspects: false,
            only: None,
            models: &Unlimited,
            host_preference: Duration::ZERO,
            host_grace: Duration::ZERO,
        };
        self.ledger.claim(worker, taking).await.unwrap().into_iter().map(|work| work.lease).collect()
    }

    async fn until_blocked(&self, count: i64) {
        let query = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
        let mut db = self.database.connect().await;
        let watching =
            async { while sqlx::query_scalar::<_, i64>(query).fetch_one(&mut db).await.unwrap() < count {} };
        tokio::time::timeout(Duration::from_secs(60), watching).await.expect("the rivals block");
    }

    /// All that a worker can write.
    async fn dump(&self) -> String {
        let query = "select concat((select array_agg(t) from executions t), (select array_agg(t) from journal t),
            (select array_agg(t) from workspaces t), (select array_agg(t) from packs t), (select array_agg(t) from evidence t),
            (select array_agg(t) from tasks t), (select array_agg(t) from facts t),
            (select array_agg(t) from waits t), (select array_agg(t) from mail t), (select array_agg(t) from unnumbered_events t))";
        sqlx::query_scalar(query).fetch_one(&mut self.database.connect().await).await.unwrap()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let broken = postgres::blocking(async {
                invariants::violations(&mut self.database.connect().await).await
            });
            assert_eq!(broken, [""; 0]);
        }
    }
}

async fn run(db: &mut PgConnection, statements: &'static str) {
    sqlx::raw_sql(statements).execute(db).await.unwrap();
}

fn append(lease: &Lease, after: i32, entry: Entry) -> Append {
    Append::new(lease, &Conversation::default(), after, &[entry], Duration::ZERO)
}

fn notice(lease: &Lease, after: i32) -> Append {
    append(lease, after, Entry::Notice { text: format!("fence {}", lease.fence) })
}

async fn entries(ledger: &Ledger, lease: &Lease, after: i32) -> Result<Vec<Entry>> {
    journal::entries_after(&ledger.pool, lease.session, after).await
}

fn done() -> Release {
    Release::Done { output: "Done.".to_owned(), work: None, extract_after: None }
}

#[tokio::test]
async fn l4_every_write_with_an_old_fence_is_refused_and_stores_nothing() {
    let fixture = Fixture::new(4).await;
    let (ledger, first, second) = (&fixture.ledger, fixture.worker().await, fixture.worker().await);
    fixture.start().await;
    let old = fixture.claim(&first).await.remove(0);
    let base = Commit("base".to_owned());
    ledger.hold_workspace(&old, &base).await.unwrap();
    ledger.evict(first.id).await.unwrap();
    assert!(fixture.claim(&first).await.is_empty());
    let new = fixture.claim(&second).await.remove(0);
    let before = fixture.dump().await;

    let commit = Commit("snapshot".to_owned());
    let mut snapshot = append(&old, 1, Entry::Snapshot { commit: commit.clone(), base: base.clone() });
    snapshot.pack = Some(StoredPack { commit, parent: base.clone(), bytes: vec![1] });
    let call = InvocationId::generate();
    let request = WaitRequest::Process { process: call, command: String::new() };
    let outcomes = [
        ledger.append(&old, &notice(&old, 1)).await.map(drop),
        ledger.append(&old, &snapshot).await.map(drop),
        ledger
            .append(&old, &append(&old, 1, Entry::WaitOpened { call, wait: WaitId::generate(), request }))
            .await
            .map(drop),
        ledger.take_mail(&old, 1).await.map(drop),
        ledger.hold_workspace(&old, &base).await.map(drop),
        ledger
            .record_agent_evidence(&old, EvidenceId::generate(), &Observation::new("seen", None).unwrap())
            .await
            .map(drop),
        ledger
            .record_agent_fact(
                &old,
                FactId::generate(),
                &NewFact { statement: "known".to_owned(), ..NewFact::default() },
            )
            .await,
        ledger
            .delegate(&old, call, &[Subtask { goal: "More".to_owned(), ..Subtask::default() }], false)
            .await
            .map(drop),
        ledger.release(&first, &old, &done()).await,
        ledger.release(&first, &old, &Release::Continue).await,
    ];

    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(LedgerError::LeaseLost))), "{outcomes:?}");
    assert_eq!(fixture.dump().await, before);
    assert!(new.fence > old.fence);
    ledger.append(&new, &notice(&new, 1)).await.unwrap();
}

#[tokio::test]
async fn in_one_group_commit_each_append_stands_or_falls_alone() {
    let fixture = Fixture::new(4).await;
    let (ledger, worker) = (&fixture.ledger, fixture.worker().await);
    join_all((0..4).map(|_| fixture.start())).await;
    let leases = fixture.claim(&worker).await;
    ledger.cancel_execution(&fixture.admin, leases[1].execution).await.unwrap();
    ledger.append(&leases[3], &notice(&leases[3], 1)).await.unwrap();

    // The third writes to a position that is taken, and the fourth repeats what it has written.
    let appends: Vec<_> =
        leases.iter().zip([1, 1, 0, 1]).map(|(lease, after)| (lease, notice(lease, after))).collect();
    let outcomes = join_all(appends.iter().map(|(lease, append)| ledger.append(lease, append))).await;

    assert!(
        matches!(outcomes[..], [Ok(_), Err(LedgerError::LeaseLost), Err(LedgerError::Broken(_)), Ok(_)]),
        "{outcomes:?}"
    );
    let lengths =
        join_all(leases.iter().map(async |lease| entries(ledger, lease, 0).await.unwrap().len())).await;
    assert_eq!(lengths, [2, 1, 1, 2]);
}

#[tokio::test]
async fn l5_when_a_finish_races_an_eviction_the_first_wins_and_nothing_comes_back() {
    for finish_is_first in [true, false] {
        let fixture = Fixture::new(4).await;
        let (ledger, worker, execution) = (&fixture.ledger, fixture.worker().await, fixture.start().await);
        let lease = fixture.claim(&worker).await.remove(0);
        let mut referee = fixture.database.connect().await;
        run(&mut referee, "begin; select from executions for update").await;

        let finish = async {
            fixture.until_blocked((!finish_is_first).into()).await;
            ledger.release(&worker, &lease, &done()).await
        };
        let evict = async {
            fixture.until_blocked(finish_is_first.into()).await;
            ledger.evict(worker.id).await.unwrap();
        };
        let let_go = async {
            fixture.until_blocked(2).await;
            run(&mut referee, "commit").await;
        };
        let (finished, ..) = tokio::join!(finish, evict, let_go);

        let status = ledger.execution(&fixture.admin.actor, execution.id).await.unwrap().status;
        let claimable = fixture.claim(&fixture.worker().await).await.len();
        let expected = if finish_is_first {
            (true, ExecutionStatus::Done, 0)
        } else {
            (false, ExecutionStatus::Ready, 1)
        };
        assert_eq!((finished.is_ok(), status, claimable), expected);
    }
}

#[tokio::test]
async fn p2_a_request_dropped_at_any_point_leaves_the_only_connection_outside_a_transaction() {
    let fixture = Fixture::new(1).await;
    let new = NewTask { goal: "Go".to_owned(), ..NewTask::default() };
    for polls in 1.. {
        let mut request = Box::pin(fixture.ledger.create_task(&fixture.admin, &new));
        let mut left = polls;
        let cut_short = std::future::poll_fn(|context| {
            left -= 1;
            match request.poll_unpin(context) {
                std::task::Poll::Pending if left == 0 => true.into(),
                poll => poll.map(|_| false),
            }
        });
        let was_cut_short = cut_short.await;
        drop(request);

        // Inside a transaction, the two times would differ.
        let is_outside = sqlx::raw_sql("select now() = statement_timestamp()")
            .fetch_one(&fixture.ledger.pool)
            .await
            .unwrap();
        assert!(sqlx::Row::get::<bool, _>(&is_outside, 0), "after {polls} polls");
        if !was_cut_short {
            assert!(polls > 3);
            break;
        }
    }
}

#[tokio::test]
async fn p4_an_event_that_commits_late_is_numbered_after_those_already_read() {
    let Fixture { ledger, admin, .. } = &Fixture::new(4).await;
    let filter = ledger.event_filter(&admin.actor, None).await.unwrap();
    let read = async |after| {
        ledger.number_events().await.unwrap();
        ledger
            .events(&filter, after)
            .await
            .unwrap()
            .into_iter()
            .map(|event| (event.id, event.happened))
            .collect::<Vec<_>>()
    };
    let mut slow = ledger.pool.begin().await.unwrap();
    run(&mut slow, r#"insert into unnumbered_events (happened) values ('{"type": "guidance_given"}')"#).await;
    ledger.set_project(&admin.actor, "quick", &ProjectSettings::default()).await.unwrap();
    assert_eq!(read(0).await, [(1, Happened::ProjectChanged)]);

    slow.commit().await.unwrap();

    assert_eq!(read(1).await, [(2, Happened::GuidanceGiven)]);
}

#[tokio::test]
async fn a_cancel_is_refused_if_the_execution_gets_a_task_at_that_very_moment() {
    let fixture = Fixture::new(4).await;
    let (ledger, worker, execution) = (&fixture.ledger, fixture.worker().await, fixture.start().await);
    let lease = fixture.claim(&worker).await.remove(0);
    let mut referee = fixture.database.connect().await;
    run(&mut referee, "begin; select from sessions for update").await;
    let own = [Subtask { goal: "Go".to_owned(), ..Subtask::default() }];

    let adopt = ledger.delegate(&lease, InvocationId::generate(), &own, false);
    let cancel = async {
        fixture.until_blocked(1).await;
        ledger.cancel_execution(&fixture.admin, execution.id).await
    };
    let let_go = async {
        fixture.until_blocked(2).await;
        run(&mut referee, "commit").await;
    };
    let (adopted, cancelled, ()) = tokio::join!(adopt, cancel, let_go);

    adopted.unwrap();
    assert!(matches!(
        cancelled,
        Err(LedgerError::Refused(Refusal::Conflict { code: "belongs_to_task", .. }))
    ));
}

#[tokio::test]
async fn a_resume_frees_a_grandchild_that_is_filed_at_that_very_moment() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin, worker) = (&fixture.ledger, &fixture.admin, fixture.worker().await);
    let new = NewTask { goal: "Go".to_owned(), ..NewTask::default() };
    let root = ledger.create_task(admin, &new).await.unwrap().id;
    let part = [Subtask { goal: "Part".to_owned(), ..Subtask::default() }];
    let lease = fixture.claim(&worker).await.remove(0);
    ledger.delegate(&lease, InvocationId::generate(), &part, false).await.unwrap();
    let middle = fixture.claim(&worker).await.remove(0);
    ledger.command_task(admin, root, rules::TaskCommand::Pause).await.unwrap();
    while ledger.follow_nudge().await.unwrap() {}
    let mut referee = fixture.database.connect().await;
    // The split then stops just short of its commit, having seen the pause.
    let hold = "create function hold() returns trigger language plpgsql
                    as 'begin perform pg_advisory_xact_lock(1); return new; end';
                create trigger hold before insert on unnumbered_events for each row
                    when (new.happened::text like '%task_created%') execute function hold();
                select pg_advisory_lock(1)";
    run(&mut referee, hold).await;

    let split = ledger.delegate(&middle, InvocationId::generate(), &part, false);
    let resume = async {
        fixture.until_blocked(1).await;
        ledger.command_task(admin, root, rules::TaskCommand::Resume).await.unwrap();
        ledger.follow_nudge().await.unwrap();
        run(&mut referee, "select pg_advisory_unlock(1)").await;
    };
    let (filed, ()) = tokio::join!(split, resume);
    while ledger.follow_nudge().await.unwrap() {}

    let grandchild = ledger.task(&admin.actor, filed.unwrap()[0]).await.unwrap();
    assert_eq!((grandchild.status, grandchild.reason), (TaskStatus::Active, None));
}

#[tokio::test]
async fn the_invariant_check_finds_a_stranded_task() {
    let fixture = Fixture::new(4).await;
    let new = NewTask { goal: "Go".to_owned(), start: Some(false), ..NewTask::default() };
    let task = fixture.ledger.create_task(&fixture.admin, &new).await.unwrap();
    let mut db = fixture.database.connect().await;

    run(&mut db, "update tasks set status = 'IN_REVIEW'").await;

    assert_eq!(invariants::violations(&mut db).await, [format!("No task is stranded. ({})", task.id)]);
    run(&mut db, "update tasks set status = 'PLANNED'").await;
}
