//! What belongs to a task stays with it: its claims, its files and its contract.

use super::*;

#[tokio::test]
async fn a_claim_stays_with_its_task_when_tasks_change_sessions() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin, worker) = (&fixture.ledger, &fixture.admin, fixture.worker().await);
    let client =
        Caller { actor: Actor { name: "client".to_owned(), role: Role::Worker, project: None }, key: None };
    let offer_and_claim = async || {
        let (lease, base) = (fixture.claim(&worker).await.remove(0), Commit("base".to_owned()));
        ledger.hold_workspace(&lease, &base).await.unwrap();
        let start = Start { commit: base.clone(), head: base, pack: None, bundle: None };
        ledger.set_start(&lease, &start, None).await.unwrap();
        ledger.release(&worker, &lease, &Release::Offer).await.unwrap();
        ledger.claim_task(&client, &NewClaim::default()).await.unwrap().id
    };
    let new = NewTask { goal: "Go".to_owned(), ..NewTask::default() };
    let take_up = |task: &Task| NewExecution {
        input: "Go on".to_owned(),
        task_id: Some(task.id),
        ..NewExecution::default()
    };
    let first = ledger.create_task(admin, &new).await.unwrap();
    ledger.release_claim(&client.actor, offer_and_claim().await).await.unwrap();
    let failure = Release::Failed(ReasonCode::ModelRefused.because("No."));
    ledger.release(&worker, &fixture.claim(&worker).await.remove(0), &failure).await.unwrap();

    let elsewhere = NewExecution { agent: Some("other".to_owned()), ..take_up(&first) };
    let session = ledger.create_execution(admin, &elsewhere, Scope::Session).await.unwrap().session_id;

    let mut tx = ledger.begin().await.unwrap();
    let moved = tx.lock_task(first.id).await.unwrap();
    let vouching = tx.refuse_claimant(&client.actor, &moved).await;
    tx.commit().await.unwrap();
    assert!(matches!(vouching, Err(LedgerError::Refused(Refusal::Forbidden(_)))));

    ledger.command_task(admin, first.id, crate::domain::rules::TaskCommand::Cancel).await.unwrap();
    let second = ledger.create_task(admin, &NewTask { start: Some(false), ..new }).await.unwrap();
    let there = NewExecution { session_id: Some(session), ..take_up(&second) };
    ledger.create_execution(admin, &there, Scope::Session).await.unwrap();
    let held = offer_and_claim().await;

    ledger.remove_claims(Duration::ZERO).await.unwrap();

    let kept = sqlx::query_scalar::<_, ClaimId>("select id from claims");
    assert_eq!(kept.fetch_all(&ledger.pool).await.unwrap(), [held]);
}

#[tokio::test]
async fn a_task_keeps_its_files_when_a_message_that_was_queued_before_it_ends() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin, worker) = (&fixture.ledger, &fixture.admin, fixture.worker().await);
    let new = NewExecution { input: "Go".to_owned(), ..NewExecution::default() };
    let session = ledger.create_execution(admin, &new, Scope::Task).await.unwrap().session_id;
    let queued = NewExecution { session_id: Some(session), ..new };
    ledger.create_execution(admin, &queued, Scope::Task).await.unwrap();
    let first = fixture.claim(&worker).await.remove(0);
    let own = [Subtask { goal: "Go".to_owned(), ..Subtask::default() }];
    let task = ledger.delegate(&first, InvocationId::generate(), &own, false).await.unwrap()[0];
    let failure = Release::Failed(ReasonCode::ModelRefused.because("No."));
    ledger.release(&worker, &first, &failure).await.unwrap();

    ledger.release(&worker, &fixture.claim(&worker).await.remove(0), &done()).await.unwrap();

    ledger.command_task(admin, task, rules::TaskCommand::Retry).await.unwrap();
    let retry = fixture.claim(&worker).await.remove(0);
    assert_eq!((retry.task, retry.workspace), (Some(task), first.workspace));
}

#[tokio::test]
async fn a_subagents_call_is_reconciled_under_the_contract_of_its_task() {
    let fixture = Fixture::new(4).await;
    let (ledger, admin, worker) = (&fixture.ledger, &fixture.admin, fixture.worker().await);
    let contract = Contract { reconcilers: vec!["ops".to_owned()], ..Contract::default() };
    let strict = ProjectSettings { contract: Some(contract), ..ProjectSettings::default() };
    ledger.set_project(&admin.actor, DEFAULT_PROJECT, &strict).await.unwrap();
    ledger.create_task(admin, &NewTask { goal: "Go".to_owned(), ..NewTask::default() }).await.unwrap();
    let new = NewSubagent {
        id: ExecutionId::generate(),
        role: SubagentRole::default(),
        input: "Help".to_owned(),
        model: None,
        options: SessionOptions::default(),
        files: SubagentFiles::Isolated,
        is_background: true,
        most: 1,
    };
    ledger.spawn(&fixture.claim(&worker).await.remove(0), &new).await.unwrap();
    let (subagent, wait) = (fixture.claim(&worker).await.remove(0), WaitId::generate());
    let request = WaitRequest::Reconciliation(CallQuestion::default());
    let opened = Entry::WaitOpened { call: InvocationId::generate(), wait, request };
    ledger.append(&subagent, &append(&subagent, 1, opened)).await.unwrap();

    ledger.set_project(&admin.actor, DEFAULT_PROJECT, &ProjectSettings::default()).await.unwrap();

    let answer = NewAnswer { outcome: Some(Reconciled::Succeeded), ..NewAnswer::default() };
    let refused = ledger.answer_wait(admin, wait, &answer).await.unwrap_err();
    assert_eq!(refused.to_string(), "The contract lets only these reconcile: ops.");
}
