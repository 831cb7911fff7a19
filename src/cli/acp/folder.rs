//! The editor's folder. The agent works in a copy, and only the user's `/apply` writes here.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::{
    cli::{
        CliError, Result,
        checkout::{Checkout, git, printed},
    },
    client::Client,
    domain::{PATCH_HEADING, Refusal, Repo, Session, SessionId},
};

/// The key of a session's context that marks it as an editor's.
const EDITOR: &str = "editor";

pub(super) struct Folder {
    cwd: PathBuf,
    /// The top of its checkout, which the agent's paths start from. It is spelled as the editor spells it.
    pub(super) root: PathBuf,
}

/// The folder that an editor began this session in.
pub(super) fn of_session(session: &Session) -> Option<&Path> {
    session.options.context.get(EDITOR)?["folder"].as_str().map(Path::new)
}

impl Folder {
    pub(super) async fn of(cwd: &Path) -> Result<Self> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(Refusal::invalid("cwd", "must be the absolute path of a folder").into());
        }
        let below = match Checkout::around(cwd).await? {
            Some(_) => printed(git(cwd, &["rev-parse", "--show-prefix"]).await?)?,
            None => String::new(),
        };
        let root = match cwd.ancestors().nth(Path::new(&below).components().count()) {
            Some(root) if cwd.ends_with(&below) => root.to_owned(),
            // A link leads into the checkout.
            _ => printed(git(cwd, &["rev-parse", "--show-toplevel"]).await?)?.into(),
        };
        Ok(Self { cwd: cwd.to_owned(), root })
    }

    pub(super) async fn repo(&self) -> Result<Option<Repo>> {
        match Checkout::around(&self.cwd).await? {
            Some(checkout) => checkout.repo(None).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn context(&self) -> Map<String, Value> {
        let note = include_str!("editor.md").trim_end();
        Map::from_iter([(EDITOR.to_owned(), json!({"folder": self.cwd, "note": note}))])
    }

    /// What the user would otherwise take for granted.
    pub(super) async fn greeting(&self, session: &Session, has_mcp_servers: bool) -> Result<String> {
        let mut text = match (&session.repo, Checkout::around(&self.cwd).await?) {
            (Some(repo), Some(checkout)) if repo.url == checkout.home => {
                let has_changes = checkout.has_uncommitted_changes().await?;
                let without = if has_changes { ", without your uncommitted changes" } else { "" };
                format!("The agent works in a copy of your last commit{without}.")
            }
            (Some(repo), _) => format!("The agent works in a clone of {}, and not in your folder.", repo.url),
            (None, None) => "The agent starts with no files, as your folder is not a git repository.".to_owned(),
            (None, Some(_)) => "The agent starts with no files, as the daemon is on another machine; `--repo` would name them.".to_owned(),
        };
        if has_mcp_servers {
            text += " It has the MCP servers of the daemon's settings, and not the editor's.";
        }
        Ok(text)
    }

    /// Brings in what is new since the last time, or with `is_whole` all. Says what became of it.
    pub(super) async fn apply(&self, client: &Client, session: SessionId, is_whole: bool) -> Result<String> {
        let patch = if is_whole {
            client.session_diff(session, None).await?
        } else {
            unapplied(client, session).await?
        };
        let heading = String::from_utf8_lossy(patch.split(|byte| *byte == b'\n').next().unwrap_or_default());
        let Some(snapshot) = heading.strip_prefix(PATCH_HEADING) else {
            return Ok("There are no changes to apply.".to_owned());
        };
        let unwritable = || CliError::io("cannot keep the patch");
        let marks = client.address().dir.applied();
        client.address().dir.create().and_then(|()| std::fs::create_dir_all(&marks)).map_err(unwritable())?;
        let file = NamedTempFile::new_in(&marks).map_err(unwritable())?;
        tokio::fs::write(&file, &patch).await.map_err(unwritable())?;
        // It changes every file or none, and refuses paths in `.git`, outside the folder and behind links.
        let options = ["-c", "core.quotePath=false", "apply", "--whitespace=nowarn", "--stat", "--apply"];
        let applied = git(&self.root, &[&options[..], &[&file.path().to_string_lossy()]].concat()).await?;
        if !applied.status.success() {
            return Ok(format!(
                "Nothing was changed, as your files differ from those that the agent started with:\n\n{}\n\n\
                 To merge the two, commit or stage your own changes, and pipe `longhaul session diff {session}` into `git apply --3way`.",
                fenced("", &String::from_utf8_lossy(&applied.stderr)),
            ));
        }
        tokio::fs::write(marks.join(session.to_string()), snapshot).await.map_err(unwritable())?;
        Ok(format!(
            "Applied to your folder, and not committed:\n\n{}",
            fenced("", &String::from_utf8_lossy(&applied.stdout))
        ))
    }
}

/// The patch that `/apply` would bring in.
pub(super) async fn unapplied(client: &Client, session: SessionId) -> Result<Vec<u8>> {
    let mark = client.address().dir.applied().join(session.to_string());
    let since = match tokio::fs::read_to_string(&mark).await {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.map_err(CliError::io(format!("cannot read {}", mark.display())))?),
    };
    Ok(client.session_diff(session, since).await?)
}

/// A block of Markdown that nothing in `text` can end.
pub(super) fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}
