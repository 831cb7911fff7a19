//! Reads what one layer holds. A file that is broken becomes a warning, and hides no other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{subagent_file::SubagentFile, tools_file::ToolsFile, tree::Tree};
use crate::{
    domain::{Flaw, SKILL_FILE, SkillFile, file_text, line_after},
    harness::{
        rules::ToolRules,
        skills::{Card, Home},
    },
    sandbox::SandboxError,
    tool::mcp::ServerSpec,
};

/// The first of these that exists is read.
const INSTRUCTIONS: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// Lowest first, as are the next two.
const SKILL_FOLDERS: [&str; 3] = [".claude/skills", ".agents/skills", "skills"];
const SUBAGENT_FOLDERS: [&str; 2] = [".claude/agents", "subagents"];
const TOOLS_FILES: [&str; 2] = [".mcp.json", "tools.json"];
const KNOWLEDGE_FILE: &str = "knowledge/KNOWLEDGE.md";
pub(in crate::harness) const MAX_DEPTH: usize = 7;
const MAX_IMPORTS: usize = 20;
/// Each becomes an entry of the journal.
const MAX_WARNINGS: usize = 100;

/// Which layer. This is journalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::harness) enum Place {
    /// By its position in the settings.
    Source(usize),
    Agent,
    Repository,
    User,
}

impl Place {
    /// For the model, which has no use for the host's paths.
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Source(_) => "your organisation",
            Self::Agent => "your operator",
            Self::Repository => "the repository",
            Self::User => "the user",
        }
    }
}

#[derive(Default)]
pub(super) struct Layer {
    pub(super) instructions: Option<Passage>,
    pub(super) knowledge: Option<Passage>,
    pub(super) memory: Option<Passage>,
    /// The other files under `knowledge/`.
    pub(super) documents: Vec<String>,
    pub(super) skills: Vec<Card>,
    pub(super) subagents: Vec<SubagentFile>,
    pub(super) servers: BTreeMap<String, Declared>,
    pub(super) rules: Vec<ToolRules>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct Passage {
    pub(super) file: &'static str,
    pub(super) text: String,
}

#[derive(Clone)]
pub(super) struct Declared {
    pub(super) spec: ServerSpec,
    /// Its file and line.
    pub(super) at: String,
}

pub(super) struct Reader<'a> {
    pub(super) tree: &'a dyn Tree,
    pub(super) place: Place,
    /// What a warning puts before a file's path.
    pub(super) prefix: String,
    pub(super) max_tokens: usize,
    pub(super) layer: Layer,
}

type Read<T = ()> = Result<T, SandboxError>;

impl Reader<'_> {
    pub(super) async fn read(mut self) -> Read<Layer> {
        let mut present = self.tree.files("", 1).await?;
        let knowledge = self.tree.files("knowledge", MAX_DEPTH).await?;
        present.extend(knowledge.iter().cloned());

        for file in INSTRUCTIONS {
            if let Some(text) = self.text(file, &present).await? {
                let text = self.with_imports(file, text).await?;
                self.layer.instructions = self.passage(file, text);
                break;
            }
        }
        self.layer.knowledge =
            self.text(KNOWLEDGE_FILE, &present).await?.and_then(|text| self.passage(KNOWLEDGE_FILE, text));
        self.layer.documents =
            knowledge.into_iter().filter(|path| path != KNOWLEDGE_FILE && !path.contains("/.")).collect();
        if self.place == Place::Repository {
            self.layer.memory =
                self.text("MEMORY.md", &present).await?.and_then(|text| self.passage("MEMORY.md", text));
        }
        for file in TOOLS_FILES {
            self.tools(file, &present).await?;
        }
        // A source is often a bare collection of skills, sorted into folders of its own.
        let is_source = matches!(self.place, Place::Source(_));
        for folder in if is_source { &[""][..] } else { &SKILL_FOLDERS } {
            self.skills(folder).await?;
        }
        for folder in SUBAGENT_FOLDERS {
            self.subagents(folder).await?;
        }
        let warnings = &mut self.layer.warnings;
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.len() - MAX_WARNINGS;
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("The files of {} have {more} more faults.", self.place.describe()));
        }
        Ok(self.layer)
    }

    fn warn(&mut self, file: &str, flaw: &Flaw, outcome: &str) {
        self.layer.warnings.push(format!("{}{file}, {flaw}. {outcome}", self.prefix));
    }

    fn unless_flawed<T>(&mut self, file: &str, parsed: Result<T, Flaw>) -> Option<T> {
        parsed.inspect_err(|flaw| self.warn(file, flaw, "The file is not used.")).ok()
    }

    /// A file that cannot be read is worth a warning only if it is among those `present`.
    async fn text(&mut self, file: &str, present: &[String]) -> Read<Option<String>> {
        match self.tree.read(file).await {
            Ok(bytes) => Ok(self.unless_flawed(file, file_text(&bytes))),
            Err(SandboxError::Invalid(cause)) => {
                if present.iter().any(|path| path == file) {
                    self.layer
                        .warnings
                        .push(format!("{}{file}: {cause}. The file is not used.", self.prefix));
                }
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Replaces each line `@path` with that file, as Claude Code does.
    async fn with_imports(&mut self, file: &str, text: String) -> Read<String> {
        // The files that are being read, each with how far.
        let mut open = vec![(file.to_owned(), text, 0_usize)];
        let (mut tried, mut imports) = (BTreeSet::from([file.to_owned()]), 0);
        let mut whole = String::new();
        // `passage` leaves out all that is past this length.
        while whole.len() <= self.max_tokens.saturating_mul(4)
            && let Some((file, text, at)) = open.last_mut()
        {
            let Some(line) = text[*at..].lines().next().map(str::to_owned) else {
                open.pop();
                continue;
            };
            *at = text.len().min(*at + line.len() + 1);
            let wanted = line.trim_end().strip_prefix('@').and_then(|path| joined(folder_of(file), path));
            if let Some(path) = wanted
                && imports < MAX_IMPORTS
                && tried.insert(path.clone())
                && let Some(text) = self.text(&path, &[]).await?
            {
                open.push((path, text, 0));
                imports += 1;
            } else {
                whole.extend([&line, "\n"]);
            }
        }
        Ok(whole)
    }

    fn passage(&mut self, file: &'static str, mut text: String) -> Option<Passage> {
        // A token is about four characters of English, or one of most other scripts.
        let mut quarters = 0;
        let over = text.char_indices().find(|(_, c)| {
            quarters += if c.is_ascii() { 1 } else { 4 };
            quarters > self.max_tokens.saturating_mul(4)
        });
        if let Some((at, _)) = over {
            text.truncate(text[..at].rfind('\n').filter(|end| *end > at / 2).map_or(at, |end| end + 1));
            let message = format!("the file is longer than {} tokens", self.max_tokens);
            self.warn(file, &Flaw::at(line_after(&text), message), "The rest is left out.");
            text += "[The rest of this file is left out, as it is too long.]";
        }
        Some(Passage { file, text: text.trim().to_owned() }).filter(|passage| !passage.text.is_empty())
    }

    async fn tools(&mut self, file: &str, present: &[String]) -> Read {
        let (fault, may_have_lists) = match self.tree.read(file).await {
            Ok(bytes) => match file_text(&bytes).and_then(|text| ToolsFile::parse(&text)) {
                Ok(tools) => {
                    self.take_tools(file, tools);
                    return Ok(());
                }
                Err(flaw) => (format!(", {flaw}"), ToolsFile::may_have_lists(&bytes)),
            },
            Err(SandboxError::Invalid(cause)) if present.iter().any(|path| path == file) => {
                (format!(": {cause}"), true)
            }
            Err(SandboxError::Invalid(_)) => return Ok(()),
            Err(error) => return Err(error),
        };
        // An agent can delete its repository's file, so that one is no limit, and it needs tools to mend it.
        let outcome = if may_have_lists && self.place != Place::Repository {
            self.layer.rules.push(ToolRules { allow: Some(Vec::new()), deny: Vec::new() });
            "Its `allow` and `deny` lists cannot be read, so no tool is offered until it is mended."
        } else {
            "The file is not used, so no `allow` or `deny` list in it is in force."
        };
        self.layer.warnings.push(format!("{}{file}{fault}. {outcome}", self.prefix));
        Ok(())
    }

    fn take_tools(&mut self, file: &str, tools: ToolsFile) {
        tools.flaws.iter().for_each(|flaw| self.warn(file, flaw, "That entry is not used."));
        for (name, line, spec) in tools.servers {
            self.layer
                .servers
                .insert(name, Declared { spec, at: format!("{}{file}, line {line}", self.prefix) });
        }
        self.layer.rules.extend(Some(tools.rules).filter(|rules| !rules.is_empty()));
    }

    async fn skills(&mut self, root: &str) -> Read {
        let is_main = |path: &String| name_of(path).eq_ignore_ascii_case(SKILL_FILE);
        let (mut found, others): (Vec<_>, Vec<_>) =
            self.tree.files(root, MAX_DEPTH).await?.into_iter().partition(is_main);
        // Installers link skills into place, and a listing shows a link to a folder as a file.
        for link in others.iter().filter(|path| folder_of(path) == root && !name_of(path).contains('.')) {
            found.extend(self.tree.files(link, 1).await?.into_iter().filter(is_main));
        }
        for file in found {
            let Some(text) = self.text(&file, std::slice::from_ref(&file)).await? else { continue };
            let name = Some(name_of(folder_of(&file))).filter(|name| !name.is_empty());
            if let Some(skill) = self.unless_flawed(&file, SkillFile::parse(text.as_bytes(), name)) {
                let home = Home::File { place: self.place, path: file };
                self.layer.skills.push(Card { name: skill.name, description: skill.description, home });
            }
        }
        Ok(())
    }

    async fn subagents(&mut self, folder: &str) -> Read {
        let files = self.tree.files(folder, MAX_DEPTH).await?;
        for file in &files {
            let Some(name) = name_of(file).strip_suffix(".md").filter(|name| *name != "README") else {
                continue;
            };
            let Some(text) = self.text(file, &files).await? else { continue };
            if let Some(subagent) = self.unless_flawed(file, SubagentFile::parse(name, &text)) {
                subagent
                    .doubts
                    .iter()
                    .for_each(|flaw| self.warn(file, flaw, "It stands for the whole tool."));
                self.layer.subagents.push(subagent);
            }
        }
        Ok(())
    }
}

/// `path` from `folder`, in its shortest form. None if it leaves the layer.
fn joined(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

fn name_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(in crate::harness) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}
