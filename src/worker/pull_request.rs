//! One look at a task's pull request: bring it up to the accepted commit, and see how it stands.
//!
//! Every look starts from what the forge shows, and finds a pull request by its branch before it opens
//! one. So a crash at any point is harmless.

use super::{
    Workshop,
    delivery::{push, send_back_if_changed, send_back_if_pending},
    packs::Packs,
    patience::persist,
};
use crate::{
    domain::{Ci, Claim, PullRequest, PullState, ReasonCode, TaskId, text::head_and_tail},
    ledger::{Finding, Job, MovedBranch},
    runtime::Halt,
    workspace::{Combined, ForgeError, Repository, Source},
};

/// GitHub takes 65,536 characters, and the indents need room too.
const DESCRIPTION_BYTES: usize = 12_000;

impl From<ForgeError> for Halt {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Refused(message) => Self::Failed(ReasonCode::DeliveryFailed.because(message)),
            ForgeError::Failed(message) => Self::Fault(message),
            ForgeError::Limited(delay) => Self::Outage { cause: error.to_string(), retry_after: Some(delay) },
        }
    }
}

pub(super) async fn run(workshop: &Workshop, job: &Job, source: &Source, branch: &str) -> Result<(), Halt> {
    let unset = || {
        ForgeError::Refused(
            "a pull request needs [github] in the daemon's settings, and the token that it names".to_owned(),
        )
    };
    let github = workshop.github.as_deref().ok_or_else(unset)?;
    let forge = github.repository(source.url.as_deref().unwrap_or_default())?;
    let (finding, again_in) = match look(workshop, job, source, &forge, branch).await {
        Ok(Some(finding)) => (finding, github.poll),
        Ok(None) => return Ok(()),
        Err(Halt::Outage { cause, retry_after }) => {
            (Finding::Nothing(cause), retry_after.unwrap_or(github.poll))
        }
        Err(halt) => return Err(halt),
    };
    Ok(persist(|| workshop.ledger.end_look(job, &finding, again_in)).await?)
}

/// None if the job has ended in another way: merged, or sent back for work that has come since.
async fn look(
    workshop: &Workshop,
    job: &Job,
    source: &Source,
    forge: &Repository<'_>,
    branch: &str,
) -> Result<Option<Finding>, Halt> {
    let Workshop { ledger, host, .. } = workshop;
    let brief = persist(|| ledger.begin_look(job)).await?;
    let record = async |pull: PullRequest| {
        persist(|| ledger.record_pull_request(job, &forge.name, &pull)).await?;
        Ok::<_, Halt>(pull)
    };
    let mut known = match brief.number {
        Some(number) => Some(forge.pull(number).await?),
        None => None,
    };
    if known.as_ref().is_none_or(|pull| pull.state != PullState::Open)
        && let Some(newer) = forge.latest_pull(branch).await?.filter(|pull| Some(pull.number) > brief.number)
    {
        known = Some(record(newer).await?);
    }
    let open = match known {
        None => None,
        Some(pull) => match (pull.state, brief.was_closed && brief.number == Some(pull.number)) {
            (PullState::Open, false) => Some(pull),
            (PullState::Open, true) => Some(record(pull).await?),
            (PullState::Closed, false) => return Ok(Some(Finding::Closed { url: pull.url })),
            (PullState::Closed, true) => match forge.reopen_pull(pull.number).await {
                // As when its branch was deleted.
                Err(ForgeError::Refused(_)) => None,
                reopened => Some(record(reopened?).await?),
            },
            (PullState::Merged, _) => {
                if host.workspaces.combine(source, &pull.head, &job.commit, "Trial", &Packs(ledger)).await?
                    == Combined::Contained
                {
                    persist(|| ledger.finish_delivery(job, Some(&pull.base))).await?;
                    return Ok(None);
                }
                // It was merged before this follow-up reached it.
                None
            }
        },
    };

    if send_back_if_pending(workshop, job, source).await? {
        return Ok(None);
    }
    let moved = match &open {
        Some(pull) if pull.head != job.commit => {
            Some(MovedBranch { name: branch.to_owned(), tip: pull.head.clone() })
        }
        Some(pull) if pull.has_conflicts => {
            let base = format!("refs/heads/{}", pull.base);
            let tip = host.workspaces.resolve(source.url.as_deref(), Some(&base)).await?.base;
            Some(MovedBranch { name: pull.base.clone(), tip })
        }
        _ => None,
    };
    if let Some(moved) = &moved
        && send_back_if_changed(workshop, job, source, &[(&moved.name, &moved.tip)], Some(moved)).await?
    {
        return Ok(None);
    }
    if open.as_ref().is_none_or(|pull| pull.head != job.commit) {
        persist(|| ledger.expect_push(job, branch)).await?;
        if push(workshop, job, source, Some(branch)).await?.is_none() {
            return Ok(None);
        }
    }
    let pull = match open {
        Some(pull) => pull,
        None => {
            let target = job.repo.as_ref().and_then(|repo| repo.target.as_deref());
            let body = description(job.lease.task, &brief.claim);
            record(forge.open_pull(branch, target, &brief.title, &body).await?).await?
        }
    };

    let ci = Ci::judge(&brief.ci_checks, forge.checks(&job.commit).await?);
    let mut unheard = forge.remarks(pull.number).await?;
    unheard.retain(|remark| !brief.heard.contains(&remark.key));
    Ok(Some(Finding::Open { url: pull.url, ci, unheard }))
}

/// The agent's words are set as code, where they mention nobody and link to nothing.
fn description(task: TaskId, Claim { summary, known_gaps, risks, .. }: &Claim) -> String {
    let gaps = known_gaps.iter().map(|gap| format!("\n\nKnown gap: {gap}"));
    let account: String = [summary.clone()]
        .into_iter()
        .chain(gaps)
        .chain(risks.iter().map(|risk| format!("\n\nRisk: {risk}")))
        .collect();
    let code = head_and_tail(&account, DESCRIPTION_BYTES).replace('\r', "").replace('\n', "\n    ");
    format!("The work of longhaul task `{task}`. Its agent says:\n\n    {code}\n")
}
