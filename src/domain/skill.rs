//! Skills: instructions for one kind of job, which an agent reads when it needs them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ExecutionId, Flaw, FrontMatter, Refusal, SkillId, SkillStatus, field, file_text};

pub(crate) const SKILL_FILE: &str = "SKILL.md";
const MAX_NAME_CHARS: usize = 64;
const MAX_FILES: usize = 200;

/// A `SKILL.md`, in the Agent Skills format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SkillFile {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) instructions: String,
}

impl SkillFile {
    /// A skill that gives no name has its `folder`'s.
    pub(crate) fn parse(bytes: &[u8], folder: Option<&str>) -> Result<Self, Flaw> {
        let text = file_text(bytes)?;
        let front = FrontMatter::parse(&text)?;
        let name = front.text("name")?.or(folder.map(str::to_owned));
        let name = name.ok_or_else(|| front.flaw("name", "is missing"))?;
        if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
            return Err(front.flaw("name", format!("must be at most {MAX_NAME_CHARS} printable characters")));
        }
        Ok(Self { name, description: front.required("description")?, instructions: front.body.to_owned() })
    }
}

/// A skill for the database. It is a draft until a reviewer promotes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSkill {
    pub(crate) project: Option<String>,
    /// The text of its `SKILL.md`, with a `name` and a `description`.
    pub(crate) content: String,
    /// Its other text files, by their paths from the skill's folder.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, String>,
}

impl NewSkill {
    pub(crate) fn validate(&self) -> Result<SkillFile, Refusal> {
        field::optional_line("project", self.project.as_deref())?;
        field::text("content", &self.content)?;
        if self.files.len() > MAX_FILES {
            return Err(Refusal::invalid("files", format!("must hold at most {MAX_FILES} files")));
        }
        for (path, text) in &self.files {
            field::line("files", path)?;
            if path == SKILL_FILE || path.split('/').any(|part| ["", ".", ".."].contains(&part)) {
                return Err(Refusal::invalid(
                    "files",
                    format!("{path:?} is not the path of another file of the skill"),
                ));
            }
            field::comment(&format!("files.{path}"), Some(text))?;
        }
        let flawed = |flaw: Flaw| Refusal::invalid("content", flaw.to_string());
        let skill = SkillFile::parse(self.content.as_bytes(), None).map_err(flawed)?;
        field::note("description", &skill.description)?;
        Ok(skill)
    }
}

/// One version of a stored skill. Its text never changes, so what a reviewer read is what agents get.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Skill {
    pub(crate) id: SkillId,
    pub(crate) project: String,
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) status: SkillStatus,
    /// A token's name, or `agent:NAME`.
    pub(crate) proposed_by: String,
    /// The execution that proposed it, if an agent did.
    pub(crate) execution_id: Option<ExecutionId>,
    pub(crate) created_at: DateTime<Utc>,
    /// Who last promoted or retired it.
    pub(crate) judged_by: Option<String>,
    pub(crate) judged_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct SkillDetails {
    #[serde(flatten)]
    pub(crate) skill: Skill,
    /// The text of its `SKILL.md`.
    pub(crate) content: String,
    pub(crate) files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SkillQuery {
    pub(crate) project: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) status: Option<SkillStatus>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}
