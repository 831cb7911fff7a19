//! What the ledger counts and announces beside its rows.

use super::*;

#[tokio::test]
async fn events_are_counted_whether_or_not_there_is_a_notifier() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let fixture = Fixture::new(4).await;
    let (ledger, admin) = (&fixture.ledger, &fixture.admin);
    let notifier = NewNotifier { url: "http://unused.invalid".to_owned(), format: None, project: None };

    ledger.cancel_execution(admin, fixture.start().await.id).await.unwrap();
    ledger.add_notifier(admin, &notifier).await.unwrap();
    ledger.cancel_execution(admin, fixture.start().await.id).await.unwrap();

    let page = recorder.handle().render();
    assert!(page.contains(r#"longhaul_executions_ended_total{status="CANCELLED"} 2"#), "{page}");
}

#[tokio::test]
async fn a_memory_job_is_charged_to_its_execution_in_full() {
    let fixture = Fixture::new(4).await;
    let (ledger, worker, execution) = (&fixture.ledger, fixture.worker().await, fixture.start().await);
    let ending = Release::Done { output: String::new(), work: None, extract_after: Some(Duration::ZERO) };
    ledger.release(&worker, &fixture.claim(&worker).await.remove(0), &ending).await.unwrap();
    let job = ledger.claim_memory_job(&worker).await.unwrap().unwrap();
    let origin = Origin { provider: "openai".to_owned(), model: "fake".to_owned() };
    let usage = TokenUsage { input: 100, output: 10, cached: 80, nano_usd: None, estimated: true };
    let work = MemoryWork::Extracted { notes: Vec::new(), through: 1, has_more: false };

    ledger.finish_memory_job(&job, &work, Some(&(origin, usage)), Duration::ZERO).await.unwrap();

    assert_eq!(
        ledger.execution(&fixture.admin.actor, execution.id).await.unwrap().usage,
        Usage {
            input_tokens: 100,
            output_tokens: 10,
            cached_tokens: 80,
            estimated: true,
            ..Usage::default()
        }
    );
}

#[tokio::test]
async fn other_daemons_are_asked_only_for_the_sessions_that_still_have_a_reader() {
    let (hints, read) = (Hints::default(), SessionId::generate());
    let _reader = hints.listen_to_session(read);
    drop(hints.listen_to_session(SessionId::generate()));
    hints.take_outgoing().await;

    hints.renew_interest();

    assert!(
        matches!(hints.take_outgoing().await[..], [crate::ledger::hints::Note::Interest(session)] if session == read)
    );
}
