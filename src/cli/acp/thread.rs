//! One session that the editor has open: its prompts and cancels, and the turn that is being followed.

use std::{mem::take, time::Duration};

use agent_client_protocol::v1::{
    Responder,
    schema::{AvailableCommandsUpdate, ContentBlock, PromptResponse, SessionUpdate, StopReason},
};
use tokio::sync::mpsc;

use super::{
    Daemon, Editor,
    folder::{Folder, fenced, unapplied},
    narrator::Narrator,
    prompt::{self, Wish},
    refusal, waits,
};
use crate::{
    cli::{CliError, Result},
    client::{ClientError, Heard},
    domain::{
        Execution, ExecutionId, ExecutionStatus, NewExecution, ReasonCode, SessionId, TaskId, TaskStatus,
        WaitKind,
        rules::TaskCommand,
        short,
        text::{counted, head_and_tail},
    },
};

const RETRY_DELAY: Duration = Duration::from_millis(200);
const SHOWN_PATCH_BYTES: usize = 200_000;

pub(super) enum Order {
    Prompt(Vec<ContentBlock>, Box<Responder<PromptResponse>>),
    Cancel,
}

pub(super) struct Thread<'a> {
    daemon: Daemon<'a>,
    folder: Folder,
    narrator: Narrator,
    /// Said at the first prompt, as an editor may drop what comes before it knows the session.
    greeting: Option<String>,
    /// After a load there may be one without a prompt.
    following: Option<ExecutionId>,
    /// The prompts that end with it.
    prompts: Vec<Responder<PromptResponse>>,
}

impl<'a> Thread<'a> {
    pub(super) fn new(daemon: Daemon<'a>, editor: &Editor, session: SessionId, folder: Folder) -> Self {
        let narrator = Narrator::new(editor.clone(), session, folder.root.clone());
        Self { daemon, folder, narrator, greeting: None, following: None, prompts: Vec::new() }
    }

    pub(super) fn greeting_with(self, greeting: String) -> Self {
        Self { greeting: Some(greeting), ..self }
    }

    pub(super) fn id(&self) -> SessionId {
        self.narrator.session
    }

    pub(super) async fn replay(mut self, under_way: Option<ExecutionId>) -> Result<Self> {
        self.catch_up().await?;
        Ok(Self { following: under_way, ..self })
    }

    async fn catch_up(&mut self) -> Result<()> {
        let entries = self.daemon.client.transcript(self.id(), self.narrator.position).await?;
        entries.into_iter().flatten().for_each(|entry| self.narrator.entry(entry));
        Ok(())
    }

    /// An order interrupts the following, which then goes on from the narrator's position.
    pub(super) async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let commands = AvailableCommandsUpdate::new(prompt::commands());
        self.narrator.send(SessionUpdate::AvailableCommandsUpdate(commands));
        loop {
            let order = match self.following {
                None => orders.recv().await,
                Some(execution) => tokio::select! {
                    biased;
                    order = orders.recv() => order,
                    ended = self.follow(execution) => {
                        self.end_turn(ended);
                        continue;
                    }
                },
            };
            match order {
                Some(Order::Prompt(blocks, responder)) => match self.take(&blocks).await {
                    Ok(Some(execution)) => {
                        self.following = Some(execution);
                        self.prompts.push(*responder);
                    }
                    Ok(None) => drop(responder.respond(PromptResponse::new(StopReason::EndTurn))),
                    Err(error) => drop(responder.respond_with_error(refusal(&error))),
                },
                Some(Order::Cancel) => {
                    if let Err(error) = self.cancel().await {
                        self.narrator
                            .remark(&format!("The agent could not be stopped, and may go on: {error}"));
                    }
                    self.end_turn(Ok(StopReason::Cancelled));
                }
                None => return self.end_turn(Ok(StopReason::Cancelled)),
            }
        }
    }

    fn end_turn(&mut self, ended: Result<StopReason>) {
        self.following = None;
        if let (Err(error), []) = (&ended, &self.prompts[..]) {
            self.narrator.remark(&error.to_string());
        }
        for responder in self.prompts.drain(..) {
            let _ = responder
                .respond_with_result(ended.as_ref().copied().map(PromptResponse::new).map_err(refusal));
        }
    }

    /// Gives the execution that the prompt went to, unless it was a command.
    async fn take(&mut self, blocks: &[ContentBlock]) -> Result<Option<ExecutionId>> {
        let (client, wish) = (self.daemon.client, prompt::read(blocks, &self.folder.root)?);
        self.daemon.ensure().await?;
        self.narrator.begin_turn();
        if let Some(greeting) = self.greeting.take() {
            self.narrator.remark(&greeting);
        }
        let answer = match wish {
            Wish::Message(text) => {
                self.catch_up().await?;
                let execution = self.send(text.clone()).await?;
                self.narrator.expect_echo(text);
                return Ok(execution);
            }
            Wish::Apply { is_whole } => self.folder.apply(client, self.id(), is_whole).await?,
            Wish::Diff => match &*String::from_utf8_lossy(&unapplied(client, self.id()).await?) {
                "" => "There are no changes to apply.".to_owned(),
                patch => fenced("diff", &head_and_tail(patch, SHOWN_PATCH_BYTES)),
            },
        };
        self.narrator.remark(&answer);
        Ok(None)
    }

    /// If the agent has made the session into a task that is under way, the message guides that.
    async fn send(&self, text: String) -> Result<Option<ExecutionId>> {
        let client = self.daemon.client;
        if let Some(task) = client.session(self.id()).await?.task_id
            && !matches!(client.task(task).await?.status, TaskStatus::Planned | TaskStatus::Blocked)
        {
            client.guide_task(task, text).await?;
            unless_too_late(client.command_task(task, TaskCommand::Resume).await)?;
            return Ok(client.task(task).await?.execution_id);
        }
        let new = NewExecution { input: text, session_id: Some(self.id()), ..NewExecution::default() };
        Ok(Some(client.create_execution(&new).await?.id))
    }

    /// A task would be lost for good by a cancel, so it is paused.
    async fn cancel(&mut self) -> Result<()> {
        if self.following.is_none() {
            return Ok(());
        }
        self.daemon.ensure().await?;
        let (client, session) = (self.daemon.client, self.daemon.client.session(self.id()).await?);
        if let Some(task) = session.task_id {
            unless_too_late(client.command_task(task, TaskCommand::Pause).await)?;
        } else {
            // The last first, so that none of them starts.
            for execution in session.open_executions.into_iter().rev() {
                unless_too_late(client.cancel_execution(execution).await)?;
            }
        }
        self.catch_up().await
    }

    /// Until the execution has ended, or the agent asks a question, which the next prompt answers.
    async fn follow(&mut self, execution: ExecutionId) -> Result<StopReason> {
        let client = self.daemon.client;
        let (mut exchange, mut is_away) = (client.follow_execution(execution, self.narrator.position), false);
        loop {
            let heard = match exchange.try_next().await {
                Err(error) if error.may_pass() => {
                    if !std::mem::replace(&mut is_away, true) {
                        let program = self.daemon.screen.program();
                        self.narrator.remark(&format!(
                            "The daemon is away. The turn goes on when it is back, as after `{program} start`."
                        ));
                    }
                    tokio::time::sleep(RETRY_DELAY).await;
                    continue;
                }
                heard => heard?,
            };
            is_away = false;
            match heard {
                Heard::Delta(delta) => self.narrator.delta(&delta.text),
                Heard::Thought(delta) => self.narrator.thought(&delta.text),
                Heard::Entry(entry) => self.narrator.entry(entry),
                Heard::Subagent(entry) => self.narrator.subagent(entry),
                Heard::End(turn) => {
                    match turn.waits.iter().min_by_key(|wait| wait.kind == WaitKind::UserInput) {
                        None => return self.conclude(&turn.execution).await,
                        // A message does not reach a subagent.
                        Some(wait)
                            if wait.kind == WaitKind::UserInput
                                && client.execution(wait.execution_id).await?.parent_id.is_none() =>
                        {
                            return Ok(StopReason::EndTurn);
                        }
                        Some(wait) => waits::see_through(wait, self.daemon, &mut self.narrator).await?,
                    }
                }
            }
        }
    }

    async fn conclude(&mut self, execution: &Execution) -> Result<StopReason> {
        if let Some(task) = execution.task_id {
            self.point_to(task);
        } else if take(&mut self.narrator.has_changed_files) {
            self.offer_changes().await;
        }
        match (execution.status, &execution.reason) {
            (ExecutionStatus::Cancelled, _) => Ok(StopReason::Cancelled),
            (ExecutionStatus::Failed, Some(reason)) if reason.code == ReasonCode::StepLimit => {
                Ok(StopReason::MaxTurnRequests)
            }
            (ExecutionStatus::Failed, Some(reason)) => Err(CliError::Cannot(reason.message.clone())),
            _ => Ok(StopReason::EndTurn),
        }
    }

    fn point_to(&mut self, task: TaskId) {
        let (program, task) = (self.daemon.screen.program(), short(task));
        self.narrator.remark(&format!(
            "This is now the task {task}, with its checks and its review: `{program} task follow {task}`."
        ));
    }

    async fn offer_changes(&mut self) {
        let files = unapplied(self.daemon.client, self.id()).await.map(|patch| {
            patch.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"diff --git ")).count()
        });
        match files {
            Ok(0) => {}
            Ok(count) => self.narrator.remark(&format!(
                "The agent's copy has changes to {}. `/diff` shows them, and `/apply` brings them into your folder.",
                counted(count, "file")
            )),
            Err(error) => self.narrator.remark(&format!("The agent's changes cannot be shown: {error}")),
        }
    }
}

/// What was to be stopped or resumed may have moved on by itself.
fn unless_too_late<T>(answer: Result<T, ClientError>) -> Result<()> {
    match answer {
        Err(ClientError::Refused(problem)) if problem.status == 409 => Ok(()),
        answer => Ok(answer.map(drop)?),
    }
}
