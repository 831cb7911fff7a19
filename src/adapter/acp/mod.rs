//! Any Agent Client Protocol agent as a runtime. A slice is one process and one prompt turn.
//!
//! A wait holds no worker, so the agent is stopped for it. The next slice loads the agent's session and
//! tells it the answer.

mod calls;
mod link;
mod permission;
mod process;
mod session;
mod state;
mod tool_server;
mod turn;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use self::{link::Link, state::State, tool_server::ToolServer, turn::Turn};
use super::{Oversight, oversight::ending};
use crate::{
    domain::{CallWait, Entry, Next, OpenCall, ReasonCode},
    runtime::{Clearance, Halt, Outcome, Runtime, Slice, ToolStep},
    sandbox::Program,
    tool::{Tool, keys::Keys, launch::expand},
};

/// The agent has file and shell tools of its own, so it is served only these.
const LEDGER_TOOLS: &str = "harness_";
/// Turns in a row that may fail. The ledger's own count starts again with every recorded call.
const MAX_FAILURES: u32 = 3;

#[derive(Clone, Debug)]
pub(crate) struct AcpSettings {
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, SecretString>,
    /// The id of one of the agent's ways to sign in.
    pub(crate) auth_method: Option<String>,
    /// The longest that the agent may be silent.
    pub(crate) timeout: Duration,
    /// How long it has to stop before it is killed.
    pub(crate) grace: Duration,
    /// Whether it is served the ledger's tools.
    pub(crate) has_tools: bool,
}

pub(crate) struct Acp {
    settings: AcpSettings,
    program: Program,
    oversight: Oversight,
}

/// Why a turn broke off.
enum Broke {
    /// It continues "The agent NAME".
    Agent(String),
    Halt(Halt),
}

impl From<Halt> for Broke {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl Acp {
    pub(crate) fn new(settings: AcpSettings, oversight: Oversight) -> Result<Self, String> {
        let variable = |(name, value): (&String, &SecretString)| {
            Ok((name.clone(), expand(value.expose_secret(), |_| true)?))
        };
        let variables = settings.env.iter().map(variable).collect::<Result<_, String>>()?;
        Ok(Self {
            program: process::saying_its_folder(&Program { words: settings.command.clone(), variables }),
            settings,
            oversight,
        })
    }

    /// Ends a call that an earlier slice left open, and leaves word of it for the agent. False if it still waits.
    async fn settle(
        &self,
        slice: &Slice<'_>,
        tools: &[&dyn Tool],
        state: &mut State,
        open: OpenCall,
    ) -> Result<bool, Halt> {
        let call = open.call;
        let step = match open.approval {
            _ if call.name.starts_with(LEDGER_TOOLS) => {
                self.oversight.run(slice, tools, call.clone()).await?
            }
            Some(CallWait { answer: None, .. }) => ToolStep::Waiting,
            Some(CallWait { answer: Some(answer), .. }) => match Clearance::from(&answer) {
                Clearance::Go { note } => {
                    state.add_pass(&call);
                    ToolStep::ended(include_str!("../prompts/approved.md").trim_end(), false).noting(&note)
                }
                Clearance::Stop(step) => step,
            },
            None => ToolStep::error(include_str!("../prompts/lost.md").trim_end()),
        };
        let ToolStep::Ended { output, claim, .. } = &step else { return Ok(false) };
        let word = claim.is_none().then(|| calls::word_of(&call, &output.text));
        let entries = ending(call.id, &step).into_iter().chain(word).chain([state.entry(slice)]);
        slice.journal.append(entries.collect()).await?;
        Ok(true)
    }

    async fn take_turn(
        &self,
        slice: &Slice<'_>,
        tools: &[&dyn Tool],
        state: &mut State,
    ) -> Result<(), Broke> {
        let sandbox = slice.files.ok_or_else(|| Halt::Fault("An ACP agent needs a workspace.".to_owned()))?;
        let started = match self.settings.has_tools {
            true => sandbox
                .connect_with_backchannel(self.program.clone())
                .await
                .map(|(pipes, back)| (pipes, Some(back))),
            false => sandbox.connect(self.program.clone()).await.map(|pipes| (pipes, None)),
        };
        let (pipes, backchannel) = started.map_err(Halt::from)?;
        let mut server = ToolServer::start(tools, backchannel);
        let keys = Keys::among(&self.program.variables);
        let mut link = Link::start(pipes, keys, self.settings.timeout, slice.journal).await?;
        let turn = async {
            let (auth_method, earlier) = (self.settings.auth_method.as_deref(), state.acp_session.as_deref());
            let opened = session::open(&mut link, auth_method, server.description.clone(), earlier).await?;
            let prompt = state.begin_turn(slice, &self.oversight, &opened);
            let notice = opened.notice.map(|text| Entry::Notice { text });
            slice.journal.append(notice.into_iter().chain([state.entry(slice)]).collect()).await?;
            let turn = Turn::new(self, slice, tools, state, &mut link, opened.id);
            turn.run(&prompt, &mut server).await
        };
        let ended = turn.await;
        let grace = if matches!(ended, Err(Broke::Agent(_))) { Duration::ZERO } else { self.settings.grace };
        link.close(grace).await;
        ended
    }

    async fn failed(&self, slice: &Slice<'_>, state: &mut State, what: &str) -> Result<Outcome, Halt> {
        let text = format!("The agent {} {what}", self.oversight.agent);
        // What fails may be the session that it loads, so the last try starts from the journal.
        state.failures += 1;
        if state.failures == MAX_FAILURES - 1 {
            state.acp_session = None;
        }
        state.failures %= MAX_FAILURES;
        slice.journal.append(vec![Entry::Notice { text: text.clone() }, state.entry(slice)]).await?;
        Err(match state.failures {
            0 => Halt::Failed(ReasonCode::RepeatedFaults.because(text)),
            _ => Halt::Fault(text),
        })
    }
}

#[async_trait]
impl Runtime for Acp {
    fn needs_files(&self) -> bool {
        true
    }

    async fn run_slice(&self, slice: &Slice<'_>) -> Result<Outcome, Halt> {
        let mut tools = self.oversight.tools(slice);
        tools.retain(|tool| tool.definition().spec.name.starts_with(LEDGER_TOOLS));
        let mut state = State::recall(slice, &self.oversight.agent);
        let mut has_had_turn = false;
        loop {
            slice.journal.take_mail().await?;
            let open = slice.journal.conversation().open_calls().next().cloned();
            if let Some(open) = open {
                if !self.settle(slice, &tools, &mut state, open).await? {
                    return Ok(Outcome::Waiting);
                }
                continue;
            }
            let next = slice.journal.conversation().next();
            match next {
                Next::Finish(claim) if !state.has_news(slice) => return Ok(Outcome::Done(claim)),
                _ if has_had_turn || slice.should_yield.is_cancelled() => {
                    return Ok(Outcome::ContinuationRequired);
                }
                _ => slice.journal.check_budget().await?,
            }
            match self.take_turn(slice, &tools, &mut state).await {
                Ok(()) => slice.journal.save_files().await?,
                Err(Broke::Agent(what)) => return self.failed(slice, &mut state, &what).await,
                Err(Broke::Halt(halt @ Halt::Paused)) => {
                    return slice.journal.save_files().await.and(Err(halt));
                }
                Err(Broke::Halt(halt)) => return Err(halt),
            }
            has_had_turn = true;
        }
    }
}
