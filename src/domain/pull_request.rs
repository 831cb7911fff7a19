//! A pull request as a forge shows it, and the rule for when its CI is green.

use super::Commit;

#[derive(Clone, Debug)]
pub(crate) struct PullRequest {
    pub(crate) number: i64,
    pub(crate) url: String,
    pub(crate) state: PullState,
    pub(crate) head: Commit,
    /// The branch that it goes into.
    pub(crate) base: String,
    pub(crate) has_conflicts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PullState {
    Open,
    Closed,
    Merged,
}

/// One run of a CI check. Several can share a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CiCheck {
    pub(crate) name: String,
    pub(crate) state: CiState,
    /// What it says of itself, and where its log is.
    pub(crate) report: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CiState {
    Passed,
    Failed,
    Running,
    Skipped,
    /// It ended without a verdict, and can be run again.
    Cancelled,
}

/// What a reviewer wrote.
#[derive(Clone, Debug)]
pub(crate) struct Remark {
    /// Names it among all of the repository's.
    pub(crate) key: String,
    pub(crate) author: String,
    /// A file, and a line of it.
    pub(crate) place: Option<String>,
    pub(crate) text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ci {
    Green,
    Failed(Vec<CiCheck>),
    /// Says what is lacking.
    Lacking(String),
}

impl Ci {
    /// Without `required` names, all that is reported and not skipped counts, and there must be some.
    pub(crate) fn judge(required: &[String], mut checks: Vec<CiCheck>) -> Self {
        let mut names = required.to_vec();
        if names.is_empty() {
            names.extend(
                checks.iter().filter(|check| check.state != CiState::Skipped).map(|check| check.name.clone()),
            );
            names.sort();
            names.dedup();
        }
        checks.retain(|check| names.contains(&check.name));
        let failed: Vec<_> = checks.iter().filter(|check| check.state == CiState::Failed).cloned().collect();
        if !failed.is_empty() {
            return Self::Failed(failed);
        }
        let lack = |name: &String| {
            let has = |state| checks.iter().any(|check| check.name == *name && check.state == state);
            let why = match () {
                () if has(CiState::Running) => "not finished",
                () if has(CiState::Passed) => return None,
                () if has(CiState::Cancelled) => "cancelled",
                () if has(CiState::Skipped) => "skipped",
                () => "not reported",
            };
            Some(format!("{name} ({why})"))
        };
        match names.iter().filter_map(lack).collect::<Vec<_>>().join(", ") {
            _ if names.is_empty() => Self::Lacking("any check (none has run)".to_owned()),
            lacking if lacking.is_empty() => Self::Green,
            lacking => Self::Lacking(lacking),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CiState::*, *};

    #[test]
    fn d6_only_checks_that_ran_and_passed_are_green() {
        let judge = |required: &[&str], runs: &[(&str, CiState)]| {
            let check =
                |&(name, state): &(&str, _)| CiCheck { name: name.to_owned(), state, report: String::new() };
            let required: Vec<_> = required.iter().map(|name| (*name).to_owned()).collect();
            match Ci::judge(&required, runs.iter().map(check).collect()) {
                Ci::Green => "green".to_owned(),
                Ci::Failed(failed) => format!("{} failed", failed[0].name),
                Ci::Lacking(what) => what,
            }
        };
        assert_eq!(judge(&[], &[]), "any check (none has run)");
        assert_eq!(judge(&[], &[("a", Skipped)]), "any check (none has run)");
        assert_eq!(judge(&[], &[("a", Skipped), ("b", Passed)]), "green");
        assert_eq!(judge(&[], &[("a", Cancelled), ("b", Passed)]), "a (cancelled)");
        assert_eq!(judge(&["a", "b"], &[("a", Skipped), ("c", Passed)]), "a (skipped), b (not reported)");
        assert_eq!(judge(&["a"], &[("a", Passed), ("a", Running)]), "a (not finished)");
        assert_eq!(judge(&["a"], &[("a", Passed), ("a", Failed)]), "a failed");
        assert_eq!(judge(&["a"], &[("a", Cancelled), ("a", Passed), ("b", Failed)]), "green");
    }
}
