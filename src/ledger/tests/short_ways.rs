//! A start or a finish by group commit must leave what the long way leaves, and step aside for all else.

use serde_json::{Value, json};

use super::{super::tx::IdempotencyKey, *};
use crate::ledger::finishes::Finish;

fn keyed(caller: &Caller, key: &str, fingerprint: u8) -> Caller {
    Caller {
        key: Some(IdempotencyKey { key: key.to_owned(), fingerprint: vec![fingerprint] }),
        ..caller.clone()
    }
}

fn go() -> NewExecution {
    NewExecution { input: "Go".to_owned(), ..NewExecution::default() }
}

fn finish(lease: &Lease, worker: &Worker) -> Arc<Finish> {
    let (output, extract_after) = ("Done.\0".to_owned(), Some(Duration::from_secs(60)));
    Arc::new(Finish { lease: lease.clone(), worker: worker.name.clone(), output, extract_after })
}

impl Fixture {
    /// Every row of every table that names the execution or its session, with all that must differ masked.
    async fn rows_of(&self, execution: &Execution) -> Value {
        let mut db = self.database.connect().await;
        let tables = "select tablename::text from pg_tables where schemaname = 'public' order by 1";
        let mut found = json!({});
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut db).await.unwrap() {
            let query = format!(
                r#"select regexp_replace(regexp_replace((to_jsonb(t) - 'id' - 'fence' - 'key')::text,
                              '[0-9a-f-]{{36}}', 'ID', 'g'), '\d{{4}}-\d\d-\d\dT[^"]+', 'TIME', 'g')
                   from {table} t where t::text ~ $1 order by 1"#
            );
            let rows = sqlx::query_scalar::<_, String>(sqlx::AssertSqlSafe(query));
            let rows = rows.bind(format!("{}|{}", execution.id, execution.session_id));
            found[table] = rows.fetch_all(&mut db).await.unwrap().into();
        }
        found
    }
}

#[tokio::test]
async fn the_short_ways_leave_the_rows_and_give_the_answer_that_the_long_ways_do() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin, worker) = (&fixture.ledger, &fixture.admin, fixture.worker().await);
    let repo = |url: &str| Some(Repo { url: url.to_owned(), base: None, target: None });
    let settings = ProjectSettings { repo: repo("/usual"), ..ProjectSettings::default() };
    ledger.set_project(&admin.actor, "shop", &settings).await.unwrap();
    let in_shop = NewExecution { project: Some("shop".to_owned()), ..go() };
    let own = NewExecution { agent: Some("other".to_owned()), repo: repo("/own"), ..in_shop.clone() };

    for (round, new) in [in_shop, own].iter().enumerate() {
        let callers = ["short", "long"].map(|way| keyed(admin, &format!("{way} {round}"), 1));
        let short = ledger.start_with_others(&callers[0], new, "ann", Scope::Session).await.unwrap().unwrap();
        let long = ledger.start_alone(&callers[1], new, "ann", Scope::Session).await.unwrap();

        assert_eq!(json!(short), json!(ledger.execution(&admin.actor, short.id).await.unwrap()));
        assert_eq!(fixture.rows_of(&short).await, fixture.rows_of(&long).await);

        let leases = fixture.claim(&worker).await;
        let lease = |of: &Execution| leases.iter().find(|lease| lease.execution == of.id).unwrap();
        let ending = finish(lease(&short), &worker);
        let release =
            Release::Done { output: ending.output.clone(), work: None, extract_after: ending.extract_after };
        assert!(ledger.finishes.write(ending).await.unwrap());
        ledger.release_alone(&worker, lease(&long), &release).await.unwrap();

        let rows = fixture.rows_of(&short).await;
        assert_eq!(rows, fixture.rows_of(&long).await);
        assert_eq!(rows["memory_jobs"].as_array().map(Vec::len), Some(1));
    }
}

#[tokio::test]
async fn starts_that_share_a_key_and_a_commit_make_one_execution() {
    let fixture = Fixture::new(4).await;
    let (ledger, new) = (&fixture.ledger, go());
    fixture.start().await;
    let callers = [1, 1, 2].map(|fingerprint| keyed(&fixture.admin, "once", fingerprint));

    let started =
        join_all(callers.iter().map(|caller| ledger.create_execution(caller, &new, Scope::Session)));
    let started = started.await;

    assert_eq!(started[0].as_ref().unwrap().id, started[1].as_ref().unwrap().id);
    assert!(matches!(
        &started[2],
        Err(LedgerError::Refused(Refusal::Conflict { code: "idempotency_key_reused", .. }))
    ));
    assert_eq!(fixture.claim(&fixture.worker().await).await.len(), 2);
}

#[tokio::test]
async fn the_short_start_opens_no_project_to_another_s_token_and_skips_no_budget() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin) = (&fixture.ledger, &fixture.admin);
    ledger.set_project(&admin.actor, "own", &ProjectSettings::default()).await.unwrap();
    let own = sqlx::query_scalar("select id from projects where name = 'own'");
    let own = own.fetch_one(&ledger.pool).await.unwrap();
    ledger.set_project(&admin.actor, "other", &ProjectSettings::default()).await.unwrap();
    let contract =
        Contract { budget: Some(Budget { steps: Some(1), ..Budget::default() }), ..Contract::default() };
    let settings = ProjectSettings { contract: Some(contract), ..ProjectSettings::default() };
    ledger.set_project(&admin.actor, "thrifty", &settings).await.unwrap();
    let scoped = Caller { actor: Actor { project: Some(own), ..admin.actor.clone() }, key: None };

    let cases = [
        (&scoped, None),
        (&scoped, Some("own")),
        (&scoped, Some("other")),
        (admin, Some("thrifty")),
        (admin, Some("new")),
    ];
    let taken = join_all(cases.map(async |(caller, project)| {
        let new = NewExecution { project: project.map(str::to_owned), ..go() };
        ledger.start_with_others(caller, &new, "ann", Scope::Session).await.unwrap().is_some()
    }));

    assert_eq!(taken.await, [true, true, false, false, false]);
    let leases = fixture.claim(&fixture.worker().await).await;
    assert_eq!(leases.iter().map(|lease| lease.project).collect::<Vec<_>>(), [own; 2]);
}

#[tokio::test]
async fn a_finish_lets_in_an_execution_that_is_queued_behind_it_at_that_very_moment() {
    let fixture = Fixture::new(4).await;
    let (ledger, worker, first) = (&fixture.ledger, fixture.worker().await, fixture.start().await);
    let lease = fixture.claim(&worker).await.remove(0);
    let mut referee = fixture.database.connect().await;
    // The second start then stops just short of its commit, with its execution not yet to be seen.
    run(&mut referee, "begin; lock table mail").await;
    let next = NewExecution { session_id: Some(first.session_id), ..go() };

    let queue = ledger.create_execution(&fixture.admin, &next, Scope::Session);
    let end = async {
        fixture.until_blocked(1).await;
        ledger.release(&worker, &lease, &done()).await
    };
    let let_go = async {
        fixture.until_blocked(2).await;
        run(&mut referee, "commit").await;
    };
    let (second, ended, ()) = tokio::join!(queue, end, let_go);

    ended.unwrap();
    let claimed: Vec<_> = fixture.claim(&worker).await.iter().map(|lease| lease.execution).collect();
    assert_eq!(claimed, [second.unwrap().id]);
}
