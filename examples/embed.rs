//! An agent in this process, with a tool and a middleware of its own, and a pause for approval.
//!
//! `cargo run --example embed` uses a script of fixed replies. To use a real model, add its name:
//! `cargo run --example embed -- anthropic:MODEL`.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::StreamExt;
use longhaul::{
    Agent, Approval, BoxError, Error, Event, Middleware, Model, ModelReply, ModelRequest, Next, Session,
    Tool, Turn, async_trait,
};
use serde_json::{Value, json};

struct Refund;

#[async_trait]
impl Tool for Refund {
    fn name(&self) -> &str {
        "refund"
    }

    fn description(&self) -> &str {
        "Pay an order back to its customer."
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]})
    }

    async fn call(&self, arguments: Value) -> Result<String, BoxError> {
        Ok(format!("Order {} was refunded.", arguments["order"]))
    }
}

/// Ends the turn once this many tokens are spent.
struct TokenCap {
    most: u64,
    spent: AtomicU64,
}

#[async_trait]
impl Middleware for TokenCap {
    async fn model(
        &self,
        request: ModelRequest,
        next: Next<'_, ModelRequest, ModelReply>,
    ) -> Result<ModelReply, Error> {
        if self.spent.load(Ordering::Relaxed) >= self.most {
            return Err(Error::stop("the token cap is reached"));
        }
        let reply = next.run(request).await?;
        self.spent.fetch_add(reply.input_tokens() + reply.output_tokens(), Ordering::Relaxed);
        Ok(reply)
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/embed.toml");
    let model = match std::env::args().nth(1) {
        Some(name) => Model::named(&name)?,
        None => Model::from_toml(&format!("provider = 'scripted'\nmodel = 'example'\nscript = {script:?}"))?,
    };
    let mut agent = Agent::builder(model)
        .system_prompt("You work at the help desk of a shop.")
        .tool(Refund)
        .approval(Approval::for_tools(["refund"]))
        .middleware(TokenCap { most: 50_000, spent: AtomicU64::new(0) })
        .session(Session::in_memory().with_context("customer", "c-17"))
        .build()?;

    let mut events = agent.stream("Order 4711 came broken. Please refund it.");
    while let Some(event) = events.next().await {
        match event {
            Event::Delta(text) => print!("{text}"),
            Event::ApprovalNeeded(pause) => println!("\n[approving {} {}]", pause.tool, pause.arguments),
            Event::Error(error) => return Err(error.into()),
            _ => {}
        }
    }
    drop(events);

    while let Some(pause) = agent.session().pauses().first() {
        if let Turn::Done(answer) = agent.approve(pause).await? {
            println!("{answer}");
        }
    }
    Ok(())
}
