//! `skill_load`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{BUILT_IN, Home, SKILL_LOAD, SkillSettings, cards};
use crate::{
    domain::{InvocationId, SKILL_FILE, SkillFile, file_text},
    harness::kit::{Library, MAX_DEPTH, Place, folder_of},
    runtime::Slice,
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

const MAX_LISTED: usize = 100;

pub(super) struct LoadSkill<'a> {
    pub(super) library: &'a Library,
    pub(super) slice: &'a Slice<'a>,
    pub(super) settings: SkillSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: String,
    /// A path from the skill's folder, such as `references/api.md`.
    file: Option<String>,
}

#[async_trait]
impl Tool for LoadSkill<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<Arguments>(SKILL_LOAD, include_str!("skill_load.md")));
        &DEFINITION
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { name, file } = parse(arguments)?;
        let mut cards = cards(self.settings, self.slice)?;
        let Some(card) = cards.remove(name.trim()) else {
            let names = cards.into_keys().collect::<Vec<_>>().join(", ");
            return Err(ToolError::Invalid(format!(
                "there is no skill named {name:?}. The skills are: {names}."
            )));
        };
        // Models fill unused arguments with empty strings.
        let file = file.as_deref().map(|file| file.trim_start_matches("./"));
        let file = file.filter(|file| !["", SKILL_FILE].contains(file));
        self.load(&card.home, file).await.map(ToolOutcome::success)
    }
}

impl LoadSkill<'_> {
    async fn load(&self, home: &Home, file: Option<&str>) -> Result<String, ToolError> {
        let gone = || ToolError::Invalid("the skill can no longer be read".to_owned());
        match home {
            Home::BuiltIn(index) => match file {
                Some(file) => Err(no_file(file, &[])),
                None => Ok(BUILT_IN[*index].instructions.clone()),
            },
            Home::Stored(id) => {
                let (main, files) = self.library.store.as_ref().ok_or_else(gone)?.skill(*id).await?;
                let paths: Vec<_> = files.keys().map(String::as_str).collect();
                match file {
                    Some(file) => files.get(file).cloned().ok_or_else(|| no_file(file, &paths)),
                    None => front_page(main.as_bytes(), &paths, None),
                }
            }
            Home::File { place, path } => {
                let tree = self.library.tree(*place, self.slice).await.ok_or_else(gone)?;
                let folder = folder_of(path);
                let all = tree.files(folder, MAX_DEPTH).await?;
                let others = all.iter().filter(|other| *other != path);
                let others: Vec<_> = others
                    .filter_map(|other| Some((other.strip_prefix(folder)?.trim_start_matches('/'), other)))
                    .collect();
                let paths: Vec<_> = others.iter().map(|(short, _)| *short).collect();
                let Some(file) = file else {
                    return front_page(
                        &tree.read(path).await?,
                        &paths,
                        (*place == Place::Repository).then_some(folder),
                    );
                };
                // Only what was listed is read, so no path leads out of the skill.
                let (_, path) =
                    others.iter().find(|(short, _)| *short == file).ok_or_else(|| no_file(file, &paths))?;
                file_text(&tree.read(path).await?)
                    .map_err(|_| ToolError::Invalid(format!("{file} is not a text file")))
            }
        }
    }
}

/// `folder` is where the skill is in the workspace, if it is there.
fn front_page(main: &[u8], others: &[&str], folder: Option<&str>) -> Result<String, ToolError> {
    let skill = SkillFile::parse(main, Some("unnamed"));
    let skill =
        skill.map_err(|flaw| ToolError::Invalid(format!("the skill's {SKILL_FILE} is broken, on {flaw}")))?;
    let mut page = if skill.instructions.is_empty() { skill.description } else { skill.instructions };
    if !others.is_empty() {
        let reach = match folder {
            Some(folder) => format!("They are in the workspace, under {folder}/."),
            None => "They are not in the workspace. Read one with `file`; to run a script, write a copy of it first.".to_owned(),
        };
        page += &format!("\n\n[This skill's other files: {}. {reach}]", list(others));
    }
    Ok(page)
}

fn no_file(file: &str, others: &[&str]) -> ToolError {
    ToolError::Invalid(format!("the skill has no file {file}. Its other files are: {}.", list(others)))
}

fn list(paths: &[&str]) -> String {
    match paths.len() {
        0 => "none".to_owned(),
        count if count > MAX_LISTED => {
            format!("{} and {} more", paths[..MAX_LISTED].join(", "), count - MAX_LISTED)
        }
        _ => paths.join(", "),
    }
}
