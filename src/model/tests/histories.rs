//! From a history to a provider's request.

use super::*;
use crate::domain::{InvocationId, ToolCall};

const THOUGHT: &str = "a private thought";
const SIGNATURE: &str = "c2lnbmF0dXJl";

fn named(provider: &str, name: &str, server: &FakeProvider) -> Arc<dyn Model> {
    model_with(&ModelSettings { model: name.into(), ..settings_for(provider, server) })
}

fn thinker() -> FakeProvider {
    let first = Answer::text("Looking.").and_call("shell", command("ls")).thinking(THOUGHT, SIGNATURE);
    FakeProvider::scripted(vec![first.and_call("shell", command("pwd")), Answer::text("ok")])
}

async fn after_one_step(model: &Arc<dyn Model>) -> Vec<Message> {
    let reply = ask(model, &[user("go")]).await.unwrap();
    [vec![user("go")], step(&reply, &["a.txt", "/src"])].concat()
}

#[tokio::test]
async fn m5_thinking_goes_back_verbatim_to_the_model_that_made_it() {
    let reasoning = json!({
        "type": "reasoning", "id": "rs_0",
        "summary": [{ "type": "summary_text", "text": THOUGHT }], "encrypted_content": SIGNATURE,
    });
    let signed_block = json!({ "type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE });
    for (provider, name, place, expected) in [
        ("anthropic", "m", "/messages/1/content/0", signed_block),
        ("openai-responses", "gpt-5", "/input/1", reasoning),
        ("openai-responses", "gpt-5", "/input/3/id", json!("fc_call_0_0")),
        ("openai-responses", "gpt-5", "/include", json!(["reasoning.encrypted_content"])),
        ("gemini", "gemini-3-flash", "/contents/1/parts/2/thoughtSignature", json!(SIGNATURE)),
        ("gemini", "gemini-3-flash", "/contents/1/parts/3/thoughtSignature", Value::Null),
        ("deepseek", "m", "/messages/2/reasoning_content", json!(THOUGHT)),
        ("qwen", "m", "/messages/2/reasoning_content", json!(THOUGHT)),
        ("openai", "m", "/messages/2/reasoning_content", json!(THOUGHT)),
        ("ollama", "m", "/messages/2/thinking", json!(THOUGHT)),
    ] {
        let server = thinker();
        let model = named(provider, name, &server);
        ask(&model, &after_one_step(&model).await).await.unwrap();
        let body = &server.wait_for_request(2).await.body;
        assert_eq!(body.pointer(place).unwrap_or(&Value::Null), &expected, "{provider}: {body}");
    }
}

#[tokio::test]
async fn m5_no_other_model_is_sent_thinking_and_each_accepts_the_history() {
    let server = thinker();
    for author in PROVIDERS {
        let history = after_one_step(&model(author, &server)).await;
        for reader in PROVIDERS {
            let name = if reader == author { "another" } else { "m" };
            assert_eq!(ask(&named(reader, name, &server), &history).await.unwrap().text(), "ok");
            let seen = server.requests().pop().unwrap();
            assert!(
                !seen.contains(THOUGHT) && !seen.contains(SIGNATURE),
                "{author} to {reader}: {}",
                seen.body
            );
            assert!(seen.contains("Looking."), "{author} to {reader}");
            assert_eq!(seen.results, ["a.txt", "/src"], "{author} to {reader}");
        }
    }
    server.assert_none_rejected();
}

#[tokio::test]
async fn m5_a_signature_on_a_chat_call_goes_back_with_it() {
    let extra = json!({ "google": { "thought_signature": SIGNATURE } });
    let call =
        json!({ "id": "a", "function": { "name": "shell", "arguments": "{}" }, "extra_content": extra });
    let first = chat_stream(&[json!({ "tool_calls": [call] })], Some("tool_calls"));
    let server = FakeProvider::scripted(vec![first, Answer::text("ok")]);
    let model = model("openai", &server);
    ask(&model, &after_one_step(&model).await).await.unwrap();
    assert_eq!(server.wait_for_request(2).await.body["messages"][2]["tool_calls"][0]["extra_content"], extra);
}

#[tokio::test]
async fn m6_anthropic_is_asked_to_drop_thinking_whose_context_has_changed() {
    let server = thinker();
    let model = named("anthropic", "claude-opus-5-5", &server);
    let changed = Request { system: "Be thorough.".into(), ..request(&after_one_step(&model).await) };
    model.reply(&changed, &Heard::default()).await.unwrap();
    let body = &server.wait_for_request(2).await.body;
    assert_eq!(body["thinking"]["block_binding"], json!({ "prefix_mismatch_behavior": "drop_block" }));
}

fn written_by(provider: &str, parts: Vec<Part>) -> Reply {
    let origin = Origin { provider: provider.into(), model: "m".into() };
    Reply { parts, origin, finish: Finish::Stop, usage: TokenUsage::default() }
}

fn call(provider_id: &str, name: &str) -> Part {
    Part::Call(ToolCall {
        id: InvocationId::generate(),
        provider_id: provider_id.into(),
        name: name.into(),
        arguments: json!({ "z": 0.1, "a": "\0" }),
        invalid_arguments: None,
        native: None,
    })
}

#[tokio::test]
async fn m10_an_awkward_history_is_a_valid_request_with_the_same_bytes_each_time() {
    for provider in PROVIDERS {
        let own = |parts| written_by(provider, parts);
        let signed = json!({ "type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE });
        let history = [
            vec![user("one"), user("two\0")],
            step(&own(vec![]), &[]),
            vec![user("three")],
            step(
                &own(vec![call("same", "shell"), call("same", "shell"), call("", "shell")]),
                &["1", "2\0", ""],
            ),
            vec![user("four")],
            step(&own(vec![call("same", "no such.tool")]), &["4"]),
            step(&own(vec![Part::Text { text: " \n".into(), native: None }]), &[]),
            step(&own(vec![Part::Thinking { text: THOUGHT.into(), native: Some(signed) }]), &[]),
            step(&written_by("scripted", vec![call("odd id|é", "shell")]), &["5"]),
            vec![user(" ")],
        ]
        .concat();
        let server = FakeProvider::start(|_| Answer::text("ok"));
        ask(&model(provider, &server), &history).await.unwrap();
        ask(&model(provider, &server), &history).await.unwrap();

        let seen = server.requests();
        assert_eq!(seen[0].raw, seen[1].raw, "{provider}");
        assert_eq!(seen[0].user_texts.join("\n"), "one\ntwo\0\nthree\nfour\n(empty message)", "{provider}");
        assert_eq!(seen[0].results, ["1", "2\0", "(no tool output)", "4", "5"], "{provider}");
        assert_eq!(seen[0].turn, 3, "{provider}");
        assert!(!seen[0].contains("odd id") && !seen[0].contains("no such.tool"), "{provider}");
    }
}

#[tokio::test]
async fn m10_a_reply_is_sent_the_same_before_and_after_it_is_stored() {
    for provider in PROVIDERS {
        let first =
            Answer::call("shell", json!({ "z": 0.1, "a": [1e300, "\0é"] })).thinking(THOUGHT, SIGNATURE);
        let server = FakeProvider::scripted(vec![first, Answer::text("ok")]);
        let model = model(provider, &server);
        let reply = ask(&model, &[user("go")]).await.unwrap();
        let mut history = [vec![user("go")], step(&reply, &["1"])].concat();
        ask(&model, &history).await.unwrap();
        history[1] = Message::Assistant(Arc::new(reply));
        ask(&model, &history).await.unwrap();
        assert_eq!(server.requests()[1].raw, server.requests()[2].raw, "{provider}");
    }
}

#[tokio::test]
async fn the_fake_provider_rejects_an_unpaired_call_or_result_in_each_protocol() {
    let server = thinker();
    let providers = ["openai", "openai-responses", "anthropic", "gemini", "ollama"];
    for provider in providers {
        let model = model(provider, &server);
        ask(&model, &after_one_step(&model).await).await.unwrap();
        let valid = server.requests().pop().unwrap();
        let list =
            ["messages", "input", "contents"].into_iter().find(|list| valid.body[list].is_array()).unwrap();
        let items = valid.body[list].as_array().unwrap();
        let no_result = items[..items.len() - 1].to_vec();
        let no_call = [&items[..], &items[items.len() - 1..]].concat();
        for (items, fault) in [(no_result, "has no result"), (no_call, "has no call")] {
            let url = server.base_url().replace("/v1", valid.uri.path());
            let response =
                reqwest::Client::new().post(url).json(&json!({ list: items })).send().await.unwrap();
            assert_eq!(response.status(), 400, "{provider}");
            assert!(server.rejections().pop().unwrap().ends_with(fault), "{provider}");
        }
    }
    assert_eq!(server.rejections().len(), 2 * providers.len());
}
