//! `longhaul skill`.

use std::path::{Path, PathBuf};

use super::{CliError, Exit, Result, Screen, view::skill as view};
use crate::{
    client::Client,
    domain::{NewSkill, SKILL_FILE, SkillFile, SkillQuery, SkillStatus, file_text},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the stored skills, newest first
    List {
        #[arg(long)]
        project: Option<String>,
        /// draft, active or retired
        #[arg(long)]
        status: Option<SkillStatus>,
        /// Go on from an earlier list's `next_cursor`
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a stored skill, with all its files
    Show { skill: String },
    /// Store a skill as a draft
    Add {
        /// A folder with a SKILL.md and other text files, or a SKILL.md alone
        path: PathBuf,
        #[arg(long)]
        project: Option<String>,
        /// Also promote it
        #[arg(long)]
        promote: bool,
    },
    /// Offer a skill to its project's agents, in place of any other of its name
    Promote { skill: String },
    /// Turn a draft down, or take a skill out of use
    Retire { skill: String },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let shows_files = matches!(command, Command::Show { .. });
    let details = match command {
        Command::List { project, status, cursor } => {
            let page = client.skills(&SkillQuery { project, status, cursor, ..Default::default() }).await?;
            screen.show(&page, &view::list(&page, screen.width()));
            return Ok(Exit::Success);
        }
        Command::Show { skill } => client.skill(client.find_skill(&skill).await?).await?,
        Command::Add { path, project, promote } => {
            let draft = client.add_skill(&NewSkill { project, ..read(&path)? }).await?;
            if promote { client.promote_skill(draft.skill.id).await? } else { draft }
        }
        Command::Promote { skill } => client.promote_skill(client.find_skill(&skill).await?).await?,
        Command::Retire { skill } => client.retire_skill(client.find_skill(&skill).await?).await?,
    };
    screen.show(&details, &view::details(&details, shows_files, screen.program()));
    Ok(Exit::Success)
}

/// Hidden files, and those that git ignores, are left out. A link out of the folder is refused: in a skill
/// that someone else wrote, it could hand one of the user's keys to every agent of the project.
fn read(path: &Path) -> Result<NewSkill> {
    let flawed = |file: &Path, flaw| CliError::Cannot(format!("{}, {flaw}", file.display()));
    let text = |file: &Path| {
        let bytes = std::fs::read(file).map_err(CliError::io(format!("cannot read {}", file.display())))?;
        file_text(&bytes).map_err(|flaw| flawed(file, flaw))
    };
    let main = if path.is_dir() { path.join(SKILL_FILE) } else { path.to_owned() };
    let mut new = NewSkill { content: text(&main)?, ..NewSkill::default() };
    SkillFile::parse(new.content.as_bytes(), None).map_err(|flaw| flawed(&main, flaw))?;
    let real =
        |file: &Path| file.canonicalize().map_err(CliError::io(format!("cannot read {}", file.display())));
    let folder = real(path)?;
    for entry in ignore::Walk::new(path) {
        let file = entry.map_err(|error| CliError::Cannot(error.to_string()))?.into_path();
        if file.is_file() && file != main {
            if !real(&file)?.starts_with(&folder) {
                return Err(CliError::Cannot(format!(
                    "{} is a link that leads out of the skill's folder",
                    file.display()
                )));
            }
            let name = file.strip_prefix(path).unwrap_or(&file).to_string_lossy().into_owned();
            new.files.insert(name, text(&file)?);
        }
    }
    Ok(new)
}
