//! Errors, retries and fallback.

use std::io::{Read, Seek};

use tracing::instrument::WithSubscriber;

use super::*;

fn unavailable(message: &str, seconds: Option<u64>) -> ModelError {
    ModelError::Unavailable { message: message.into(), retry_after: seconds.map(Duration::from_secs) }
}

fn rate_limit(retry_after: &str) -> Answer {
    Answer::error(429, "slow down").header("retry-after", retry_after)
}

/// The error of a model that always gets `answer`, and how many requests it made.
async fn failure(provider: &str, answer: Answer) -> (ModelError, usize) {
    let server = FakeProvider::scripted(vec![answer]);
    (ask(&model(provider, &server), &[user("go")]).await.unwrap_err(), server.requests().len())
}

#[tokio::test]
async fn a_passing_error_is_tried_three_times() {
    let overload =
        json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let failed = json!({ "type": "response.failed", "response": { "error": { "code": "server_error", "message": "Oops" } } });
    for (provider, answer, message) in [
        (
            "openai",
            Answer::error(429, "too many tokens for this context window"),
            "HTTP 429: too many tokens for this context window",
        ),
        ("openai", rate_limit("soon"), "HTTP 429: slow down"),
        ("openai", Answer::http(502, "<h1>Bad\n  gateway</h1>"), "HTTP 502: <h1>Bad gateway</h1>"),
        ("openai", Answer::http(503, ""), "HTTP 503 Service Unavailable"),
        ("anthropic", Answer::http(529, overload.to_string()), "HTTP 529: Overloaded"),
        ("anthropic", Answer::raw(sse(&[overload])), "Overloaded"),
        ("openai-responses", Answer::raw(sse(&[failed])), "Oops"),
        ("ollama", Answer::raw("{\"error\":\"the runner stopped\"}\n"), "the runner stopped"),
    ] {
        assert_eq!(failure(provider, answer).await, (unavailable(message, None), 3));
    }
}

#[tokio::test]
async fn a_short_retry_after_sets_the_delay_and_each_retry_is_told() {
    let server =
        FakeProvider::in_order(vec![rate_limit("0.2"), Answer::error(500, "oops"), Answer::text("ok")]);
    let heard = Heard::default();
    assert_eq!(model("openai", &server).reply(&request(&[user("go")]), &heard).await.unwrap().text(), "ok");
    let expected = [
        "openai:m failed (HTTP 429: slow down); attempt 2 of 3 follows in 0.2s.",
        "openai:m failed (HTTP 500: oops); attempt 3 of 3 follows in 0.0s.",
    ];
    assert_eq!(*heard.setbacks.lock(), expected);
}

#[tokio::test]
async fn m8_a_long_retry_after_is_returned_at_once() {
    let google = json!({ "error": { "message": "slow down", "details": [{}, { "retryDelay": "37s" }] } });
    for (provider, answer, seconds) in [
        ("openai", rate_limit("3600"), 3600),
        ("anthropic", rate_limit("Fri, 31 Dec 9999 23:59:59 GMT"), 24 * 3600),
        ("gemini", Answer::http(429, google.to_string()), 37),
    ] {
        assert_eq!(failure(provider, answer).await, (unavailable("HTTP 429: slow down", Some(seconds)), 1));
    }
}

#[tokio::test]
async fn m9_a_bad_key_or_an_unknown_model_is_refused_with_no_retry() {
    for provider in PROVIDERS {
        for (status, text) in [(401, "bad key"), (404, "no such model"), (400, "bad schema")] {
            let refused = ModelError::Refused(format!("HTTP {status}: {text}"));
            assert_eq!(failure(provider, Answer::error(status, text)).await, (refused, 1));
        }
    }
}

#[tokio::test]
async fn a_page_in_place_of_a_stream_points_at_the_base_url() {
    let page = Answer::raw("<html>").header("content-type", "text/html");
    let message = "the server sent \"text/html\" in place of a stream; check base_url";
    assert_eq!(failure("openai", page).await, (ModelError::Refused(message.into()), 1));
}

#[tokio::test]
async fn an_overflow_is_told_from_other_errors_and_not_tried_again() {
    let in_stream =
        json!({ "type": "error", "error": { "code": "context_length_exceeded", "message": "Too long" } });
    for (provider, answer) in [
        ("openai", Answer::http(400, captured("openai_overflow.json"))),
        ("anthropic", Answer::http(400, captured("openai_overflow.json"))),
        ("openai", Answer::overflow()),
        ("openai-responses", Answer::raw(sse(&[in_stream]))),
        ("anthropic", Answer::error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("anthropic", Answer::http(413, "")),
        (
            "gemini",
            Answer::error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        ),
        ("deepseek", Answer::error(400, "This model's maximum context length is 65536 tokens.")),
        ("qwen", Answer::error(400, "Range of input length should be [1, 30720]")),
    ] {
        let outcome = failure(provider, answer).await;
        assert!(matches!(outcome, (ModelError::Overflow(_), 1)), "{provider}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_key_that_the_provider_echoes_is_in_no_error_setback_or_log() {
    let mut log = tempfile::tempfile().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_writer(Arc::new(log.try_clone().unwrap())).finish();
    let echoes = async {
        let echo = json!({ "type": "error", "error": { "message": format!("{KEY} is wrong") } });
        for provider in ["openai", "anthropic", "gemini"] {
            for answer in [Answer::http(500, echo.to_string()), Answer::raw(format!("data: {echo}\n\n"))] {
                let (outcome, heard) = outcome_of(provider, answer).await;
                let error = outcome.unwrap_err();
                assert!(error.to_string().ends_with("[key] is wrong"), "{provider}: {error}");
                tracing::warn!(?error, setbacks = ?heard.setbacks.lock());
            }
        }
    };
    echoes.with_subscriber(subscriber).await;
    let mut logged = String::new();
    log.rewind().unwrap();
    log.read_to_string(&mut logged).unwrap();
    assert!(logged.contains("[key]") && !logged.contains(KEY), "{logged}");
}

#[tokio::test]
async fn a_refused_connection_may_pass_and_its_error_quotes_no_url() {
    // Bound and not listening: the port is ours, and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let table =
        format!("provider = 'gemini'\nmodel = 'm'\nbase_url = '{url}'\napi_key_env = 'KEY'\nattempts = 1");
    let error = ask(&model_with(&parse(&table).unwrap()), &[user("go")]).await.unwrap_err();
    let ModelError::Unavailable { message, .. } = error else { panic!("{error:?}") };
    assert!(message.starts_with("the connection failed: Connection refused"), "{message}");
}

#[tokio::test]
async fn a_redirect_does_not_carry_the_key_to_another_server() {
    let elsewhere = FakeProvider::scripted(vec![Answer::text("ok")]);
    let redirect = Answer::http(307, "").header("location", &format!("{}/messages", elsewhere.base_url()));
    let refused = ModelError::Refused("HTTP 307 Temporary Redirect".into());
    assert_eq!(failure("anthropic", redirect).await, (refused, 1));
    assert!(elsewhere.requests().is_empty());
}

/// Asks `main` and then `spare`, which always get these answers.
async fn fall_back(main: Answer, spare: Answer) -> (Result<Reply, ModelError>, Vec<String>) {
    let (main, spare) = (FakeProvider::scripted(vec![main]), FakeProvider::scripted(vec![spare]));
    let models = vec![("main".into(), model("openai", &main)), ("spare".into(), model("anthropic", &spare))];
    let heard = Heard::default();
    (with_fallbacks(models).reply(&request(&[user("go")]), &heard).await, heard.setbacks.into_inner())
}

#[tokio::test]
async fn m8_the_fallback_model_answers_when_the_first_cannot() {
    for (answer, error) in
        [(rate_limit("3600"), "HTTP 429: slow down"), (Answer::error(401, "no"), "HTTP 401: no")]
    {
        let (reply, setbacks) = fall_back(answer, Answer::text("ok")).await;
        assert_eq!(reply.unwrap().origin.provider, "anthropic");
        assert_eq!(setbacks, [format!("main failed ({error}); falling back to spare.")]);
    }
}

#[tokio::test]
async fn when_every_model_fails_the_wait_is_for_the_first_that_may_come_back() {
    let error = async |main, spare| fall_back(main, spare).await.0.unwrap_err();
    let both =
        |main, spare| format!("no model replied: main failed (HTTP {main}); spare failed (HTTP {spare})");
    let (refusal, limited, refused) = (Answer::error(401, "no"), "429: slow down", "401: no");
    assert_eq!(
        error(rate_limit("60"), rate_limit("3600")).await,
        unavailable(&both(limited, limited), Some(60))
    );
    assert_eq!(
        error(rate_limit("60"), refusal.clone()).await,
        unavailable(&both(limited, refused), Some(60))
    );
    assert_eq!(error(refusal.clone(), refusal).await, ModelError::Refused(both(refused, refused)));
}

#[tokio::test]
async fn an_overflow_does_not_fall_back() {
    let overflow = ModelError::Overflow("HTTP 400: the request is too long".into());
    assert_eq!(fall_back(Answer::overflow(), Answer::text("ok")).await, (Err(overflow), vec![]));
}
