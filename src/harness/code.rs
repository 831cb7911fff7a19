//! Offers `run_code` wherever there is a shell.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::{
    runtime::{Halt, Outcome},
    tool::{RunCode, Tool},
};

pub(super) struct Code;

#[async_trait]
impl Middleware for Code {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let shell = inner.slice.tools.iter().find(|tool| tool.definition().spec.name == "shell");
        inner.call_with(shell.map(|shell| Arc::new(RunCode(shell.clone())) as Arc<dyn Tool>)).await
    }
}
