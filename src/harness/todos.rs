//! `todo_write`: the agent's own list of what is left, which outlasts compactions.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Layers, Middleware};
use crate::{
    domain::{InvocationId, TODOS},
    runtime::{Halt, Outcome, Slice},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) const TODO_WRITE: &str = "todo_write";
const MAX_BYTES: usize = 4000;

pub(super) struct Todos;

#[async_trait]
impl Middleware for Todos {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        inner.call_with([Arc::new(WriteTodos(inner.slice)) as Arc<dyn Tool>]).await
    }
}

struct WriteTodos<'a>(&'a Slice<'a>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    todos: Vec<Todo>,
}

#[derive(Deserialize, JsonSchema)]
struct Todo {
    content: String,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

#[async_trait]
impl Tool for WriteTodos<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(TODO_WRITE, include_str!("descriptions/todo_write.md"))
        });
        &DEFINITION
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { todos } = parse(arguments)?;
        let list = todos
            .iter()
            .map(|todo| format!("- [{}] {}", todo.status, todo.content.trim()))
            .collect::<Vec<_>>()
            .join("\n");
        if list.len() > MAX_BYTES {
            return Err(ToolError::Invalid(format!(
                "the list is over {MAX_BYTES} bytes; shorten it, or drop what is completed"
            )));
        }
        self.0.note(TODOS, &list).await?;
        let left = todos.iter().filter(|todo| todo.status != Status::Completed).count();
        Ok(ToolOutcome::success(format!("Saved: {left} of {} left to do.", todos.len())))
    }
}
