//! One prompt turn: what the agent says and does goes into the journal, and what it asks is answered.
//!
//! Each call is a step of its own. The journal has one step open at a time, so a call is recorded when the
//! agent asks about it, when it ends, or when the agent goes on without having reported its end.

use std::{mem::take, time::Instant};

use agent_client_protocol::v1::{
    Responder,
    schema::{
        self, ClientRequest, ContentBlock, ContentChunk, PermissionOptionKind, PlanEntry, PlanEntryStatus,
        PromptRequest, PromptResponse, RequestPermissionRequest, RequestPermissionResponse, SessionId,
        SessionUpdate, StopReason, ToolCallId, ToolCallStatus, ToolCallUpdate,
    },
};

use super::{
    Acp, Broke,
    calls::{Reported, Standing, word_of},
    link::{Incoming, Link},
    permission,
    state::State,
    tool_server::{Asked, ToolServer},
};
use crate::{
    adapter::{new_call, oversight::ending, reply},
    domain::{Entry, InputSource, Message, Origin, ReasonCode, TokenUsage, ToolCall, text::head_and_tail},
    runtime::{Halt, Slice, ToolStep},
    tool::{Tool, ToolOutput},
};

const PROMPT: &str = "session/prompt";
const MAX_TEXT_BYTES: usize = 4 << 20;
const REFUSAL_BYTES: usize = 600;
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
    session: SessionId,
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
            session: session.into(),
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
        let prompt = PromptRequest::new(self.session.clone(), vec![prompt.to_owned().into()]);
        self.link.request(ClientRequest::PromptRequest(prompt));
        let ended = self.follow(server).await;
        if matches!(ended, Err(Broke::Agent(_))) {
            self.close_calls("(The agent was lost before it reported a result. The call may have run.)")
                .await?;
        }
        ended?;
        if self.is_paused { Err(Halt::Paused.into()) } else { Ok(()) }
    }

    async fn follow(&mut self, server: &mut ToolServer) -> Result<(), Broke> {
        while !self.is_over && self.may_go_on() {
            tokio::select! {
                // The agent tells of a call before it makes it.
                biased;
                incoming = self.link.next() => match incoming? {
                    Incoming::Update(update) => self.hear(*update).await?,
                    Incoming::Permission(request, responder) => self.permit(*request, responder).await?,
                    Incoming::Answer(Ok(answer)) => return self.finish(self.link.read(PROMPT, answer)?).await,
                    Incoming::Answer(Err(error)) => return Err(self.link.refused(PROMPT, &error)),
                },
                Some(asked) = server.calls.recv() => self.serve(asked).await?,
                () = self.slice.should_yield.cancelled(), if !self.is_spent => self.is_spent = true,
            }
        }
        if !self.is_over {
            self.cancel();
        }
        self.wind_down(server).await
    }

    fn may_go_on(&self) -> bool {
        !self.is_spent || (self.overrun < MAX_OVERRUN && self.calls.iter().any(Reported::is_pending))
    }

    fn cancel(&mut self) {
        self.is_over = true;
        self.link.cancel(&self.session);
    }

    /// Gives the agent its grace to answer the cancelled prompt. It is permitted nothing meanwhile.
    async fn wind_down(&mut self, server: &mut ToolServer) -> Result<(), Broke> {
        server.calls.close();
        while server.calls.try_recv().is_ok() {}
        let grace = self.acp.settings.grace;
        let answered = async {
            loop {
                match self.link.next().await {
                    Ok(Incoming::Answer(_)) => return true,
                    Ok(Incoming::Permission(_, responder)) => permission::answer(responder, None),
                    Ok(Incoming::Update(_)) => {}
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

    async fn finish(&mut self, answer: PromptResponse) -> Result<(), Broke> {
        let is_cut_short = match answer.stop_reason {
            StopReason::EndTurn => false,
            StopReason::MaxTokens | StopReason::MaxTurnRequests => true,
            StopReason::Refusal => {
                let why = head_and_tail(self.text.trim(), REFUSAL_BYTES);
                let message = format!("The agent refused to go on. {why}");
                return Err(Halt::Failed(ReasonCode::ModelRefused.because(message.trim_end())).into());
            }
            other => return Err(self.link.broke(&format!("ended its turn with the reason {other:?}"))),
        };
        let text = take(&mut self.text);
        self.close_calls(NO_RESULT).await?;
        let usage = answer.usage.map_or_else(TokenUsage::default, |usage| TokenUsage {
            input: usage.input_tokens.min(u32::MAX.into()),
            output: usage.output_tokens.min(u32::MAX.into()),
            ..TokenUsage::default()
        });
        let go_on = is_cut_short
            .then(|| Entry::input(InputSource::Daemon, include_str!("../prompts/go_on.md").trim_end()));
        self.state.end_turn(true);
        let entries = [reply(&self.origin, text, Vec::new(), usage), self.state.entry(self.slice)];
        Ok(self.append(entries.into_iter().chain(go_on)).await?)
    }

    async fn hear(&mut self, update: SessionUpdate) -> Result<(), Broke> {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk { content: ContentBlock::Text(block), .. }) => {
                if self
                    .calls
                    .iter()
                    .any(|call| call.is_pending() && call.told.status != ToolCallStatus::InProgress)
                {
                    self.close_calls(NO_RESULT).await?;
                }
                self.slice.journal.show(&block.text);
                self.text += &block.text;
                if self.text.len() > MAX_TEXT_BYTES {
                    self.text.clear();
                    return Err(self.link.broke(&format!("wrote a message of over {MAX_TEXT_BYTES} bytes")));
                }
            }
            SessionUpdate::AgentThoughtChunk(ContentChunk { content: ContentBlock::Text(block), .. }) => {
                self.slice.journal.show_thought(&block.text);
            }
            SessionUpdate::ToolCall(told) => {
                // An id may be used again.
                let known = self.find(&told.tool_call_id).filter(|at| self.calls[*at].is_pending());
                let at = known.unwrap_or_else(|| self.track(&told.tool_call_id));
                self.calls[at].told.update(ToolCallUpdate::from(told).fields);
                self.close_if_ended(at).await?;
            }
            SessionUpdate::ToolCallUpdate(update) => {
                let Some(at) = self.find(&update.tool_call_id) else { return Ok(()) };
                self.calls[at].told.update(update.fields);
                self.close_if_ended(at).await?;
            }
            SessionUpdate::Plan(plan) if !plan.entries.is_empty() => {
                let lines: String = plan.entries.iter().map(plan_line).collect();
                self.append([Entry::Notice { text: format!("The agent's plan:{lines}") }]).await?;
            }
            _ => {}
        }
        Ok(())
    }

    fn find(&self, id: &ToolCallId) -> Option<usize> {
        self.calls.iter().rposition(|call| call.told.tool_call_id == *id)
    }

    fn track(&mut self, id: &ToolCallId) -> usize {
        self.calls.push(Reported::new(schema::ToolCall::new(id.clone(), "")));
        self.calls.len() - 1
    }

    async fn close_if_ended(&mut self, at: usize) -> Result<(), Halt> {
        if let Some((text, is_error)) = self.calls[at].result() {
            self.close_call(at, text, is_error).await?;
            self.calls.remove(at);
        }
        Ok(())
    }

    async fn permit(
        &mut self,
        RequestPermissionRequest { tool_call: about, options, .. }: RequestPermissionRequest,
        responder: Responder<RequestPermissionResponse>,
    ) -> Result<(), Broke> {
        // Some agents ask under a new id about the call that they have just announced.
        let is_announced = |call: &Reported| {
            call.standing == Standing::Unrecorded && Some(call.told.kind) == about.fields.kind
        };
        let known = self.find(&about.tool_call_id).or_else(|| self.calls.iter().rposition(is_announced));
        let at = known.unwrap_or_else(|| self.track(&about.tool_call_id));
        self.calls[at].told.update(about.fields);
        let Some(allow) = permission::choose(&options, PermissionOptionKind::AllowOnce) else {
            return Err(self.link.broke("asked for a permission that cannot be given just once"));
        };
        let (call, risk) = self.calls[at].call();
        self.open_step(&call).await?;
        self.calls[at].standing = Standing::Open(call.id);
        let Some(step) = permission::judge(&self.acp.oversight, self.slice, self.state, &call, risk).await?
        else {
            permission::answer(responder, Some(allow));
            return Ok(());
        };
        self.calls[at].standing = Standing::Ended;
        let ToolStep::Ended { output, .. } = &step else {
            self.cancel();
            permission::answer(responder, None);
            return Ok(());
        };
        // Only once, or an agent that insists would be prompted for ever.
        let word = Some(word_of(&call, &output.text)).filter(|word| !self.has_said(word));
        self.append(ending(call.id, &step).into_iter().chain(word)).await?;
        self.take_stock().await?;
        if self.is_spent {
            self.cancel();
        }
        permission::answer(responder, permission::choose(&options, PermissionOptionKind::RejectOnce));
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

fn plan_line(entry: &PlanEntry) -> String {
    let status = match entry.status {
        PlanEntryStatus::Completed => "completed",
        PlanEntryStatus::InProgress => "in progress",
        _ => "pending",
    };
    format!("\n- {} ({status})", entry.content)
}
