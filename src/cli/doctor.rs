//! `longhaul doctor`: shows what an examination of this machine found.

use serde::Serialize;

use super::{Exit, Screen, view};
use crate::domain::Page;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    Ok,
    Warning,
    Broken,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) subject: &'static str,
    pub(crate) status: Health,
    pub(crate) detail: String,
    /// Null when all is well, or when `detail` already says what to do.
    pub(crate) remedy: Option<String>,
}

pub(crate) fn report(findings: Vec<Finding>, screen: &Screen) -> Exit {
    let is_broken = findings.iter().any(|finding| finding.status == Health::Broken);
    let text = view::doctor::list(&findings);
    screen.show(&Page { items: findings, next_cursor: None }, &text);
    if is_broken { Exit::Failure } else { Exit::Success }
}
