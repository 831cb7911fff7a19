//! From a provider's bytes to a reply.

use super::*;

#[tokio::test]
async fn every_provider_makes_a_tool_call_round_trip() {
    for provider in PROVIDERS {
        let first =
            Answer::text("Let me look.").and_call("shell", command("ls")).and_call("shell", command("pwd"));
        let server = FakeProvider::scripted(vec![first, Answer::text("All done.").usage(70, 3)]);
        let model = model(provider, &server);

        let reply = ask(&model, &[user("go")]).await.unwrap();
        assert_eq!(calls(&reply), [("shell", command("ls")), ("shell", command("pwd"))], "{provider}");
        assert_eq!((reply.text().as_str(), &reply.finish), ("Let me look.", &Finish::Stop), "{provider}");
        assert!(!json!(reply).to_string().contains("native"), "{provider}: {reply:?}");

        let history = [vec![user("go")], step(&reply, &["a.txt", "/src"])].concat();
        let heard = Heard::default();
        let last = model.reply(&request(&history), &heard).await.unwrap();
        let stored = json!({
            "parts": [{ "text": { "text": "All done." } }],
            "origin": { "provider": provider, "model": "m" },
            "finish": "stop",
            "usage": { "input": 70, "output": 3 },
        });
        assert_eq!(json!(last), stored);
        assert_eq!(*heard.text.lock(), "All done.", "{provider}");

        let seen = server.wait_for_request(2).await;
        assert_eq!((seen.system.as_str(), seen.turn), ("Be brief.", 1), "{provider}");
        assert_eq!(
            [&seen.user_texts[..], &seen.results, &seen.tools].concat(),
            ["go", "a.txt", "/src", "shell"]
        );
        assert!(format!("{:?} {}", seen.headers, seen.uri).contains(KEY), "{provider}");
        server.assert_none_rejected();
    }
}

#[tokio::test]
async fn captured_streams_give_their_tool_call() {
    for (provider, file) in [
        ("openai", "openai_tool_call.sse"),
        ("openai-responses", "responses_tool_call.sse"),
        ("anthropic", "anthropic_tool_call.sse"),
    ] {
        let reply = outcome_of(provider, Answer::raw(captured(file))).await.0.unwrap();
        assert_eq!(
            calls(&reply),
            [("write_file", json!({ "path": "hello.txt", "content": "hi" }))],
            "{file}"
        );
        assert_eq!((reply.finish, reply.usage.input, reply.usage.output), (Finish::Stop, 226, 39), "{file}");
    }
}

#[tokio::test]
async fn m1_two_streamed_calls_with_no_index_are_two_calls() {
    for ids in [[Some("a"), Some("b")], [None, None]] {
        let start = |id| json!({ "tool_calls": [{ "id": id, "function": { "name": "shell", "arguments": "{\"command\":" } }] });
        let end = |text| json!({ "tool_calls": [{ "function": { "arguments": text } }] });
        let deltas = [start(ids[0]), end("\"ls\"}"), start(ids[1]), end("\"pwd\"}")];
        let reply = outcome_of("openai", chat_stream(&deltas, Some("tool_calls"))).await.0.unwrap();
        assert_eq!(calls(&reply), [("shell", command("ls")), ("shell", command("pwd"))]);
    }
}

#[tokio::test]
async fn m2_a_call_cut_by_the_output_limit_is_marked_and_its_history_stays_valid() {
    let cut = "{\"path\": \"hello.txt";
    for (provider, answer, arguments) in [
        ("openai", Answer::raw(captured("openai_tool_call_truncated.sse")), cut),
        ("anthropic", Answer::raw(captured("anthropic_tool_call_truncated.sse")), cut),
        ("openai-responses", Answer::cut_off_call("shell", cut).thinking("hm", "c2ln"), cut),
        ("openai", Answer::cut_off_call("shell", ""), ""),
        ("anthropic", Answer::cut_off_call("shell", ""), ""),
    ] {
        let server = FakeProvider::scripted(vec![answer, Answer::text("ok")]);
        let model = model(provider, &server);
        let reply = ask(&model, &[user("go")]).await.unwrap();
        let call = reply.calls().next().unwrap();
        assert_eq!(reply.finish, Finish::Length, "{provider}");
        assert_eq!((call.invalid_arguments.as_deref(), &call.arguments), (Some(arguments), &json!({})));

        ask(&model, &[vec![user("go")], step(&reply, &["cut off"])].concat()).await.unwrap();
        let seen = server.wait_for_request(2).await;
        assert_eq!(seen.results, ["cut off"], "{provider}");
        assert!(!seen.contains("hello.txt"), "{provider} was sent half of a JSON object");
    }
}

#[tokio::test]
async fn arguments_that_are_not_json_are_marked_whatever_the_finish_reason() {
    let call =
        json!({ "index": 0, "id": "a", "function": { "name": "shell", "arguments": "{\"command\": \"rm" } });
    let answer = chat_stream(&[json!({ "tool_calls": [call] })], Some("tool_calls"));
    let reply = outcome_of("openai", answer).await.0.unwrap();
    assert_eq!(calls(&reply), [("shell", json!({}))]);
    assert_eq!(reply.calls().next().unwrap().invalid_arguments.as_deref(), Some("{\"command\": \"rm"));
}

#[tokio::test]
async fn arguments_too_deep_to_be_read_back_from_the_journal_are_marked() {
    let deep = json!({ "command": (0..124).fold(json!(0), |inner, _| json!([inner])) });
    let reply = outcome_of("openai", Answer::call("shell", deep.clone())).await.0.unwrap();
    assert_eq!(calls(&reply), [("shell", json!({}))]);
    assert_eq!(reply.calls().next().unwrap().invalid_arguments, Some(deep.to_string()));
}

#[tokio::test]
async fn m3_a_stream_of_pings_is_given_up_at_the_idle_deadline_and_tried_again() {
    for (provider, ping) in [
        ("anthropic", "event: ping\ndata: {\"type\":\"ping\"}\n\n"),
        ("openai", ": keep-alive\n\n"),
        ("openai", "data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n"),
        ("openai-responses", "data: {\"type\":\"keepalive\"}\n\n"),
    ] {
        let server = FakeProvider::start(move |request| match request.index {
            0 => Answer::raw("").then_forever(ping),
            _ => Answer::text("here"),
        });
        let idle_timeout = Duration::from_millis(300);
        let settings = ModelSettings {
            idle_timeout,
            attempts: 9.try_into().unwrap(),
            ..settings_for(provider, &server)
        };
        let heard = Heard::default();
        let reply = model_with(&settings).reply(&request(&[user("go")]), &heard).await.unwrap();
        assert_eq!(reply.text(), "here");
        let expected = format!(
            "{provider}:m failed (the reply made no progress for 300ms); attempt 2 of 9 follows in 0.0s."
        );
        assert_eq!(heard.setbacks.lock()[0], expected);
    }
}

#[tokio::test]
async fn m3_a_stream_that_breaks_off_gives_no_half_reply() {
    let half = [json!({ "content": "Half" })];
    let before = |file, marker| {
        let stream = String::from_utf8(captured(file)).unwrap();
        Answer::raw(stream.split_once(marker).unwrap().0.to_owned())
    };
    for (provider, broken) in [
        ("openai", chat_stream(&half, None)),
        ("openai", chat_stream(&half, Some("error"))),
        ("openai", Answer::raw("data: {\"choices\":[{\"delta\":{\"con\n\n")),
        ("anthropic", before("anthropic_after_tool_result.sse", "event: message_delta")),
        ("openai-responses", before("responses_tool_call.sse", "event: response.completed")),
        (
            "gemini",
            Answer::raw(sse(&[json!({ "candidates": [{ "content": { "parts": [{ "text": "Half" }] } }] })])),
        ),
        ("ollama", Answer::raw("{\"message\":{\"content\":\"Half\"},\"done\":false}\n")),
    ] {
        let server = FakeProvider::in_order(vec![broken, Answer::text("Whole.")]);
        let heard = Heard::default();
        let reply = model(provider, &server).reply(&request(&[user("go")]), &heard).await.unwrap();
        assert_eq!(reply.parts, [Part::Text { text: "Whole.".into(), native: None }], "{provider}");
        assert_eq!((heard.text.lock().as_str(), heard.setbacks.lock().len()), ("Whole.", 1), "{provider}");
    }
}

#[tokio::test]
async fn a_reply_that_never_ends_is_given_up_at_the_timeout() {
    let word = sse(&[json!({ "choices": [{ "delta": { "content": "and " } }] })]);
    let server = FakeProvider::scripted(vec![Answer::raw("").then_forever(word)]);
    let settings = ModelSettings { timeout: Duration::from_millis(100), ..settings_for("openai", &server) };
    let message = "the reply was not finished after 100ms".to_owned();
    let expected = ModelError::Unavailable { message, retry_after: None };
    assert_eq!(ask(&model_with(&settings), &[user("go")]).await, Err(expected));
}

#[tokio::test]
async fn m4_one_byte_per_chunk_keeps_every_character() {
    let text = "日本語 🙂 é 👨‍👩‍👧";
    for provider in PROVIDERS {
        let answer = Answer::text(text).and_call("shell", command(text)).in_chunks_of(1);
        let (reply, heard) = outcome_of(provider, answer).await;
        let reply = reply.unwrap();
        assert_eq!((reply.text().as_str(), heard.text.lock().as_str()), (text, text), "{provider}");
        assert_eq!(calls(&reply), [("shell", command(text))], "{provider}");
    }
}

#[tokio::test]
async fn m7_usage_is_counted_once_or_is_an_estimate_marked_as_such() {
    let usage = async |provider, answer| outcome_of(provider, answer).await.0.unwrap().usage;
    let last_chunk = usage("openai", Answer::raw(captured("openai_after_tool_result.sse"))).await;
    assert_eq!(
        last_chunk,
        TokenUsage { input: 276, output: 3, cached: 264, estimated: false, nano_usd: None }
    );
    let cache_beside_input =
        usage("anthropic", Answer::raw(captured("anthropic_tool_call_truncated.sse"))).await;
    assert_eq!(
        cache_beside_input,
        TokenUsage { input: 226, output: 24, cached: 225, estimated: false, nano_usd: None }
    );

    let estimate = TokenUsage { input: 24, output: 3, cached: 0, estimated: true, nano_usd: None };
    assert_eq!(
        usage("openai", chat_stream(&[json!({ "content": "twelve bytes" })], Some("stop"))).await,
        estimate
    );
    assert_eq!(usage("openai", Answer::text("twelve bytes").usage(0, 0)).await, estimate);
}

#[tokio::test]
async fn a_filtered_reply_and_an_unknown_finish_reason_are_replies() {
    for (reason, finish) in [("content_filter", Finish::Filtered), ("bored", Finish::Other("bored".into()))] {
        let (reply, _) = outcome_of("openai", chat_stream(&[json!({ "content": "So" })], Some(reason))).await;
        assert_eq!(reply.unwrap().finish, finish);
    }
}

#[tokio::test]
async fn a_held_answer_arrives_once_it_is_released() {
    let hold = Hold::new();
    let server = FakeProvider::scripted(vec![Answer::text("late").held(&hold)]);
    let model = model("openai", &server);
    let call = tokio::spawn(async move { ask(&model, &[user("go")]).await });
    server.wait_for_request(1).await;
    assert!(!call.is_finished());
    hold.release();
    assert_eq!(call.await.unwrap().unwrap().text(), "late");
}
