//! `longhaul claim`: working on a task outside the daemon, in the repository of the working folder.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    CliError, Exit, Result, Screen,
    checkout::{self, printed},
    input,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{ClaimId, ClaimStatus, HandIn, NewClaim, OfferQuery, TaskClaim, short},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the tasks that can be claimed
    Offers,
    /// Claim a task, or the first in the queue. The other commands need the claim's whole id
    Take {
        task: Option<String>,
        /// Only a task of this project
        #[arg(long)]
        project: Option<String>,
        /// Only a task of this agent
        #[arg(long)]
        agent: Option<String>,
        /// How long the claim lasts, from now and from each renewal [default: 1800]
        #[arg(long)]
        seconds: Option<i32>,
    },
    /// Show a claim
    Show { id: ClaimId },
    /// Fetch the claim's start into this repository, and check it out
    Checkout { id: ClaimId },
    /// Start the claim's time again, and show new guidance
    Renew { id: ClaimId },
    /// Give the claim up
    Release { id: ClaimId },
    /// Record a fact about the project
    Fact { id: ClaimId, statement: String },
    /// Record an observation
    Evidence {
        id: ClaimId,
        summary: String,
        /// The output that shows it; `-` is standard input
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// End the claim with this repository's HEAD
    Submit {
        id: ClaimId,
        /// What changed and why
        #[arg(long)]
        summary: String,
        /// The id of recorded evidence, or an observation
        #[arg(long)]
        evidence: Vec<String>,
        /// Something that is not done
        #[arg(long = "gap")]
        known_gaps: Vec<String>,
        /// Something that could go wrong
        #[arg(long = "risk")]
        risks: Vec<String>,
        /// The task's repository has the commit, so send no bundle
        #[arg(long)]
        pushed: bool,
    },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let call = async |id, name, arguments| -> Result<Exit> {
        let answer = client.call_claim_tool(id, name, &arguments).await?;
        screen.show(&answer, &Text::of(Tone::Plain, &answer.text));
        Ok(Exit::Success)
    };
    let is_checked_out = matches!(command, Command::Checkout { .. });
    let claim = match command {
        Command::Offers => {
            let (offers, mut text) = (client.offers(&OfferQuery::default()).await?, Text::new());
            for offer in &offers.items {
                text.add(Tone::Accent, short(offer.task_id))
                    .line(Tone::Plain, format_args!("  {}  {}", offer.project, offer.title));
            }
            if offers.items.is_empty() {
                text.line(Tone::Plain, "No task is ready to be claimed.");
            }
            screen.show(&offers, &text);
            return Ok(Exit::Success);
        }
        Command::Fact { id, statement } => {
            return call(id, "harness_fact_record", json!({"statement": statement})).await;
        }
        Command::Evidence { id, summary, file } => {
            let content = match file {
                Some(file) => Some(input::read(&file).await?),
                None => None,
            };
            return call(id, "harness_evidence_record", json!({"summary": summary, "content": content}))
                .await;
        }
        Command::Take { task, project, agent, seconds } => {
            let task_id = client.task_ids(&task).await?.pop();
            client.claim_task(&NewClaim { task_id, project, agent, seconds }).await?
        }
        Command::Show { id } => client.claim(id).await?,
        Command::Checkout { id } => check_out(client.claim(id).await?, client).await?,
        Command::Renew { id } => client.command_claim(id, "renew").await?,
        Command::Release { id } => client.command_claim(id, "release").await?,
        Command::Submit { id, summary, evidence, known_gaps, risks, pushed } => {
            if !git(&["status", "--porcelain", "--untracked-files=no"]).await?.is_empty() {
                return Err(CliError::Cannot(
                    "there are uncommitted changes; commit or stash them first".to_owned(),
                ));
            }
            let (start, commit) = (client.claim(id).await?.start, git(&["rev-parse", "HEAD"]).await?);
            let bundle = if pushed || commit == start.0 { None } else { Some(bundle(&start.0).await?) };
            client.hand_in(id, &HandIn { commit, bundle, summary, evidence, known_gaps, risks }).await?
        }
    };
    screen.show(&claim, &view::claim::detail(&claim, is_checked_out, screen.program()));
    Ok(if claim.status == ClaimStatus::Returned { Exit::Failure } else { Exit::Success })
}

async fn git(arguments: &[&str]) -> Result<String> {
    printed(checkout::git(Path::new("."), arguments).await?)
}

async fn check_out(claim: TaskClaim, client: &Client) -> Result<TaskClaim> {
    if let Some(repo) = &claim.task.repo {
        git(&["fetch", "-q", "--", &repo.url, repo.start().unwrap_or("HEAD")]).await?;
    }
    if claim.has_bundle {
        let file = tempfile::NamedTempFile::new().map_err(CliError::io("cannot keep the bundle"))?;
        let bundle = client.claim_bundle(claim.id).await?;
        tokio::fs::write(&file, bundle).await.map_err(CliError::io("cannot keep the bundle"))?;
        git(&["fetch", "-q", "--", &file.path().to_string_lossy(), "start"]).await?;
    }
    git(&["switch", "-q", "--detach", &claim.start.0]).await?;
    Ok(claim)
}

async fn bundle(start: &str) -> Result<String> {
    let output =
        checkout::git(Path::new("."), &["bundle", "create", "-q", "-", "HEAD", &format!("^{start}")]).await?;
    if output.status.success() { Ok(BASE64_STANDARD.encode(output.stdout)) } else { printed(output) }
}
