//! A real process in the sandbox, whose side of ACP the test speaks.

use std::time::Duration;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// The agent has it in `API_KEY`.
pub const KEY: &str = "sk-of-the-outside-agent";

pub struct Stage(TcpListener);

/// The process exits when this is dropped.
pub struct Puppet {
    stream: BufReader<TcpStream>,
    /// How the session was opened.
    pub opened: Value,
    pub prompt: String,
    prompt_id: Value,
}

/// What the agent does when it is asked to load its session.
#[derive(Clone, Copy)]
pub enum Memory {
    Replays,
    SaysYesToAnyId,
    Refuses,
}

impl Stage {
    /// Sets up the agent `outside`. `more` continues its table.
    pub async fn new(more: &str) -> (Self, World) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, relay) = (listener.local_addr().unwrap().port(), include_str!("relay.sh"));
        let world = World::scripted(Vec::new()).await;
        world.configure(&format!(
            "[agents.outside]\nruntime = 'acp'\ncommand = ['bash', '-c', '''{relay}''']\nenv = {{ PORT = '{port}', API_KEY = '{KEY}' }}\n{more}"
        ));
        (Self(listener), world)
    }

    pub async fn started(&self) -> Puppet {
        let (stream, _) = timeout(PATIENCE, self.0.accept()).await.expect("no agent was started").unwrap();
        Puppet {
            stream: BufReader::new(stream),
            opened: Value::Null,
            prompt: String::new(),
            prompt_id: Value::Null,
        }
    }

    /// The next agent process, once it has its prompt.
    pub async fn prompted(&self, memory: Memory) -> Puppet {
        let mut agent = self.started().await;
        agent.send("A banner, which is not JSON").await;
        loop {
            let request = agent.receive().await.unwrap();
            let result = match (text(&request["method"]), memory) {
                ("initialize", _) => {
                    json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}})
                }
                ("session/new", _) => json!({"sessionId": "s1"}),
                ("session/load", Memory::Replays) => {
                    agent.say("Replayed.").await;
                    agent.did("echo replayed").await;
                    json!({})
                }
                ("session/load", Memory::SaysYesToAnyId) => json!({}),
                ("session/load", Memory::Refuses) => {
                    agent.fail(&request["id"], -32602, "Unknown session").await;
                    continue;
                }
                _ => {
                    agent.prompt = text(&request["params"]["prompt"][0]["text"]).to_owned();
                    agent.prompt_id = request["id"].clone();
                    return agent;
                }
            };
            agent.answer(&request["id"], result).await;
            agent.opened = request;
        }
    }
}

impl Puppet {
    pub async fn send(&mut self, line: impl ToString) {
        self.stream.write_all((line.to_string() + "\n").as_bytes()).await.unwrap();
    }

    /// None once the agent and all its children are gone, as they share the connection.
    pub async fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        let count =
            timeout(PATIENCE, self.stream.read_line(&mut line)).await.expect("the agent heard nothing");
        count.is_ok_and(|count| count > 0).then(|| serde_json::from_str(&line).unwrap())
    }

    pub async fn answer(&mut self, id: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await;
    }

    pub async fn fail(&mut self, id: &Value, code: i32, message: &str) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})).await;
    }

    async fn update(&mut self, update: Value) {
        let params = json!({"sessionId": "s1", "update": update});
        self.send(json!({"jsonrpc": "2.0", "method": "session/update", "params": params})).await;
    }

    pub async fn say(&mut self, text: &str) {
        self.update(
            json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
        )
        .await;
    }

    async fn announce(&mut self, kind: &str, input: Value) {
        self.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "A call", "kind": kind, "rawInput": input})).await;
    }

    /// Runs the announced command, and reports that.
    pub async fn run(&mut self, command: &str) {
        self.send(format!("!{command} >&2")).await;
        self.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "completed", "rawOutput": "ran"})).await;
    }

    /// A command for which it asks no permission.
    pub async fn did(&mut self, command: &str) {
        self.announce("execute", json!({"command": command})).await;
        self.run(&format!("({command})")).await;
    }

    /// Gives the option that was chosen, or `session/cancel`.
    pub async fn ask(&mut self, kind: &str, input: Value) -> String {
        self.announce(kind, input).await;
        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({"optionId": format!("{kind}!"), "name": kind, "kind": kind}));
        let params = json!({"sessionId": "s1", "toolCall": {"toolCallId": "c"}, "options": options});
        self.send(
            json!({"jsonrpc": "2.0", "id": "p", "method": "session/request_permission", "params": params}),
        )
        .await;
        let heard = self.receive().await.unwrap();
        heard["method"].as_str().unwrap_or_else(|| text(&heard["result"]["outcome"]["optionId"])).to_owned()
    }

    pub fn token(&self) -> String {
        text(&self.opened["params"]["mcpServers"][0]["env"][0]["value"]).to_owned()
    }

    /// Starts the tool server that this agent was told of, and sends it one request. None if it hangs up.
    pub async fn ask_tools(&mut self, token: &str, method: &str, params: Value) -> Option<Value> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (server, port) = (&self.opened["params"]["mcpServers"][0], listener.local_addr().unwrap().port());
        let words = [&server["command"]].into_iter().chain(server["args"].as_array().unwrap()).map(text);
        let (words, variable) = (shlex::try_join(words).unwrap(), text(&server["env"][0]["name"]));
        self.send(format!("!{variable}={token} {words} <>/dev/tcp/127.0.0.1/{port} >&0 3>&- &")).await;
        let mut tools = Stage(listener).started().await;
        let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "puppet", "version": "1"}});
        tools.send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client})).await;
        tools.receive().await?;
        tools.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        tools.send(json!({"jsonrpc": "2.0", "id": 2, "method": method, "params": params})).await;
        tools.receive().await
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask_tools(&self.token(), "tools/call", json!({"name": tool, "arguments": arguments}))
            .await
            .unwrap()
    }

    /// Answers the prompt, and exits.
    pub async fn stop(mut self, reason: &str) {
        self.answer(&self.prompt_id.clone(), json!({"stopReason": reason})).await;
        self.send("!exit").await;
        while self.receive().await.is_some() {}
    }

    pub async fn finish(mut self, text: &str) {
        self.say(text).await;
        self.stop("end_turn").await;
    }

    pub async fn obey_cancel(mut self) {
        assert_eq!(self.receive().await.unwrap()["method"], "session/cancel");
        self.stop("cancelled").await;
    }
}

pub async fn file(daemon: &Daemon) -> Value {
    daemon.api.file(json!({"goal": "Work", "agent": "outside", "review": false})).await
}
