//! `longhaul mcp`: the daemon's MCP door on standard input and output.

use std::io::{BufRead, Write};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};

use super::{CliError, Exit, Result};
use crate::client::Client;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const INTERNAL_ERROR: i32 = -32603;

pub(super) async fn run(client: &Client) -> Result<Exit> {
    let (sender, mut lines) = tokio::sync::mpsc::channel(16);
    std::thread::spawn(move || {
        std::io::stdin()
            .lock()
            .split(b'\n')
            .map_while(Result::ok)
            .try_for_each(|line| sender.blocking_send(line))
    });
    let (mut calls, mut agreed) = (FuturesUnordered::new(), None);
    loop {
        tokio::select! {
            Some(line) = lines.recv() => calls.push(answer(client, line, agreed.clone())),
            Some(answer) = calls.next() => if let Some(answer) = answer {
                agreed = answer["result"]["protocolVersion"].as_str().map(str::to_owned).or(agreed);
                writeln!(std::io::stdout(), "{answer}").map_err(CliError::io("cannot answer"))?;
            },
            else => return Ok(Exit::Success),
        }
    }
}

/// The door keeps no state, so it has no use for notifications.
async fn answer(client: &Client, line: Vec<u8>, agreed: Option<String>) -> Option<Value> {
    let error = |id: &Value, code: i32, message: String| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    let message = match serde_json::from_slice::<Value>(&line) {
        _ if line.trim_ascii().is_empty() => return None,
        Ok(message) if message.is_object() => message,
        Ok(_) => {
            return Some(error(&Value::Null, INVALID_REQUEST, "A message must be an object.".to_owned()));
        }
        Err(fault) => {
            return Some(error(&Value::Null, PARSE_ERROR, format!("The line is not JSON: {fault}.")));
        }
    };
    let id = message.get("method").and(message.get("id"))?;
    let answer = client.mcp(&message, agreed.as_deref()).await;
    Some(answer.unwrap_or_else(|fault| error(id, INTERNAL_ERROR, fault.to_string())))
}
