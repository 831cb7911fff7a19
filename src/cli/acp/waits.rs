//! What the editor's user does about a turn that needs a person.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    ToolCallUpdate, ToolCallUpdateFields,
};

use super::{
    Daemon,
    folder::fenced,
    narrator::{Narrator, kind},
};
use crate::{
    cli::{Result, view},
    client::{Client, ClientError},
    domain::{CallQuestion, NewAnswer, Wait, WaitRequest, WaitStatus, call_line},
};

const POLL: Duration = Duration::from_millis(500);
/// The id and the label of each option.
const OPTIONS: [(&str, &str, PermissionOptionKind); 3] = [
    ("allow", "Allow", PermissionOptionKind::AllowOnce),
    ("grant", "Allow this very call until the turn ends", PermissionOptionKind::AllowAlways),
    ("deny", "Deny", PermissionOptionKind::RejectOnce),
];

/// Returns when the wait has ended, whoever ended it. Only an approval can be answered from here.
pub(super) async fn see_through(wait: &Wait, daemon: Daemon<'_>, narrator: &mut Narrator) -> Result<()> {
    let client = daemon.client;
    if let WaitRequest::Approval(call) = &wait.request {
        let answer = tokio::select! {
            answer = ask(call, narrator) => answer,
            ended = ended(wait, client) => return ended,
        };
        // No answer is no denial: the turn was cancelled, or the editor is closing.
        let Some(answer) = answer else { return ended(wait, client).await };
        match client.answer_wait(wait.id, &answer).await {
            Ok(_) => return Ok(()),
            Err(ClientError::Refused(problem)) => {
                narrator.remark(&format!("Your answer was not taken. {}", problem.detail))
            }
            Err(error) => return Err(error.into()),
        }
        if client.wait(wait.id).await?.status != WaitStatus::Open {
            return Ok(());
        }
    }
    let how =
        view::wait::detail(wait).append(view::wait::commands(wait, daemon.screen.program())).render(false);
    narrator.remark(&format!(
        "The agent waits for an answer that this editor cannot give:\n\n{}",
        fenced("", &how)
    ));
    ended(wait, client).await
}

/// Dropping this withdraws the request.
async fn ask(call: &CallQuestion, narrator: &Narrator) -> Option<NewAnswer> {
    let whole = format!("{}\n\n{}", call.reason, fenced("", &view::wait::spelled_out(&call.arguments)));
    let fields = ToolCallUpdateFields::new()
        .title(call_line(&call.tool, &call.arguments))
        .kind(kind(&call.tool))
        .content(vec![whole.into()])
        .raw_input(call.arguments.clone());
    let request = RequestPermissionRequest::new(
        narrator.session.to_string(),
        ToolCallUpdate::new(call.invocation_id.to_string(), fields),
        OPTIONS.map(|(id, label, kind)| PermissionOption::new(id, label, kind)).into(),
    );
    let outcome = narrator.editor.send_request(request).block_task().await.ok()?.outcome;
    let RequestPermissionOutcome::Selected(selected) = outcome else { return None };
    let (.., kind) = OPTIONS.into_iter().find(|(id, ..)| **id == *selected.option_id.0)?;
    Some(NewAnswer {
        approved: Some(kind != PermissionOptionKind::RejectOnce),
        grant: Some(kind == PermissionOptionKind::AllowAlways),
        ..NewAnswer::default()
    })
}

async fn ended(wait: &Wait, client: &Client) -> Result<()> {
    loop {
        tokio::time::sleep(POLL).await;
        match client.without_retries().wait(wait.id).await {
            Ok(now) if now.status != WaitStatus::Open => return Ok(()),
            Err(error) if !error.may_pass() => return Err(error.into()),
            Ok(_) | Err(_) => {}
        }
    }
}
