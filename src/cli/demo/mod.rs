//! `longhaul demo`: the whole way of a task, with a scripted model, on things that are thrown away after.

mod stage;

use self::stage::Stage;
use super::{
    CliError, Exit, Result, Screen,
    follow::Follower,
    prompt::{self, Asked},
    review, screen,
    text::{Text, Tone},
    view,
};
use crate::{
    client::{Address, Client},
    domain::{Check, NewReview, NewTask, Repo, Task, Verdict},
};

const GOAL: &str = "Fix the leap year rule";
const CHECK: &str = "sh test.sh";

/// `sandbox_fault` is why the `local` sandbox cannot run here, if it cannot.
pub(crate) async fn run(sandbox_fault: Option<String>, screen: &Screen) -> Result<Exit> {
    screen.print(&view::demo::introduction());
    if let Some(fault) = &sandbox_fault {
        screen.note(&view::demo::unconfined(fault));
    }
    let mut stage = Stage::open(sandbox_fault.is_none()).await?;
    let played = prompt::unless_interrupted(play(&mut stage, screen), screen).await;
    screen.busy("Stopping the demo's daemon");
    stage.close().await;
    let exit = played?.unwrap_or(Exit::Detached);
    screen.print(&view::demo::farewell(exit == Exit::Success));
    Ok(exit)
}

async fn play(stage: &mut Stage, screen: &Screen) -> Result<Exit> {
    screen.busy("Starting a temporary daemon");
    stage.daemon_is_up().await?;
    let repo = stage.make_repo().await?;
    let client = Client::new(Address::of_folder(stage.data_dir()), screen::say_delayed)?;
    let ended = tokio::select! {
        ended = to_the_end(repo, &client, screen) => ended?,
        () = stage.daemon_exit() => return Err(CliError::Cannot("the demo's daemon has stopped".to_owned())),
    };
    let Some(task) = ended else { return Ok(Exit::Detached) };
    let history = stage.git(&["log", "--all", "--format=%h %s%d", "--decorate=short"]).await?;
    screen.show(&task, &view::demo::delivered(&task, &history));
    Ok(Exit::Success)
}

/// The finished task; `None` if the user does not approve it.
async fn to_the_end(repo: Repo, client: &Client, screen: &Screen) -> Result<Option<Task>> {
    let new = NewTask {
        goal: GOAL.to_owned(),
        model: Some("scripted:demo".to_owned()),
        repo: Some(repo),
        checks: Some(vec![Check { name: CHECK.to_owned(), run: CHECK.to_owned(), timeout_seconds: None }]),
        ..NewTask::default()
    };
    let mut follower = Follower::begin(&client.create_task(&new).await?.task, client, screen);
    let mut is_in_console = false;
    while let Some((task, exit)) = follower.until_rest().await? {
        let submission = match (exit, task.submission_id) {
            (Exit::Success, _) => {
                if is_in_console {
                    prompt::answer("The console closes with the demo. Press Enter to end it.", screen).await;
                }
                return Ok(Some(task));
            }
            (Exit::AwaitsReview, Some(id)) => client.submission(id).await?,
            _ => {
                let reason = task.reason.map(|reason| reason.message).unwrap_or_default();
                return Err(CliError::Cannot(format!("the demo's task is {}: {reason}", task.status)));
            }
        };
        screen.print(Text::new().end());
        review::show(&task, &submission, client, screen).await?;
        screen.print(&view::demo::console(&client.console_link().await?.0));
        if screen.can_ask() {
            // A script could not act on a request for changes.
            let question = view::review::question(&submission);
            let approval = prompt::choose(&question, &[("approve", ())], screen);
            match prompt::while_open(approval, async || review::is_open(&submission, client).await, screen)
                .await
            {
                Asked::Answered(()) => {}
                Asked::Quit => break,
                Asked::Moot => {
                    is_in_console = true;
                    continue;
                }
            }
        } else {
            screen.print(
                Text::new().end().line(Tone::Faint, "There is no terminal to ask on, so the demo approves."),
            );
        }
        client.review(submission.id, &NewReview::new(Verdict::Approved, None)).await?;
    }
    Ok(None)
}
