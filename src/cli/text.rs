//! Styled text that is safe to print, whoever wrote it.

use std::fmt::{Display, Write};

use console::{Style, measure_text_width, truncate_str};

use crate::domain::unseen::is_steering;

const LABEL_COLUMNS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
    Warn,
    Accent,
}

pub(super) type Cell = (Tone, String);

#[derive(Debug, Default)]
pub(super) struct Text(Vec<Cell>);

impl Text {
    pub(super) fn new() -> Self {
        Self::default()
    }

    pub(super) fn of(tone: Tone, line: impl Display) -> Self {
        let mut text = Self::new();
        text.line(tone, line);
        text
    }

    /// Adds to the current line. Even a line break in `piece` is shown as a sign.
    pub(super) fn add(&mut self, tone: Tone, piece: impl Display) -> &mut Self {
        self.0.push((tone, visible(&piece.to_string())));
        self
    }

    pub(super) fn end(&mut self) -> &mut Self {
        self.0.push((Tone::Plain, "\n".to_owned()));
        self
    }

    pub(super) fn line(&mut self, tone: Tone, piece: impl Display) -> &mut Self {
        self.add(tone, piece).end()
    }

    pub(super) fn append(&mut self, more: Self) -> &mut Self {
        self.0.extend(more.0);
        self
    }

    /// Lines that are all indented, so that none can pass for one of ours.
    pub(super) fn block(&mut self, indent: usize, tone: Tone, lines: &str) -> &mut Self {
        self.add(Tone::Plain, " ".repeat(indent)).hanging(indent, tone, lines)
    }

    /// A block whose first line goes on the current one.
    pub(super) fn hanging(&mut self, indent: usize, tone: Tone, lines: &str) -> &mut Self {
        self.flow(indent, tone, lines.strip_suffix('\n').unwrap_or(lines)).end()
    }

    /// A hanging block that leaves its last line open.
    pub(super) fn flow(&mut self, indent: usize, tone: Tone, lines: &str) -> &mut Self {
        for (index, line) in lines.split('\n').enumerate() {
            if index > 0 {
                self.end().add(Tone::Plain, " ".repeat(indent));
            }
            self.add(tone, line);
        }
        self
    }

    pub(super) fn field(&mut self, label: &str, tone: Tone, value: impl Display) -> &mut Self {
        let label = format!("  {label:<0$} ", LABEL_COLUMNS - 3);
        let indent = measure_text_width(&label);
        self.add(Tone::Faint, label).hanging(indent, tone, &value.to_string())
    }

    /// Those of `fields` that have a value.
    pub(super) fn fields<'a>(
        &mut self,
        fields: impl IntoIterator<Item = (&'a str, Option<String>)>,
    ) -> &mut Self {
        for (label, value) in fields.into_iter().filter_map(|(label, value)| Some((label, value?))) {
            self.field(label, Tone::Plain, value);
        }
        self
    }

    /// With a `width`, the last column is cut to fit it.
    pub(super) fn table<const N: usize>(head: [&str; N], rows: Vec<[Cell; N]>, width: Option<usize>) -> Self {
        let head = head.map(|name| (Tone::Faint, name.to_owned()));
        let rows: Vec<_> = [head]
            .into_iter()
            .chain(rows)
            .map(|row| row.map(|(tone, cell)| (tone, visible(&cell))))
            .collect();
        let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column].1)).max();
        let widths: Vec<_> = (0..N - 1).map(|column| widest(column).unwrap_or_default() + 2).collect();
        let room = width.map_or(usize::MAX, |width| width.saturating_sub(widths.iter().sum()).max(20));
        let mut text = Self::new();
        for row in &rows {
            for ((tone, cell), width) in row.iter().zip(&widths) {
                text.add(*tone, cell).add(Tone::Plain, " ".repeat(width - measure_text_width(cell)));
            }
            let (tone, last) = &row[N - 1];
            text.line(*tone, truncate_str(last, room, "…"));
        }
        text
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn render(&self, in_colour: bool) -> String {
        let mut output = String::new();
        for (tone, piece) in &self.0 {
            let style = Style::new().force_styling(in_colour);
            let style = match tone {
                Tone::Plain => style,
                Tone::Strong => style.bold(),
                Tone::Faint => style.dim(),
                Tone::Good => style.green(),
                Tone::Bad => style.red(),
                Tone::Warn => style.yellow(),
                Tone::Accent => style.cyan(),
            };
            let _ = write!(output, "{}", style.apply_to(piece));
        }
        output
    }
}

/// Unseen characters are shown and not dropped, because a reviewer must see all that is in a command or a diff.
fn visible(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_steering(c) => shown.push(c),
            '\0'..' ' => shown.extend(char::from_u32(CONTROL_PICTURES + u32::from(c))),
            _ => shown.extend(c.escape_unicode()),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_can_steer_the_terminal_or_leave_its_block() {
        let mut text = Text::new();
        text.line(Tone::Plain, "a\x1b[2J\u{9b}\r\n\u{202e}é").block(2, Tone::Plain, "one\x07\n\ttwo\n");
        assert_eq!(text.render(false), "a␛[2J\\u{9b}␍␊\\u{202e}é\n  one␇\n  \ttwo\n");
    }

    #[test]
    fn a_table_lines_up_wide_characters_and_cuts_its_last_column() {
        let row = |cells: [&str; 2]| cells.map(|cell| (Tone::Plain, cell.to_owned()));
        let table = Text::table(["A", "B"], vec![row(["日本", &"x".repeat(30)]), row(["a", "y"])], Some(28));
        assert_eq!(table.render(false), format!("A     B\n日本  {}…\na     y\n", "x".repeat(21)));
    }
}
