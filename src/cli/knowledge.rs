//! `longhaul fact`, `longhaul decision` and `longhaul evidence`.

use std::path::PathBuf;

use base64::prelude::*;

use super::{
    CliError, Exit, Result, Screen, input,
    text::{Text, Tone},
    view::knowledge as view,
};
use crate::{
    client::Client,
    domain::{
        DecisionQuery, EvidenceQuery, FactQuery, FactStatus, NewAttachment, NewFact, Ruling, Testimony,
    },
};

/// Whose records they are.
#[derive(clap::Args)]
pub(crate) struct Scope {
    /// Of this project
    #[arg(long)]
    project: Option<String>,
    /// Of this task
    #[arg(long)]
    task: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Listing {
    #[command(flatten)]
    scope: Scope,
    /// Go on from an earlier list's `next_cursor`
    #[arg(long)]
    cursor: Option<String>,
}

#[derive(clap::Subcommand)]
pub(crate) enum FactCommand {
    /// List the valid facts, newest first
    List {
        #[command(flatten)]
        listing: Listing,
        /// Invalidated ones too
        #[arg(long)]
        all: bool,
    },
    /// Record a fact, which all agents of the project can read
    Add {
        statement: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Stop showing a fact to agents
    Invalidate { fact: String, reason: String },
}

pub(super) async fn fact(command: FactCommand, client: &Client, screen: &Screen) -> Result<Exit> {
    let fact = match command {
        FactCommand::List { listing: Listing { scope: Scope { project, task }, cursor }, all } => {
            let (task, status) = (client.task_ids(&task).await?.pop(), (!all).then_some(FactStatus::Valid));
            let page =
                client.facts(&FactQuery { project, task, status, cursor, ..Default::default() }).await?;
            screen.show(&page, &view::facts(&page, screen.width()));
            return Ok(Exit::Success);
        }
        FactCommand::Add { statement, scope: Scope { project, task } } => {
            let task_id = client.task_ids(&task).await?.pop();
            client.record_fact(&NewFact { statement, project, task_id, ..Default::default() }).await?
        }
        FactCommand::Invalidate { fact, reason } => {
            client.invalidate_fact(client.find_fact(&fact).await?.id, reason).await?
        }
    };
    screen.show(&fact, &view::fact(&fact));
    Ok(Exit::Success)
}

#[derive(clap::Subcommand)]
pub(crate) enum DecisionCommand {
    /// List what agents have decided, newest first
    List(Listing),
    /// Show a decision, with its reasons
    Show { decision: String },
    /// Accept a decision, for all agents of the project to follow
    Accept(Verdict),
    /// Reject a decision; its agent is told to choose again
    Reject(Verdict),
}

#[derive(clap::Args)]
pub(crate) struct Verdict {
    decision: String,
    /// Shown to the agent
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
}

pub(super) async fn decision(command: DecisionCommand, client: &Client, screen: &Screen) -> Result<Exit> {
    let judge = async |Verdict { decision, comment }, is_accepted| {
        client
            .judge_decision(client.find_decision(&decision).await?.id, is_accepted, &Ruling { comment })
            .await
    };
    let decision = match command {
        DecisionCommand::List(Listing { scope: Scope { project, task }, cursor }) => {
            let task = client.task_ids(&task).await?.pop();
            let page =
                client.decisions(&DecisionQuery { project, task, cursor, ..Default::default() }).await?;
            screen.show(&page, &view::decisions(&page, screen.width()));
            return Ok(Exit::Success);
        }
        DecisionCommand::Show { decision } => client.find_decision(&decision).await?,
        DecisionCommand::Accept(verdict) => judge(verdict, true).await?,
        DecisionCommand::Reject(verdict) => judge(verdict, false).await?,
    };
    screen.show(&decision, &view::decision(&decision));
    Ok(Exit::Success)
}

#[derive(clap::Subcommand)]
pub(crate) enum EvidenceCommand {
    /// List what was observed, newest first
    List(Listing),
    /// Show a piece of evidence, with its content
    Show { evidence: String },
    /// Record what you observed
    Add {
        summary: String,
        /// A text file that shows it; `-` reads standard input
        #[arg(long, value_name = "FILE")]
        content: Option<PathBuf>,
        /// May be repeated
        #[arg(long, value_name = "FILE")]
        attach: Vec<PathBuf>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Write an attachment to a file
    Save { evidence: String, number: i32, file: PathBuf },
}

pub(super) async fn evidence(command: EvidenceCommand, client: &Client, screen: &Screen) -> Result<Exit> {
    let details = match command {
        EvidenceCommand::List(Listing { scope: Scope { project, task }, cursor }) => {
            let task = client.task_ids(&task).await?.pop();
            let page =
                client.evidence(&EvidenceQuery { project, task, cursor, ..Default::default() }).await?;
            screen.show(&page, &view::evidence_list(&page, screen.width()));
            return Ok(Exit::Success);
        }
        EvidenceCommand::Save { evidence, number, file } => {
            let bytes = client.attachment(client.find_evidence(&evidence).await?.evidence.id, number).await?;
            tokio::fs::write(&file, &bytes)
                .await
                .map_err(CliError::io(format!("cannot write {}", file.display())))?;
            let text =
                Text::of(Tone::Plain, format_args!("Wrote {} bytes to {}.", bytes.len(), file.display()));
            screen.show(&serde_json::json!({"bytes": bytes.len()}), &text);
            return Ok(Exit::Success);
        }
        EvidenceCommand::Show { evidence } => client.find_evidence(&evidence).await?,
        EvidenceCommand::Add { summary, content, attach, scope: Scope { project, task } } => {
            let task_id = client.task_ids(&task).await?.pop();
            let mut new = Testimony { summary, project, task_id, ..Default::default() };
            if let Some(file) = content {
                new.content = Some(input::read(&file).await?);
            }
            for file in attach {
                let bytes = tokio::fs::read(&file)
                    .await
                    .map_err(CliError::io(format!("cannot read {}", file.display())))?;
                let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                new.attachments.push(NewAttachment { name, content_base64: BASE64_STANDARD.encode(bytes) });
            }
            client.record_evidence(&new).await?
        }
    };
    let content = client.evidence_content(details.evidence.id).await?;
    screen.show(&details, &view::evidence(&details, &String::from_utf8_lossy(&content)));
    Ok(Exit::Success)
}
