//! One prompt turn: what the agent says and does goes into the journal, and what it asks is answered.
//!
//! Each call is a step of its own. The journal has one step open at a time, so a call is recorded when the
//! agent asks about it, when it ends, or when the agent goes on without having reported its end.

use std::{mem::take, time::Instant};

use serde_json::{Value, json};

use super::{
    Acp, Broke,
    calls::{Reported, Standing, word_of},
    link::{Incoming, Link},
    permission, session,
    state::State,
    tool_server::{Asked, ToolServer},
};
use crate::{
    adapter::{new_call, oversight::ending, reply},
    domain::{Entry, InputSource, Message, Origin, ReasonCode, TokenUsage, ToolCall},
    runtime::{Halt, Slice, ToolStep},
    tool::{Tool, ToolOutput},
};

const MAX_TEXT_BYTES: usize = 4 << 20;
/// How many steps a spent turn goes on for while some call has not ended. Its end may never be reported.
const MAX_OVERRUN: u32 = 10;
const NO_RESULT: &str = "(The agent went on without reporting a result.)";
const WAITING: &str = "This call waits. Stop now; you will be told its result.";

pub(super) struct Turn<'a, 'l> {
    acp: &'a Acp,
    slice: &'a Slice<'a>,
    tools: &'a [&'a dyn Tool],
    state: &'a mut State,
    link: &'a mut Link<'l>,
    session: String,
    origin: Origin,
    /// Since the last step.
    text: String,
    calls: Vec<Reported>,
    steps: u32,
    overrun: u32,
    started: Instant,
    /// The turn is to be cancelled as soon as no call is under way.
    is_spent: bool,
    is_paused: bool,
    /// The turn is to be cancelled now: a call waits, or the work is submitted.
    is_over: bool,
}

impl<'a, 'l> Turn<'a, 'l> {
    pub(super) fn new(
        acp: &'a Acp,
        slice: &'a Slice<'a>,
        tools: &'a [&'a dyn Tool],
        state: &'a mut State,
        link: &'a mut Link<'l>,
        session: String,
    ) -> Self {
        Self {
            acp,
            slice,
            tools,
            state,
            link,
            session,
            origin: Origin { provider: "acp".to_owned(), model: acp.oversight.agent.clone() },
            text: String::new(),
            calls: Vec::new(),
            steps: 0,
            overrun: 0,
            started: Instant::now(),
            is_spent: false,
            is_paused: false,
            is_over: false,
        }
    }

    pub(super) async fn run(mut self, prompt: &str, server: &mut ToolServer) -> Result<(), Broke> {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": prompt}]});
        let prompted = self.link.request("session/prompt", params);
        let ended = self.follow(prompted, server).await;
        if matches!(ended, Err(Broke::Agent(_))) {
            self.close_calls("(The agent was lost before it reported a result. The call may have run.)")
                .await?;
        }
        ended?;
        if self.is_paused { Err(Halt::Paused.into()) } else { Ok(()) }
    }

    async fn follow(&mut self, prompted: u64, server: &mut ToolServer) -> Result<(), Broke> {
        while !self.is_over && self.may_go_on() {
            tokio::select! {
                // The agent tells of a call before it makes it.
                biased;
                incoming = self.link.next() => match incoming? {
                    Incoming::Update(update) => self.hear(&update).await?,
                    Incoming::Request { id, method, params } if method == permission::METHOD => self.permit(&id, &params).await?,
                    Incoming::Request { id, method, .. } => self.link.decline(&id, &method),
                    Incoming::Answer { id, result } if id == prompted => {
                        let answer = result.map_err(|error| session::refused(self.link, "session/prompt", &error))?;
                        return self.finish(&answer).await;
                    }
                    Incoming::Answer { .. } => {}
                },
                Some(asked) = server.calls.recv() => self.serve(asked).await?,
                () = self.slice.should_yield.cancelled(), if !self.is_spent => self.is_spent = true,
            }
        }
        if !self.is_over {
            self.cancel();
        }
        self.wind_down(prompted, server).await
    }

    fn may_go_on(&self) -> bool {
        !self.is_spent || (self.overrun < MAX_OVERRUN && self.calls.iter().any(Reported::is_pending))
    }

    fn cancel(&mut self) {
        self.is_over = true;
        self.link.notify("session/cancel", json!({"sessionId": self.session}));
    }

    /// Gives the agent its grace to answer the cancelled prompt. It is permitted nothing meanwhile.
    async fn wind_down(&mut self, prompted: u64, server: &mut ToolServer) -> Result<(), Broke> {
        server.calls.close();
        while server.calls.try_recv().is_ok() {}
        let grace = self.acp.settings.grace;
        let answered = async {
            loop {
                match self.link.next().await {
                    Ok(Incoming::Answer { id, .. }) if id == prompted => return true,
                    Ok(Incoming::Request { id, method, .. }) => self.link.decline(&id, &method),
                    Ok(Incoming::Answer { .. } | Incoming::Update(_)) => {}
                    Err(_) => return false,
                }
            }
        };
        let answered = tokio::time::timeout(grace, answered).await;
        self.state.end_turn(answered == Ok(true));
        let notice = answered.is_err().then(|| Entry::Notice {
            text: format!(
                "The agent did not stop within {} of a cancel, so it is killed.",
                humantime::format_duration(grace)
            ),
        });
        Ok(self.append(notice.into_iter().chain([self.state.entry(self.slice)])).await?)
    }

    async fn finish(&mut self, answer: &Value) -> Result<(), Broke> {
        let is_cut_short = match answer["stopReason"].as_str() {
            Some("end_turn") => false,
            Some("max_tokens" | "max_turn_requests") => true,
            Some("refusal") => {
                let message = format!("The agent refused to go on. {}", self.text.trim());
                return Err(Halt::Failed(ReasonCode::ModelRefused.because(message.trim_end())).into());
            }
            _ => {
                return Err(self
                    .link
                    .broke(&format!("ended its turn with the reason {}", answer["stopReason"])));
            }
        };
        let text = take(&mut self.text);
        self.close_calls(NO_RESULT).await?;
        let count = |name: &str| answer["usage"][name].as_u64().unwrap_or_default().min(u32::MAX.into());
        let usage = TokenUsage {
            input: count("inputTokens"),
            output: count("outputTokens"),
            ..TokenUsage::default()
        };
        let go_on = is_cut_short
            .then(|| Entry::input(InputSource::Daemon, include_str!("../prompts/go_on.md").trim_end()));
        self.state.end_turn(true);
        let entries = [reply(&self.origin, text, Vec::new(), usage), self.state.entry(self.slice)];
        Ok(self.append(entries.into_iter().chain(go_on)).await?)
    }

    async fn hear(&mut self, update: &Value) -> Result<(), Broke> {
        match (update["sessionUpdate"].as_str(), update["content"]["text"].as_str()) {
            (Some("agent_message_chunk"), Some(text)) => {
                if self.calls.iter().any(|call| call.is_pending() && call.field("status") != "in_progress") {
                    self.close_calls(NO_RESULT).await?;
                }
                self.slice.journal.show(text);
                self.text += text;
                if self.text.len() > MAX_TEXT_BYTES {
                    self.text.clear();
                    return Err(self.link.broke(&format!("wrote a message of over {MAX_TEXT_BYTES} bytes")));
                }
            }
            (Some(kind @ ("tool_call" | "tool_call_update")), _) => {
                let id = update["toolCallId"].as_str().unwrap_or_default();
                let known = self.calls.iter().rposition(|call| call.id == id);
                // An id may be used again.
                let at = match known.filter(|at| kind != "tool_call" || self.calls[*at].is_pending()) {
                    Some(at) => at,
                    None if kind == "tool_call" => self.track(id),
                    None => return Ok(()),
                };
                self.calls[at].update(update);
                if let Some((text, is_error)) = self.calls[at].result() {
                    self.close_call(at, text, is_error).await?;
                    self.calls.remove(at);
                }
            }
            (Some("plan"), _) => {
                let line = |item: &Value| {
                    Some(format!("\n- {} ({})", item["content"].as_str()?, item["status"].as_str()?))
                };
                let lines: String =
                    update["entries"].as_array().into_iter().flatten().filter_map(line).collect();
                self.append(
                    (!lines.is_empty()).then(|| Entry::Notice { text: format!("The agent's plan:{lines}") }),
                )
                .await?;
            }
            _ => {}
        }
        Ok(())
    }

    fn track(&mut self, id: &str) -> usize {
        self.calls.push(Reported::new(id));
        self.calls.len() - 1
    }

    async fn permit(&mut self, id: &Value, request: &Value) -> Result<(), Broke> {
        let about = &request["toolCall"];
        let call_id = about["toolCallId"].as_str().unwrap_or_default();
        // Some agents ask under a new id about the call that they have just announced.
        let is_announced =
            |call: &Reported| call.standing == Standing::Unrecorded && *call.field("kind") == about["kind"];
        let known = self.calls.iter().rposition(|call| call.id == call_id);
        let at = known
            .or_else(|| self.calls.iter().rposition(is_announced))
            .unwrap_or_else(|| self.track(call_id));
        self.calls[at].update(about);
        let Some(allow) = permission::choose(request, "allow_once") else {
            return Err(self.link.broke("asked for a permission that cannot be given just once"));
        };
        let (call, risk) = self.calls[at].call();
        self.open_step(&call).await?;
        self.calls[at].standing = Standing::Open(call.id);
        let Some(step) = permission::judge(&self.acp.oversight, self.slice, self.state, &call, risk).await?
        else {
            self.link.answer(id, allow);
            return Ok(());
        };
        self.calls[at].standing = Standing::Ended;
        let ToolStep::Ended { output, .. } = &step else {
            self.cancel();
            self.link.decline(id, permission::METHOD);
            return Ok(());
        };
        // Only once, or an agent that insists would be prompted for ever.
        let word = Some(word_of(&call, &output.text)).filter(|word| !self.has_said(word));
        self.append(ending(call.id, &step).into_iter().chain(word)).await?;
        self.take_stock().await?;
        if self.is_spent {
            self.cancel();
        }
        match permission::choose(request, "reject_once") {
            Some(reject) => self.link.answer(id, reject),
            None => self.link.decline(id, permission::METHOD),
        }
        Ok(())
    }

    fn has_said(&self, word: &Entry) -> bool {
        let Entry::Input { text, .. } = word else { return false };
        self.slice.journal.conversation().messages().contains(&Message::User(text.clone()))
    }

    async fn serve(&mut self, Asked { name, arguments, answer }: Asked) -> Result<(), Halt> {
        let call = new_call(None, name, arguments);
        self.open_step(&call).await?;
        let step = self.acp.oversight.run(self.slice, self.tools, call.clone()).await?;
        self.append(ending(call.id, &step)).await?;
        let (output, is_last) = match step {
            ToolStep::Ended { output, claim, .. } => (output, claim.is_some()),
            ToolStep::Waiting => (ToolOutput { text: WAITING.to_owned(), is_error: false }, true),
        };
        if is_last {
            self.cancel()
        } else {
            self.take_stock().await?
        }
        let _ = answer.send(output);
        Ok(())
    }

    async fn open_step(&mut self, call: &ToolCall) -> Result<(), Halt> {
        let mut entries = Vec::new();
        for earlier in &mut self.calls {
            if let Standing::Open(id) = earlier.standing {
                entries.push(Entry::call_ended(
                    id,
                    "(Permitted. Another call began before it ended.)".to_owned(),
                    false,
                    None,
                ));
                earlier.standing = Standing::Overtaken;
            }
        }
        entries.push(reply(&self.origin, take(&mut self.text), vec![call.clone()], TokenUsage::default()));
        self.append(entries).await?;
        self.steps += 1;
        self.overrun += u32::from(self.is_spent);
        // Within a step no work is merged, which must not happen under a running agent.
        match self.slice.journal.take_mail().await {
            Err(Halt::Paused) => self.is_paused = true,
            other => other?,
        }
        Ok(())
    }

    async fn close_call(&mut self, at: usize, text: String, is_error: bool) -> Result<(), Halt> {
        let id = match std::mem::replace(&mut self.calls[at].standing, Standing::Ended) {
            Standing::Open(id) => id,
            Standing::Ended => return Ok(()),
            Standing::Unrecorded | Standing::Overtaken if self.calls[at].is_echo() => return Ok(()),
            Standing::Unrecorded | Standing::Overtaken => {
                let (call, _) = self.calls[at].call();
                self.open_step(&call).await?;
                call.id
            }
        };
        self.append([Entry::call_ended(id, text, is_error, None)]).await?;
        self.take_stock().await
    }

    async fn close_calls(&mut self, text: &str) -> Result<(), Halt> {
        for at in 0..self.calls.len() {
            if self.calls[at].is_pending() {
                self.close_call(at, text.to_owned(), false).await?;
                self.calls[at].standing = Standing::Overtaken;
            }
        }
        Ok(())
    }

    /// After a step: whether the turn should end.
    async fn take_stock(&mut self) -> Result<(), Halt> {
        let allowance = self.slice.allowance;
        self.is_spent |= self.is_paused
            || self.steps >= allowance.steps.get()
            || self.started.elapsed() >= allowance.time
            || self.state.has_news(self.slice);
        match self.slice.journal.check_budget().await {
            Err(Halt::OutOfBudget(_)) => self.is_spent = true,
            other => other?,
        }
        Ok(())
    }

    async fn append(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<(), Halt> {
        self.slice.journal.append(entries.into_iter().collect()).await
    }
}
