//! How texts, times and numbers are shown. What agents, tools and repositories wrote stays text.

use std::{fmt::Display, ops::Range};

use askama::Template;
use chrono::{DateTime, Utc};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::page::Html;
use crate::{
    domain::{in_dollars, short, text::head_and_tail, unseen::is_unseen},
    ledger::COUNT_CAP,
};

/// How much of one text a page with many of them shows.
pub(super) const EXCERPT_BYTES: usize = 6000;

pub(super) trait Written {
    /// With each unseen character spelled out, so that what is read is what runs.
    fn exact(&self) -> String;
    fn excerpt(&self) -> String;
    /// What a command printed, without its colours.
    fn printed(&self) -> String;
    /// Markdown's emphasis, lists, tables and code. All else is shown as it was typed, also what a
    /// renderer would leave out.
    fn prose(&self) -> Html;
}

impl Written for str {
    fn exact(&self) -> String {
        let mut shown = String::with_capacity(self.len());
        for c in self.chars() {
            if is_unseen(c) { shown += &format!("‹U+{:04X}›", u32::from(c)) } else { shown.push(c) }
        }
        shown
    }

    fn excerpt(&self) -> String {
        head_and_tail(self, EXCERPT_BYTES).into_owned()
    }

    fn printed(&self) -> String {
        ::console::strip_ansi_codes(self.trim_end()).replace("\r\n", "\n").replace('\r', "\n").exact()
    }

    fn prose(&self) -> Html {
        let parser = Parser::new_ext(self, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
        let typed = |range: Range<usize>| Event::Text(self[range].into());
        let mut definitions: Vec<_> =
            parser.reference_definitions().iter().map(|(_, found)| found.span.clone()).collect();
        definitions.sort_by_key(|span| span.start);
        let (mut events, mut open_links, mut cell_end) = (Vec::new(), 0, 0);
        for (event, range) in parser.into_offset_iter() {
            let source = &self[range.clone()];
            match event {
                Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                    open_links += 1;
                    events.extend((open_links == 1).then(|| typed(range)));
                }
                Event::End(TagEnd::Link | TagEnd::Image) => open_links -= 1,
                _ if open_links > 0 => {}
                Event::Text(_) if source.starts_with('&') => events.push(typed(range)),
                // As in `__init__.py`.
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if source.starts_with('_') => {
                    events.push(Event::Text("__".into()))
                }
                Event::End(TagEnd::TableCell) => {
                    cell_end = range.end;
                    events.push(event);
                }
                Event::End(TagEnd::TableRow) => {
                    let excess = self
                        .get(cell_end..range.end)
                        .unwrap_or_default()
                        .trim_matches(['|', ' ', '\r', '\n']);
                    if !excess.is_empty() {
                        events.extend([
                            Event::Start(Tag::TableCell),
                            Event::Text(excess.into()),
                            Event::End(TagEnd::TableCell),
                        ]);
                    }
                    events.push(event);
                }
                event => events.push(event),
            }
        }
        events.extend(
            definitions
                .into_iter()
                .flat_map(|span| [Event::Start(Tag::Paragraph), typed(span), Event::End(TagEnd::Paragraph)]),
        );
        Html::of_markdown(events.into_iter().map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
            }
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // An alignment becomes an inline style, which the content security policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::SoftBreak => Event::HardBreak,
            event => event,
        }))
    }
}

pub(super) trait Named: Display {
    fn short(&self) -> String {
        short(self)
    }

    /// IN_REVIEW as "In review".
    fn words(&self) -> String {
        let lower = self.to_string().to_lowercase().replace('_', " ");
        let mut letters = lower.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    }
}

impl<T: Display> Named for T {}

/// The script puts both forms into the reader's time zone.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ at.to_rfc3339() }}"{% if is_clock %} class="clock"{% endif %}>{{ shown }}</time>"#
)]
struct Time {
    at: DateTime<Utc>,
    is_clock: bool,
    shown: String,
}

pub(super) trait Moment {
    fn ago(&self) -> Html;
    fn clock(&self) -> Html;
}

impl Moment for DateTime<Utc> {
    fn ago(&self) -> Html {
        let shown = match (Utc::now() - *self).num_minutes() {
            ..1 => "just now".to_owned(),
            minutes @ ..60 => format!("{minutes}m ago"),
            minutes @ ..2880 => format!("{}h ago", minutes / 60),
            minutes => format!("{}d ago", minutes / 1440),
        };
        Html::of(&Time { at: *self, is_clock: false, shown })
    }

    fn clock(&self) -> Html {
        Html::of(&Time { at: *self, is_clock: true, shown: self.format("%b %-d, %H:%M UTC").to_string() })
    }
}

pub(super) trait Figure: Copy {
    fn real(self) -> f64;

    fn usd(self) -> String {
        in_dollars(self.real())
    }

    fn compact(self) -> String {
        match self.real() {
            count @ ..1e4 => format!("{count:.0}"),
            count @ ..999_950.0 => format!("{:.1}k", count / 1e3),
            count @ ..999_950_000.0 => format!("{:.1}M", count / 1e6),
            count => format!("{:.1}B", count / 1e9),
        }
    }

    /// For a count that stops at [`COUNT_CAP`].
    fn capped(self) -> String {
        if self.real() < COUNT_CAP.real() { self.compact() } else { format!("{}+", COUNT_CAP - 1) }
    }

    /// Of seconds.
    fn span(self) -> String {
        match self.real().round() as u64 {
            seconds @ ..60 => format!("{seconds}s"),
            seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
            seconds @ ..172_800 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
            seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
        }
    }

    /// As a length in an SVG.
    fn share_of(self, whole: f64) -> String {
        format!("{:.2}%", if whole > 0.0 { (100.0 * self.real() / whole).clamp(0.0, 100.0) } else { 0.0 })
    }
}

impl Figure for f64 {
    fn real(self) -> f64 {
        self
    }
}

impl Figure for i64 {
    fn real(self) -> f64 {
        self as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_gives_no_element_that_loads_runs_or_leads_anywhere() {
        let written = "**Done** <b onclick=x>\n[![a](http://h/i.png)](javascript:x) <http://h>\n\n<script>x</script>\n\n```\"><i>\ncode\n```\n|a|\n|-:|\n";
        assert_eq!(
            written.prose().to_string(),
            "<p><strong>Done</strong> &lt;b onclick=x&gt;<br />\n[![a](http://h/i.png)](javascript:x) &lt;http://h&gt;</p>\n\
             <pre><code>&lt;script&gt;x&lt;/script&gt;\n</code></pre>\n<pre><code>code\n</code></pre>\n\
             <table><thead><tr><th>a</th></tr></thead><tbody>\n</tbody></table>\n"
        );
    }

    #[test]
    fn markdown_leaves_out_nothing_that_was_typed() {
        let shown = "|a|b|\n|-|-|\n|c|`ls | xargs rm`|\n|d|\n\n__init__.py &#x202e;\n\n[//]: # (hidden)\n"
            .prose()
            .to_string();
        for typed in [
            "<td>xargs rm`</td></tr>",
            "<td>d</td><td></td></tr>",
            "__init__.py &amp;#x202e;",
            "[//]: # (hidden)",
        ] {
            assert!(shown.contains(typed), "{typed} is not in {shown}");
        }
    }

    #[test]
    fn no_character_hides_in_a_command() {
        assert_eq!("ls\r\u{202e}mr\t日本\n".exact(), "ls‹U+000D›‹U+202E›mr\t日本\n");
        assert_eq!("\x1b[31mred\x1b[0m\r\nnext\n".printed(), "red\nnext");
    }
}
