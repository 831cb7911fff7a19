//! A tool call's arguments as a person reads them: a command as a command, an edit as a diff, a plan as prose.

use std::time::Duration;

use askama::Template;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{diff::Row, page::Html, text::Written};
use crate::domain::{DiffLine, LineKind};

const DIFF_TIMEOUT: Duration = Duration::from_millis(50);
const SHORT_BYTES: usize = 100;

enum Part {
    Command(String),
    Short(String, String),
    Long(String, String),
    Edit(Vec<Row>),
    Plan(String),
}

#[derive(Template)]
#[template(path = "call.html")]
struct Call {
    parts: Vec<Part>,
}

pub(super) fn is_plan(tool: &str) -> bool {
    tool == "plan_write"
}

/// Every argument in full, since that is what a person answers for.
pub(super) fn whole(tool: &str, arguments: &Value) -> Html {
    show(tool, arguments, str::to_owned)
}

pub(super) fn in_brief(tool: &str, arguments: &Value) -> Html {
    show(tool, arguments, Written::excerpt)
}

fn show(tool: &str, arguments: &Value, cut: fn(&str) -> String) -> Html {
    let as_json = |value| cut(&format!("{value:#}")).exact();
    let Some(fields) = arguments.as_object() else {
        return Html::of(&Call { parts: vec![Part::Long("arguments".to_owned(), as_json(arguments))] });
    };
    let edit = arguments["old_string"]
        .as_str()
        .zip(arguments["new_string"].as_str())
        .filter(|_| tool == "edit_file");
    let others = fields
        .iter()
        .filter(|(name, _)| edit.is_none() || !["old_string", "new_string"].contains(&name.as_str()));
    let parts = others.map(|(name, value)| match (name.as_str(), value.as_str()) {
        ("command", Some(command)) if tool == "shell" => Part::Command(cut(command).exact()),
        ("plan", Some(plan)) if is_plan(tool) => Part::Plan(cut(plan).exact()),
        (_, text) => {
            let text =
                text.filter(|text| !text.is_empty()).map_or_else(|| as_json(value), |text| cut(text).exact());
            let is_short = text.len() <= SHORT_BYTES && !text.contains('\n');
            if is_short { Part::Short(name.exact(), text) } else { Part::Long(name.exact(), text) }
        }
    });
    let edit = edit.map(|(old, new)| Part::Edit(compare(&cut(old), &cut(new))));
    Html::of(&Call { parts: parts.chain(edit).collect() })
}

fn compare(old: &str, new: &str) -> Vec<Row> {
    // With a line end after each, one that the edit adds or takes away shows as an empty line.
    let (old, new) = (old.exact() + "\n", new.exact() + "\n");
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old.as_str(), new.as_str());
    let lines = diff.iter_all_changes().map(|change| {
        let kind = match change.tag() {
            ChangeTag::Equal => LineKind::Same,
            ChangeTag::Delete => LineKind::Removed,
            ChangeTag::Insert => LineKind::Added,
        };
        DiffLine { kind, old: None, new: None, text: change.value().trim_end_matches('\n') }
    });
    Row::of_lines(&lines.collect::<Vec<_>>(), usize::MAX)
}
