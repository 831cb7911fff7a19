//! One turn at an execution: set the agent up with its journal, tools and files, and run it.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{
    Workshop, files::Files, journal::LeasedJournal, patience::persist, patient_tool::PatientTool,
    services::Services,
};
use crate::{
    domain::{COMMAND_LOST, Claim, host_unreachable},
    gateway,
    ledger::{Assignment, Release, Work},
    runtime::{Halt, Journal, Memory, Outcome, SessionInfo, Slice},
    sandbox::Sandbox,
    tool,
};

pub(super) async fn run(
    workshop: &Workshop,
    work: &Assignment,
    should_yield: &CancellationToken,
) -> Result<Release, Halt> {
    let agent = workshop.agents.agent(&work.lease.agent, work.model.as_deref()).map_err(Halt::Failed)?;
    let files = Arc::new(Files::new(workshop, work, agent.clone()));
    let times = agent.scribe.as_ref().filter(|_| !work.lease.is_subagent).map(|scribe| scribe.times());
    let extract_after = times.and_then(|times| times.extract_after);
    let journal = LeasedJournal::load(workshop, work, files.clone(), extract_after).await?;
    if agent.is_external && work.lease.task.is_some() {
        return Box::pin(super::handoff::run(workshop, work, &journal, &files)).await;
    }
    let services =
        Services { workshop, work, merge_every: times.map(|times| times.merge_every).unwrap_or_default() };

    let mut tools = tool::workspace_tools(files.clone(), agent.sandbox.shell_effect(), &agent.tools);
    let ledger_tools = gateway::tools(
        &workshop.ledger,
        &work.lease,
        tool::process_output(files.clone(), &agent.tools),
        tool::FileReader::new(files.clone()),
        should_yield,
    );
    for tool in ledger_tools {
        tools.push(Arc::new(PatientTool {
            tool,
            ledger: workshop.ledger.clone(),
            lease: work.lease.clone(),
        }));
    }
    let is_task = work.lease.task.is_some();
    let session = SessionInfo {
        id: work.lease.session,
        execution: work.lease.execution,
        project: work.lease.project,
        user: work.user.clone(),
        options: work.options.clone(),
        subagent: work.subagent.clone(),
    };
    let sandbox: Arc<dyn Sandbox> = files.clone();
    let has_files = work.repo.is_some() || work.workspace.is_some() || work.has_merges;
    let slice = Slice {
        journal: &journal,
        session: &session,
        memory: times.map(|_| &services as &dyn Memory),
        spawner: Some(&services),
        files: (has_files || agent.runtime.needs_files()).then_some(&sandbox),
        tools: &tools,
        contract: &work.contract,
        is_task,
        allowance: agent.allowance,
        should_yield,
    };

    let turn = async {
        inherit_call(workshop, work, &journal, &files).await?;
        let next_call = journal.conversation().open_calls().next().map(|open| open.call.name.clone());
        if work.was_interrupted && next_call.as_deref() == Some(tool::EDIT_FILE) {
            // It may have been made already, and only on the last snapshot's files is it safe to repeat.
            files.discard().await;
        }
        if work.repo.is_some()
            && work.workspace.as_ref().is_none_or(|workspace| workspace.head == workspace.base)
        {
            // A repository that cannot be cloned or set up should cost no model call.
            files.open().await?;
        }
        let release = match agent.runtime.run_slice(&slice).await {
            Ok(Outcome::ContinuationRequired) => Ok(Release::Continue),
            Ok(Outcome::Waiting) => Ok(Release::Wait),
            Ok(Outcome::Done(claim)) => {
                let output = claim.summary.clone();
                Ok(Release::Done {
                    output,
                    work: finish(workshop, work, &journal, &files, claim).await?,
                    extract_after,
                })
            }
            Err(orderly @ (Halt::Paused | Halt::OutOfBudget(_) | Halt::Outage { .. })) => Err(orderly),
            Err(halt) => return Err(halt),
        };
        if !journal.conversation().open_calls().any(|open| open.running().is_some()) {
            files.close().await;
        }
        release
    };
    // A command does not need its daemon, so waiting for one is as good a moment to yield as any.
    let yielded = async {
        should_yield.cancelled().await;
        files.waiting_for_command().await;
    };
    tokio::select! {
        biased;
        release = turn => release,
        () = yielded => Ok(Release::Continue),
        () = stalled(&journal, &files, workshop.settings.stall_timeout) => {
            let limit = humantime::format_duration(workshop.settings.stall_timeout);
            Err(Halt::Fault(format!("The slice showed no sign of life for {limit}.")))
        }
    }
}

/// Deals with a call that an earlier slice started. If its command is on this host, the files are taken
/// as that command has them. Otherwise the call is lost, and the files go back to the last snapshot.
async fn inherit_call(
    workshop: &Workshop,
    work: &Assignment,
    journal: &LeasedJournal,
    files: &Files,
) -> Result<(), Halt> {
    let running = journal.conversation().open_calls().find_map(|open| Some((open.clone(), open.running()?)));
    let Some((open, attempt)) = running else { return Ok(()) };
    let why = match persist(|| workshop.ledger.started_call(&work.lease, attempt.invocation)).await? {
        Some(started) if started.host_id != work.lease.host => host_unreachable(&started.host_name),
        Some(started) if files.reattach(started.folder.as_ref()).await? => return Ok(()),
        Some(_) | None => COMMAND_LOST.to_owned(),
    };
    journal.append(open.lose(&why).unwrap_or_default()).await
}

pub(super) async fn finish(
    workshop: &Workshop,
    work: &Assignment,
    journal: &LeasedJournal,
    files: &Files,
    claim: Claim,
) -> Result<Option<Box<Work>>, Halt> {
    files.stop_background().await?;
    journal.save_files().await?;
    let (Some(task), Some(title)) = (work.lease.task, &work.task_title) else {
        return Ok(None);
    };
    let message = format!("{title}\n\n{}\n\nLonghaul-Task: {task}\n", claim.summary.trim().replace('\0', ""));
    let unresolved =
        files.unresolved(&persist(|| workshop.ledger.conflicted_files(&work.lease)).await?).await?;
    let (base, pack, diff) = files.commit(&message).await?;
    Ok(Some(Box::new(Work { claim, base, pack, diff, unresolved })))
}

/// Returns once nothing has been appended or streamed, and no command waited for, for `limit`.
async fn stalled(journal: &LeasedJournal, files: &Files, limit: Duration) {
    loop {
        match limit.checked_sub(journal.quiet_for().min(files.quiet_for())) {
            Some(left) => tokio::time::sleep(left).await,
            None => return,
        }
    }
}
