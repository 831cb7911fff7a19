//! The doctor's findings.

use super::counted;
use crate::cli::{
    doctor::{Finding, Health},
    text::{Text, Tone::*},
};

const INDENT: usize = 14;

pub(in crate::cli) fn list(findings: &[Finding]) -> Text {
    let mut text = Text::new();
    for Finding { subject, status, detail, remedy } in findings {
        let (tone, mark) = match status {
            Health::Ok => (Good, '✓'),
            Health::Warning => (Warn, '!'),
            Health::Broken => (Bad, '✗'),
        };
        text.add(tone, mark)
            .add(Strong, format_args!(" {subject:<0$}", INDENT - 2))
            .hanging(INDENT, Plain, detail);
        if let Some(remedy) = remedy {
            text.block(INDENT, Accent, remedy);
        }
    }
    match findings.iter().filter(|finding| finding.status == Health::Broken).count() {
        0 => text.end().line(Good, "Nothing is broken."),
        count => text.end().line(Bad, format_args!("{} to fix.", counted(count, "fault"))),
    };
    text
}
