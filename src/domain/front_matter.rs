//! Markdown files that begin with fields between two `---` lines.
//!
//! The fields are meant to be YAML and often are not: `description: Review code: style and bugs` is an error to
//! a YAML parser. So each field is read alone and only when asked for, and an unquoted value is taken as written.

use serde::de::DeserializeOwned;

use super::Flaw;

pub(crate) struct FrontMatter<'a> {
    fields: Vec<Field<'a>>,
    pub(crate) body: &'a str,
}

struct Field<'a> {
    key: &'a str,
    line: usize,
    /// All after the colon, with the lines that continue it.
    value: String,
}

impl<'a> FrontMatter<'a> {
    /// `text` is as `file_text` gives it.
    pub(crate) fn parse(text: &'a str) -> Result<Self, Flaw> {
        let mut end = 0;
        let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
            end += line.len();
            (line, number, end)
        });
        let mut lines = lines.skip_while(|(line, ..)| line.trim().is_empty());
        let Some((_, opening, _)) = lines.next().filter(|(line, ..)| line.trim() == "---") else {
            return Err(Flaw::at(1, "the file must begin with fields between two `---` lines"));
        };
        let mut fields: Vec<Field> = Vec::new();
        for (line, number, end) in lines {
            if line.trim_end() == "---" {
                return Ok(Self { fields, body: text[end..].trim_start_matches('\n').trim_end() });
            }
            match (key_and_value(line), fields.last_mut()) {
                (Some((key, value)), _) => fields.push(Field { key, line: number, value: value.to_owned() }),
                (None, Some(field)) => field.value += line,
                (None, None) if is_blank(line) => {}
                (None, None) => {
                    return Err(Flaw::at(number, "expected `name: value` at the start of the line"));
                }
            }
        }
        Err(Flaw::at(opening, "this `---` has no second one to end the fields"))
    }

    /// Where the field is, or else the first line.
    pub(crate) fn line(&self, key: &str) -> usize {
        self.fields.iter().find(|field| field.key == key).map_or(1, |field| field.line)
    }

    pub(crate) fn flaw(&self, key: &str, message: impl std::fmt::Display) -> Flaw {
        Flaw::at(self.line(key), format!("`{key}` {message}"))
    }

    /// The field's words on one line. None if it is missing or empty.
    pub(crate) fn text(&self, key: &str) -> Result<Option<String>, Flaw> {
        let text = self.field(key)?.map(Field::text).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub(crate) fn required(&self, key: &str) -> Result<String, Flaw> {
        self.text(key)?.ok_or_else(|| self.flaw(key, "is missing"))
    }

    /// A YAML list, or items with commas or spaces between them. Within parentheses those belong to the item.
    pub(crate) fn list(&self, key: &str) -> Result<Option<Vec<String>>, Flaw> {
        if let Some(field) = self.field(key)?.filter(|field| field.start().starts_with(['[', '-'])) {
            let text = field.yaml::<Vec<String>>()?.join(",");
            return Ok(Some(items(&text)));
        }
        Ok(self.text(key)?.as_deref().map(items))
    }

    fn field(&self, key: &str) -> Result<Option<&Field<'a>>, Flaw> {
        let mut found = self.fields.iter().filter(|field| field.key == key);
        match (found.next(), found.next()) {
            (_, Some(again)) => Err(Flaw::at(again.line, format!("`{key}` is given twice"))),
            (first, None) => Ok(first),
        }
    }
}

impl Field<'_> {
    fn start(&self) -> &str {
        self.value.lines().find(|line| !is_blank(line)).unwrap_or_default().trim_start()
    }

    fn text(&self) -> Result<String, Flaw> {
        let text = if self.start().starts_with(['"', '\'', '|', '>']) {
            self.yaml::<String>()?
        } else {
            // `#12` is part of a sentence, and ` # ` begins a comment.
            let lines = self.value.lines().filter(|line| !is_blank(line));
            lines
                .map(|line| line.split_once(" # ").map_or(line, |(text, _)| text))
                .collect::<Vec<_>>()
                .join(" ")
        };
        Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn yaml<T: DeserializeOwned>(&self) -> Result<T, Flaw> {
        #[derive(serde::Deserialize)]
        struct Only<T> {
            value: T,
        }
        let only = serde_saphyr::from_str::<Only<T>>(&format!("value: {}", self.value));
        only.map(|only| only.value).map_err(|error| {
            let below = error.location().map_or(0, |location| location.line().saturating_sub(1) as usize);
            let line = self.line + below.min(self.value.trim_end().lines().count().saturating_sub(1));
            let cause = error.without_snippet().to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            Flaw::at(line, format!("`{}` is not valid YAML: {cause}", self.key))
        })
    }
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_key = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && !value.starts_with("//");
    is_key.then_some((key, value))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#') || line.trim_start().starts_with("# ")
}

fn items(text: &str) -> Vec<String> {
    let mut depth = 0;
    let parts = text.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    parts.filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::file_text;

    fn description(file: &[u8]) -> Result<(String, String), String> {
        let read = || {
            let text = file_text(file)?;
            let front = FrontMatter::parse(&text)?;
            Ok((front.required("description")?, front.body.to_owned()))
        };
        read().map_err(|flaw: Flaw| flaw.to_string())
    }

    #[test]
    fn c6_a_description_reads_the_same_however_it_is_written_and_saved() {
        let fields = [
            "description: Review code: style and bugs, as in #12",
            "description:   Review code: style and bugs, as in #12  # for now",
            "description: \"Review code: style and bugs, as in #12\"",
            "description: 'Review code: style and bugs, as in #12'",
            "description: >-\n  Review code: style\n  and bugs, as in #12",
            "description: |\n  Review code: style and bugs,\n  as in #12\n# A comment",
            "description:\n  Review code: style\n  and bugs, as in #12",
            "hint: [file] [mode]\ndescription: Review code: style and bugs, as in #12\nmetadata:\n  description: no",
        ];
        for fields in fields {
            let clean = format!("---\n{fields}\n---\n\nOne\n---\nTwo\n");
            let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            let edited =
                [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("\n{clean}"), clean];
            for file in edited.map(String::into_bytes).into_iter().chain([wide]) {
                let wanted = ("Review code: style and bugs, as in #12".into(), "One\n---\nTwo".into());
                assert_eq!(description(&file), Ok(wanted), "{fields}");
            }
        }
    }

    #[test]
    fn c6_a_broken_file_is_refused_with_its_line() {
        let files: [(&[u8], _); 6] = [
            (b"# Title\n", "line 1: the file must begin with fields between two `---` lines"),
            (b"\n---\ndescription: a\n", "line 2: this `---` has no second one to end the fields"),
            (b"---\nname: a\ndescription:\n---\n", "line 3: `description` is missing"),
            (b"---\ndescription: a\ndescription: b\n---\n", "line 3: `description` is given twice"),
            (b"---\ndescription: caf\xe9\n---\n", "line 2: this is not UTF-8 text; save the file as UTF-8"),
            (b"---\nname: a\ndescription: \"open\n---\n", "line 3: `description` is not valid YAML: "),
        ];
        for (file, wanted) in files {
            let flaw = description(file).unwrap_err();
            assert!(flaw.starts_with(wanted), "{flaw}");
        }
    }

    #[test]
    fn a_list_is_yaml_or_plain_words() {
        for tools in [
            "Read, Bash(git log *)",
            "Read Bash(git log *)",
            "[Read, 'Bash(git log *)']",
            "\n- Read\n- Bash(git log *)",
        ] {
            let text = format!("---\ntools: {tools}\n---\n");
            let list = FrontMatter::parse(&text).unwrap().list("tools");
            assert_eq!(list, Ok(Some(vec!["Read".into(), "Bash(git log *)".into()])), "{tools}");
        }
    }
}
