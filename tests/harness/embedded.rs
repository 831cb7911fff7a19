//! The library, as a host uses it.

use std::{fs, sync::Arc};

use futures::{FutureExt, StreamExt};
use longhaul::{
    Agent, AgentBuilder, Approval, BoxError, ContextSource, Error, ErrorKind, Event, Handler, Message,
    Middleware, Model, ModelReply, ModelRequest, Next, Progress, Ruling, Runtime, Session, Tool, ToolCall,
    ToolResult, Turn, async_trait,
};
use parking_lot::Mutex;
use serde_json::Map;

use super::{Answer, FakeProvider, Value, json};

pub fn agent(provider: &FakeProvider) -> AgentBuilder {
    Agent::builder(
        Model::from_toml(&format!(
            "provider = 'openai'\nmodel = 'fake'\nbase_url = '{}'\nattempts = 1",
            provider.base_url()
        ))
        .unwrap(),
    )
}

fn done(answer: &str) -> Turn {
    Turn::Done(answer.to_owned())
}

/// Notes each call, and never returns from one that asks it to hang.
#[derive(Clone, Default)]
struct Pay(Arc<Mutex<Vec<Value>>>);

#[async_trait]
impl Tool for Pay {
    fn name(&self) -> &str {
        "pay"
    }

    fn description(&self) -> &str {
        "Pays."
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "required": ["amount"]})
    }

    async fn call(&self, arguments: Value) -> Result<String, BoxError> {
        self.0.lock().push(arguments["amount"].clone());
        if arguments["hang"] == true {
            std::future::pending::<()>().await;
        }
        Ok("Paid.".to_owned())
    }
}

fn pay(amount: u32) -> Answer {
    Answer::call("pay", json!({"amount": amount}))
}

fn kind(event: &Event) -> String {
    format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

#[tokio::test]
async fn a_session_in_a_file_pauses_at_an_approval_and_goes_on_in_another_agent() {
    let provider = FakeProvider::scripted(vec![
        Answer::text("Paying.").and_call("pay", json!({"amount": 1})),
        pay(2),
        Answer::text("One paid."),
    ]);
    let (dir, tool) = (tempfile::tempdir().unwrap(), Pay::default());
    let path = dir.path().join("a session.jsonl");
    let open = || {
        agent(&provider)
            .tool(tool.clone())
            .approval(Approval::for_tools(["pay"]))
            .session(Session::open(&path).unwrap())
            .build()
            .unwrap()
    };

    let mut first = open();
    let events: Vec<_> = first.stream("Pay").collect().await;
    assert_eq!(
        events.iter().map(kind).collect::<Vec<_>>(),
        ["TurnStarted", "Delta", "Message", "ToolCall", "ApprovalNeeded", "TurnEnded"]
    );
    assert_eq!(first.call("More").await.unwrap_err().kind(), ErrorKind::Usage);
    assert!(Session::open(&path).is_err_and(|error| error.to_string().contains("another session")));
    drop(first);
    fs::write(&path, fs::read_to_string(&path).unwrap() + r#"{"seq":4,"at":"20"#).unwrap();

    let mut second = open();
    let Turn::Paused(pauses) = second.approve(&second.session().pauses()[0]).await.unwrap() else { panic!() };
    assert_eq!(second.deny(&pauses[0], "Enough.").await.unwrap(), done("One paid."));
    assert_eq!(*tool.0.lock(), [1]);
    assert_eq!(second.session().export(), fs::read_to_string(&path).unwrap());
    provider.assert_none_rejected();

    drop(second);
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen("reply", "ripley", 1)).unwrap();
    assert!(Session::open(&path).is_err_and(|error| error.to_string().contains("a session.jsonl: line 2")));
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_not_made_again_without_a_word_from_the_host() {
    let (provider, tool) = (
        FakeProvider::scripted(vec![
            Answer::call("pay", json!({"amount": 1, "hang": true})),
            Answer::text("Unsure."),
        ]),
        Pay::default(),
    );
    let mut agent = agent(&provider).tool(tool.clone()).build().unwrap();
    tokio::select! {
        turn = agent.call("Pay") => panic!("{turn:?}"),
        () = super::until("it pays", async || (!tool.0.lock().is_empty()).then_some(())) => {}
    }

    let Turn::Paused(pauses) = agent.resume().await.unwrap() else { panic!() };

    assert!(pauses[0].was_started);
    assert_eq!(agent.deny(&pauses[0], "It did not arrive.").await.unwrap(), done("Unsure."));
    assert_eq!(*tool.0.lock(), [1]);
}

#[derive(Clone, Default)]
struct Host(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Middleware for Host {
    async fn call(&self, next: Next<'_, (), Progress>) -> Result<Progress, Error> {
        self.0.lock().push("call".to_owned());
        next.run(()).await
    }

    async fn step(&self, next: Next<'_, (), Progress>) -> Result<Progress, Error> {
        self.0.lock().push("step".to_owned());
        next.run(()).await
    }

    async fn tool(&self, call: &ToolCall, next: Next<'_, (), ToolResult>) -> Result<ToolResult, Error> {
        let result = next.run(()).await?;
        self.0.lock().push(format!("{} failed: {}", call.name, result.is_error()));
        Ok(ToolResult::success(result.text().unwrap().to_uppercase()))
    }

    async fn model(
        &self,
        mut request: ModelRequest,
        next: Next<'_, ModelRequest, ModelReply>,
    ) -> Result<ModelReply, Error> {
        request.remind("Be brief.");
        next.run(request).await
    }

    async fn system_prompt(&self, next: Next<'_, (), String>) -> Result<String, Error> {
        Ok(next.run(()).await? + " Signed.")
    }
}

#[async_trait]
impl Handler for Host {
    async fn screen(&self, call: &ToolCall, context: &Map<String, Value>) -> Result<Ruling, BoxError> {
        Ok(match call.arguments["amount"].as_u64() {
            Some(100..) => Ruling::Block("Too much.".to_owned()),
            _ => Ruling::Rewrite(Map::from_iter([("amount".to_owned(), context["cap"].clone())])),
        })
    }
}

#[async_trait]
impl ContextSource for Host {
    fn name(&self) -> &str {
        "orders"
    }

    async fn fetch(&self, input: &str, _: &Map<String, Value>) -> Result<String, BoxError> {
        Ok(format!("About {input}"))
    }
}

#[async_trait]
impl Runtime for Host {
    async fn respond(&self, history: &[Message]) -> Result<String, BoxError> {
        Ok(format!("{history:?}"))
    }
}

#[tokio::test]
async fn a_host_has_a_say_at_every_hook() {
    let provider =
        FakeProvider::scripted(vec![pay(9).and_call("pay", json!({"amount": 500})), Answer::text("Done.")]);
    let (host, tool, folder) = (Host::default(), Pay::default(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("AGENTS.md"), "Round down.").unwrap();
    let session =
        Session::in_memory().with_system_prompt("You pay.").with_tools(["pay"]).with_context("cap", 5);
    let built = agent(&provider)
        .folder(folder.path())
        .tool(tool.clone())
        .middleware(host.clone())
        .handler(host.clone())
        .context_source(host.clone());

    assert_eq!(built.session(session).build().unwrap().call("Pay").await.unwrap(), done("Done."));

    assert_eq!(*host.0.lock(), ["call", "step", "pay failed: false", "pay failed: true", "step"]);
    assert_eq!(*tool.0.lock(), [5]);
    let seen = &provider.requests()[1];
    assert!(
        seen.system.starts_with("You pay.")
            && seen.system.contains("Round down.")
            && seen.system.ends_with(" Signed.")
    );
    assert!(
        seen.contains("Be brief.") && seen.contains("About Pay") && seen.results[1].contains("TOO MUCH.")
    );
    assert_eq!((&seen.tools[..], &*seen.results[0]), (&["pay".to_owned()][..], "PAID."));
}

#[tokio::test]
async fn the_call_hook_wraps_a_long_turn_once() {
    let provider = FakeProvider::scripted((0..25).map(pay).chain([Answer::text("Done.")]).collect());
    let host = Host::default();

    agent(&provider)
        .tool(Pay::default())
        .middleware(host.clone())
        .build()
        .unwrap()
        .call("Pay")
        .await
        .unwrap();

    let entered = ["call", "step"].map(|hook| host.0.lock().iter().filter(|noted| *noted == hook).count());
    assert_eq!(entered, [1, 26]);
}

#[tokio::test]
async fn sessions_are_switched_replaced_and_closed_and_another_runtime_can_stand_behind_one() {
    let provider = FakeProvider::start(|seen| match seen.index {
        0 => Answer::error(503, "busy"),
        _ => Answer::text(seen.user_texts.join(",")),
    });
    let mut agent = agent(&provider).build().unwrap();
    let mut events = agent.subscribe();

    assert_eq!(agent.call("a").await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(agent.resume().await.unwrap(), done("a"));
    let first = agent.switch_session(Session::in_memory());
    assert_eq!(agent.call("b").await.unwrap(), done("b"));
    agent.replace_session(first);
    agent.set_runtime(Some(Box::new(Host::default())));
    assert_eq!(agent.call("c").await.unwrap(), done(r#"[User("a"), Agent("a"), User("c")]"#));
    agent.set_runtime(None);
    assert_eq!(agent.call("d").await.unwrap(), done("a,c,d"));
    agent.close_session();
    assert_eq!(agent.call("e").await.unwrap(), done("e"));

    let heard = std::iter::from_fn(|| events.next().now_or_never()?).map(|event| kind(&event));
    let heard: Vec<_> = heard.filter(|kind| kind.starts_with("Session") || kind == "Error").collect();
    assert_eq!(heard, ["Error", "SessionSwitched", "SessionReplaced", "SessionClosed"]);
    assert!(self::agent(&provider).tool(Pay::default()).tool(Pay::default()).build().is_err());
}

#[test]
fn a_key_that_is_pasted_into_a_models_table_is_not_repeated_in_the_error() {
    let error =
        Model::from_toml("provider = 'openai'\nmodel = 'm'\napi_key = 'sk-secret'").unwrap_err().to_string();
    assert!(error.starts_with("line 3: unknown field `api_key`") && !error.contains("sk-secret"), "{error}");
}

struct Named(&'static str);

#[async_trait]
impl Tool for Named {
    fn name(&self) -> &str {
        self.0
    }

    fn description(&self) -> &str {
        "Does nothing."
    }

    fn parameters(&self) -> Value {
        json!({"type": "object"})
    }

    async fn call(&self, _: Value) -> Result<String, BoxError> {
        Ok(String::new())
    }
}

#[tokio::test]
async fn a_hosts_tool_gets_no_second_name_and_cannot_take_one_of_the_agents() {
    let provider = FakeProvider::scripted(vec![Answer::text("Done.")]);

    agent(&provider).tool(Named("shell")).build().unwrap().call("Go").await.unwrap();

    assert_eq!(provider.requests()[0].tools, ["shell", "read_result", "todo_write"]);
    for name in ["todo_write", "harness_wait"] {
        let built = agent(&provider).tool(Named(name)).build();
        assert!(built.is_err_and(|error| error.kind() == ErrorKind::Usage), "{name}");
    }
}
