//! Stored skills.

use super::{ago, commands, older};
use crate::{
    cli::text::{Text, Tone::*},
    domain::{Page, SKILL_FILE, Skill, SkillDetails, SkillStatus, short, text::headline},
};

pub(in crate::cli) fn list(page: &Page<Skill>, width: Option<usize>) -> Text {
    if page.items.is_empty() {
        return Text::of(Plain, "None.");
    }
    let row = |skill: &Skill| {
        [
            (Accent, short(skill.id)),
            (Plain, skill.status.to_string()),
            (Plain, skill.project.clone()),
            (Faint, ago(skill.created_at)),
            (Strong, skill.name.clone()),
            (Plain, headline(&skill.description, 500)),
        ]
    };
    let head = ["ID", "STATUS", "PROJECT", "WHEN", "NAME", "DESCRIPTION"];
    let mut text = Text::table(head, page.items.iter().map(row).collect(), width);
    text.append(older(page));
    text
}

pub(in crate::cli) fn details(details: &SkillDetails, shows_files: bool, program: &str) -> Text {
    let (skill, id) = (&details.skill, short(details.skill.id));
    let mut text = Text::new();
    text.add(Strong, "Skill ").add(Accent, &id).line(Strong, format_args!("  {}", skill.status));
    text.field("name", Strong, &skill.name)
        .field("project", Plain, &skill.project)
        .field("by", Plain, &skill.proposed_by)
        .fields([("judged by", skill.judged_by.clone())]);
    if shows_files {
        let others = details.files.iter().map(|(path, content)| (&**path, content));
        for (path, content) in [(SKILL_FILE, &details.content)].into_iter().chain(others) {
            text.line(Strong, path).block(2, Plain, content.trim_end());
        }
    }
    if skill.status == SkillStatus::Draft {
        let choices = [("use it", format!("skill promote {id}")), ("drop it", format!("skill retire {id}"))];
        text.append(commands(program, &choices));
    }
    text
}
