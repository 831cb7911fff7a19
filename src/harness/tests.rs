//! The loop and its hooks, on a journal in memory.

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    domain::{Claim, Contract, Conversation, InputSource, InvocationId, Message},
    model::{self, ModelSettings},
    runtime::Allowance,
    tool::{Definition, Tool, ToolError, ToolOutcome},
};

#[derive(Default)]
struct InMemory(Mutex<Conversation>);

#[async_trait]
impl Journal for InMemory {
    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.0.lock()
    }

    async fn append(&self, entries: Vec<Entry>) -> Result<(), Halt> {
        entries.iter().for_each(|entry| self.0.lock().apply(entry));
        Ok(())
    }

    async fn take_mail(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn check_budget(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn whole_result(&self, _: InvocationId) -> Result<Option<Arc<str>>, Halt> {
        Ok(None)
    }

    fn show(&self, _: &str) {}
}

struct Echo(Definition);

#[async_trait]
impl Tool for Echo {
    fn definition(&self) -> &Definition {
        &self.0
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::success(arguments.to_string()))
    }
}

/// Notes when each of its hooks is entered and left, and signs the arguments of each call.
struct Tracer(&'static str, Arc<Mutex<Vec<String>>>);

impl Tracer {
    async fn around<T>(&self, hook: &str, inner: impl Future<Output = T>) -> T {
        self.1.lock().push(format!("{}.{hook}(", self.0));
        let outcome = inner.await;
        self.1.lock().push(")".to_owned());
        outcome
    }
}

#[async_trait]
impl Middleware for Tracer {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        self.around("call", inner.call()).await
    }

    async fn step(&self, inner: Layers<'_>) -> Result<Step, Halt> {
        self.around("step", inner.step()).await
    }

    async fn tool(&self, mut tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        tool_use.call.arguments[self.0] = true.into();
        self.around("tool", inner.tool(tool_use)).await
    }

    async fn model(&self, request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        self.around("model", inner.model(request)).await
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        self.around("prompt", inner.system_prompt()).await
    }
}

#[tokio::test]
async fn each_hook_wraps_the_next_like_an_onion() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &script,
        "[[replies]]\ncalls = [{ name = 'echo', arguments = {} }]\n[[replies]]\ntext = 'Done.'",
    )
    .unwrap();
    let settings = ModelSettings {
        script: Some(script.path().into()),
        ..ModelSettings::from_shorthand("scripted:demo").unwrap()
    };
    let trace = Arc::new(Mutex::default());
    let tracers = ["a", "b"].map(|name| Arc::new(Tracer(name, trace.clone())) as Arc<dyn Middleware>);
    let agent =
        Agent::new(model::connect(&settings).unwrap(), settings.window(), &HarnessSettings::default())
            .inside(tracers.into());
    let journal = InMemory::default();
    journal.append(vec![Entry::input(InputSource::Message, "Go")]).await.unwrap();
    let slice = Slice {
        journal: &journal,
        session: &Default::default(),
        files: None,
        memory: None,
        spawner: None,
        tools: &[Arc::new(Echo(Definition::of::<Value>("echo", "Echoes.")))],
        contract: &Contract::default(),
        is_task: false,
        allowance: Allowance::default(),
        should_yield: &CancellationToken::new(),
    };

    let outcome = agent.run_slice(&slice).await;

    assert_eq!(outcome, Ok(Outcome::Done(Claim { summary: "Done.".to_owned(), ..Claim::default() })));
    let ask = "a.prompt(b.prompt())a.model(b.model())";
    assert_eq!(
        trace.lock().concat(),
        format!("a.call(b.call(a.step(b.step({ask}a.tool(b.tool())))a.step(b.step({ask}))))")
    );
    let Message::Results(results) = journal.conversation().messages()[2].clone() else {
        panic!("no results")
    };
    assert_eq!(&*results[0].text, r#"{"a":true,"b":true}"#);
}
