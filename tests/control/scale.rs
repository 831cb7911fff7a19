//! The cost of scheduling follows the size of a change, not that of the graph.

use sqlx::PgConnection;

use super::*;

/// Copies the task "Mould" 10,000 times, as a chain in which each also waits for the task "Gate".
const LOAD: &str = "
    create temporary table links as
        select n, gen_random_uuid() as id, gen_random_uuid() as session from generate_series(1, 10000) n;
    insert into sessions
        select (json_populate_record(s, json_build_object('id', l.session, 'workspace_id', l.session))).*
        from links l, sessions s join tasks t on t.session_id = s.id where t.goal = 'Mould';
    insert into tasks
        select (json_populate_record(t, json_build_object('id', l.id, 'root_id', l.id, 'session_id', l.session, 'goal', 'Link ' || n, 'is_started', true))).*
        from links l, tasks t where t.goal = 'Mould';
    insert into journal (session_id, seq, format, body)
        select l.session, j.seq, j.format, j.body from links l, journal j join tasks t using (session_id) where t.goal = 'Mould';
    insert into dependencies select l.id, before.id, 'OPEN' from links l join links before on before.n = l.n - 1;
    insert into dependencies select l.id, t.id, 'OPEN' from links l, tasks t where t.goal = 'Head' and l.n = 1;
    insert into dependencies select l.id, t.id, 'OPEN' from links l, tasks t where t.goal = 'Gate' and l.n > 5;
    analyze";

/// A backend's counters are sure to be in the statistics only once it has gone.
async fn rows_read(db: &mut PgConnection) -> Vec<(String, i64)> {
    let others = "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
    until("the other backends have gone", async || {
        (sqlx::query_scalar::<_, i64>(others).fetch_one(&mut *db).await.unwrap() == 0).then_some(())
    })
    .await;
    let read = "select relname::text, seq_tup_read + (select sum(idx_tup_read)::bigint from pg_stat_user_indexes where relid = t.relid)
                from pg_stat_user_tables t where relname in ('tasks', 'dependencies', 'sessions', 'journal', 'executions') order by 1";
    sqlx::query_as(read).fetch_all(db).await.unwrap()
}

/// One scan of any of these tables would read 10,000.
async fn assert_few_rows_read(db: &mut PgConnection, before: Vec<(String, i64)>) {
    let after = rows_read(db).await;
    let read: Vec<_> =
        after.iter().zip(before).map(|((table, after), (_, before))| (table, after - before)).collect();
    assert!(
        read.iter().any(|(_, rows)| *rows > 0) && read.iter().all(|(_, rows)| *rows < 10_000),
        "{read:?}"
    );
}

#[tokio::test]
async fn a_graph_of_ten_thousand_tasks_is_scheduled_without_being_scanned() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let (head, gate) = (daemon.api.plan("Head").await, daemon.api.plan("Gate").await);
    daemon.api.plan("Mould").await;
    drop(daemon);
    sqlx::raw_sql(LOAD).execute(&mut world.database.connect().await).await.unwrap();
    let link = async |goal| {
        let found = sqlx::query_scalar::<_, String>("select id::text from tasks where goal = $1").bind(goal);
        json!({"id": found.fetch_one(&mut world.database.connect().await).await.unwrap()})
    };
    let (fifth, sixth, last) = (link("Link 5").await, link("Link 6").await, link("Link 10000").await);
    let mut db = world.database.connect().await;
    let before = rows_read(&mut db).await;

    let daemon = world.daemon().await;
    daemon.api.file(json!({"goal": "Tail", "depends_on": [last["id"]]})).await;
    daemon.api.tell(&head, "start").await.ok();
    daemon.api.task_reaches(&fifth, "DONE").await;
    daemon.api.undepend(&sixth, &gate).await.ok();
    daemon.api.task_reaches(&sixth, "DONE").await;
    drop(daemon);

    assert_few_rows_read(&mut db, before).await;
    assert_eq!(world.provider.requests().len(), 7);
}

/// Copies the only execution 10,000 times.
const QUEUE: &str = "
    create temporary table copies as select gen_random_uuid() as id from generate_series(1, 10000);
    insert into journal (session_id, seq, format, body) select c.id, j.seq, j.format, j.body from copies c, journal j;
    insert into sessions
        select (json_populate_record(s, json_build_object('id', c.id, 'workspace_id', c.id))).* from copies c, sessions s;
    insert into executions
        select (json_populate_record(e, json_build_object('id', c.id, 'session_id', c.id, 'ready_at', clock_timestamp()))).*
        from copies c, executions e;
    analyze";

#[tokio::test]
async fn a_claim_reads_only_the_head_of_a_queue_of_ten_thousand() {
    let world = cast(vec![]).await;
    let mut serve = world.serve("api");
    serve.args(["--role", "api"]);
    Daemon::start(serve, world.dir()).await.api.say("Go", None).await;
    sqlx::raw_sql(QUEUE).execute(&mut world.database.connect().await).await.unwrap();
    let mut db = world.database.connect().await;
    let before = rows_read(&mut db).await;

    work(&world, "batch", "5").await;

    assert_few_rows_read(&mut db, before).await;
    assert_eq!(world.provider.requests().len(), 5);
}

#[tokio::test]
async fn plans_made_for_an_empty_queue_do_not_read_a_long_one() {
    let world = cast(vec![]).await;
    let daemon = world.configure("[worker]\nconcurrency = 1").daemon().await;
    daemon.api.post("/v1/executions", json!({"input": "Go", "auto_resume": false})).await.ok();
    let mut db = world.database.connect().await;
    let moulds =
        "create temporary table e as table executions; update e set may_run = true, auto_resume = true;
                  create temporary table s as table sessions; create temporary table j as table journal;
                  alter table executions set (autovacuum_enabled = false)";
    sqlx::raw_sql(moulds).execute(&mut db).await.unwrap();
    for _ in 0..8 {
        daemon.api.execution_reaches(&daemon.api.say("Go", None).await, "DONE").await;
    }

    let queue = QUEUE
        .replace("journal j", "j")
        .replace("sessions s", "s")
        .replace("executions e", "e")
        .replace("analyze", "");
    // A poll would count the rows that are not yet committed.
    let queue = queue.replace("insert into executions", "create temporary table made as")
        + "lock executions; insert into executions table made";
    sqlx::raw_sql(sqlx::AssertSqlSafe(queue)).execute(&mut db).await.unwrap();
    world.provider.wait_for_request(8 + 20).await;
    drop((daemon, db));

    let mut db = world.database.connect().await;
    let nothing = rows_read(&mut db).await.into_iter().map(|(table, _)| (table, 0)).collect();
    assert_few_rows_read(&mut db, nothing).await;
}
