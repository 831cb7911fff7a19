//! What a submitted commit changes.

use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CONFLICT_GATE, Contract, Flag, PROTECTED_GATE};

/// One file that a submission adds, changes, removes or renames.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ChangedFile {
    pub(crate) path: String,
    /// The old path of a renamed file.
    pub(crate) renamed_from: Option<String>,
    /// Lines added; null for a binary file.
    pub(crate) added: Option<u64>,
    /// Lines removed; null for a binary file.
    pub(crate) removed: Option<u64>,
}

/// The difference between a submitted commit and the commit that its task started from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Diff {
    pub(crate) files: Vec<ChangedFile>,
    /// A unified diff, as git prints it.
    pub(crate) patch: Vec<u8>,
    /// The patch stops early because it was too large to keep.
    pub(crate) truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct FlaggedFile {
    pub(crate) path: String,
    pub(crate) flag: Flag,
}

/// Paths named as in a `.gitignore` file.
pub(crate) struct PathPatterns(Gitignore);

impl PathPatterns {
    pub(crate) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new("");
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            let pattern = pattern.as_ref();
            builder.add_line(
                None,
                &pattern.strip_prefix("./").map_or(pattern.to_owned(), |rest| format!("/{rest}")),
            )?;
        }
        builder.build().map(Self)
    }

    /// The path by which `file` matches. Moving a file away changes its old path too.
    pub(crate) fn find<'a>(&self, file: &'a ChangedFile) -> Option<&'a String> {
        let mut paths = std::iter::once(&file.path).chain(&file.renamed_from);
        paths.find(|path| self.0.matched_path_or_any_parents(path, false).is_ignore())
    }
}

pub(crate) fn flag(files: &[ChangedFile]) -> Vec<FlaggedFile> {
    static KINDS: LazyLock<[(Flag, PathPatterns); 2]> = LazyLock::new(|| {
        let patterns = |list: &str| PathPatterns::new(list.lines()).expect("the built-in patterns are sound");
        [
            (Flag::Test, patterns(include_str!("patterns/tests.txt"))),
            (Flag::Build, patterns(include_str!("patterns/build.txt"))),
        ]
    });
    let flagged = |file| {
        KINDS
            .iter()
            .find_map(|(flag, kind)| Some(FlaggedFile { path: kind.find(file)?.clone(), flag: *flag }))
    };
    files.iter().filter_map(flagged).collect()
}

/// A gate that the daemon decides from the change alone.
pub(crate) struct RuleGate {
    pub(crate) name: &'static str,
    pub(crate) description: String,
    /// What breaks the rule, in words for the agent.
    pub(crate) breach: Option<String>,
}

/// `unresolved` are the files that still hold a conflict's markers.
pub(crate) fn rule_gates(contract: &Contract, files: &[ChangedFile], unresolved: &[String]) -> Vec<RuleGate> {
    let mut gates = Vec::new();
    if !contract.protected_paths.is_empty() {
        let touched: Vec<&str> = match PathPatterns::new(&contract.protected_paths) {
            Ok(protected) => {
                files.iter().filter_map(|file| protected.find(file)).map(String::as_str).collect()
            }
            // Patterns are checked when they are set. One that has become unreadable protects everything.
            Err(_) => files.iter().map(|file| &*file.path).collect(),
        };
        let breach =
            format!("These paths are protected. Put them back as they were:\n{}", touched.join("\n"));
        let description = format!("no change to {}", contract.protected_paths.join(", "));
        gates.push(RuleGate {
            name: PROTECTED_GATE,
            description,
            breach: (!touched.is_empty()).then_some(breach),
        });
    }
    if !unresolved.is_empty() {
        let breach = Some(format!("These files still hold conflict markers:\n{}", unresolved.join("\n")));
        gates.push(RuleGate {
            name: CONFLICT_GATE,
            description: "no conflict marker is left".to_owned(),
            breach,
        });
    }
    gates
}
