//! The model and the tool of the workload, and the daemon that has them.
//!
//! A run is a number of turns and a last word. Each step of a turn gives 1 KiB of made-up prose at once.

use std::{
    io::Write,
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    config::Settings,
    daemon::{self, StandIns},
    domain::{Finish, InvocationId, Origin, Part, Reply, TokenUsage, ToolCall},
    harness::{Layers, Middleware},
    model::{Model, ModelError, Observer, Request, estimate},
    runtime::{Halt, Outcome},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) const STEP_BYTES: usize = 1024;
pub(super) const LAST_WORD: &str = "Done.";
pub(super) const SEARCH: &str = "search";
/// About what the default system prompt and tools take of a request.
const FRAME_TOKENS: u64 = 5000;

/// Words whose frequencies fall as those of a language do, so that it compresses like prose.
static CORPUS: LazyLock<String> = LazyLock::new(|| {
    let (mut random, letters) = (fastrand::Rng::with_seed(1), b"eeeetttaaooiinnsshhrrdlcumwfgypbvk");
    let mut word = || -> String {
        (0..random.usize(2..10)).map(|_| char::from(letters[random.usize(..letters.len())])).collect()
    };
    let words: Vec<_> = (0..5000).map(|_| word()).collect();
    (0..200_000).flat_map(|_| [&*words[5000f64.powf(random.f64()) as usize - 1], " "]).collect()
});

/// What the step with this number gives. A turn's model step has an even one.
pub(super) fn text(step: usize) -> &'static str {
    &CORPUS[step * STEP_BYTES % (CORPUS.len() - STEP_BYTES)..][..STEP_BYTES]
}

pub(super) fn search_arguments(turn: usize) -> Value {
    json!({"query": format!("query {turn}"), "page": turn})
}

/// Each is an agent of the daemon, and that agent's model.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Workload {
    Searching,
    /// One turn, to warm up with.
    Brief,
    /// The same, and it prints the time of its first step.
    Timed,
    /// It asks a person, and prints the time of the step after the answer.
    Asking,
    Writing,
    Running,
}

struct StandIn {
    workload: Workload,
    turns: usize,
}

impl StandIn {
    fn call(&self, turn: usize) -> Option<(&'static str, Value)> {
        let file = format!("{}.txt", turn % 10);
        Some(match self.workload {
            Workload::Brief | Workload::Timed | Workload::Asking if turn > 0 => return None,
            _ if turn >= self.turns => return None,
            Workload::Searching | Workload::Brief | Workload::Timed => (SEARCH, search_arguments(turn)),
            Workload::Asking => ("harness_wait", json!({"question": "Which one?"})),
            Workload::Writing => ("write_file", json!({"path": file, "content": text(2 * turn + 1)})),
            Workload::Running => ("shell", json!({"command": format!("echo {turn} > {file}")})),
        })
    }
}

#[async_trait]
impl Model for StandIn {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        if let (Workload::Timed, Some(0)) | (Workload::Asking, Some(1)) = (self.workload, request.turn) {
            let _ = writeln!(std::io::stdout(), "{}", humantime::format_rfc3339_nanos(SystemTime::now()));
        }
        let call = request.turn.and_then(|turn| self.call(turn));
        // A request without a turn is for a summary.
        let said = if call.is_none() && request.turn.is_some() {
            LAST_WORD
        } else {
            text(2 * request.turn.unwrap_or(0))
        };
        observer.delta(said);
        let mut parts = vec![Part::Text { text: said.to_owned(), native: None }];
        parts.extend(call.map(|(name, arguments)| {
            Part::Call(ToolCall {
                id: InvocationId::generate(),
                provider_id: format!("call_{}", request.turn.unwrap_or(0)),
                name: name.to_owned(),
                arguments,
                invalid_arguments: None,
                native: None,
            })
        }));
        let input = FRAME_TOKENS + estimate::tokens(STEP_BYTES * request.messages.len());
        Ok(Reply {
            parts,
            origin: Origin { provider: "bench".to_owned(), model: "stand-in".to_owned() },
            finish: Finish::Stop,
            usage: TokenUsage { input, output: estimate::tokens(said.len()), ..TokenUsage::default() },
        })
    }
}

struct Search;

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    #[serde(rename = "query")]
    _query: String,
    page: usize,
}

#[async_trait]
impl Tool for Search {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<SearchArguments>(SEARCH, "Gives a page of what was found."));
        &DEFINITION
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::success(text(2 * parse::<SearchArguments>(arguments)?.page + 1)))
    }
}

#[async_trait]
impl Middleware for Search {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        inner.call_with([Arc::new(Self) as Arc<dyn Tool>]).await
    }
}

/// `longhaul serve`, with the stand-ins.
pub(crate) async fn serve(settings: Settings, turns: usize) -> Result<()> {
    let models = <Workload as strum::VariantArray>::VARIANTS
        .iter()
        .map(|&workload| (workload.to_string(), Arc::new(StandIn { workload, turns }) as Arc<dyn Model>));
    daemon::serve(settings, StandIns { models: models.collect(), middleware: vec![Arc::new(Search)] }).await
}
