//! Splitting shell source into its simple commands, and admitting where that cannot be trusted.

use std::{iter::Peekable, mem, str::Chars};

/// Words that only give a script its structure.
const KEYWORDS: [&str; 12] =
    ["!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"];

const SUBSTITUTION: &str = "a substitution";

#[derive(Debug, Default)]
pub(super) struct Script {
    pub(super) parts: Vec<Part>,
    /// What it uses that may run more than `parts` shows.
    pub(super) doubt: Option<&'static str>,
}

/// One simple command.
#[derive(Debug, Default)]
pub(super) struct Part {
    /// Without their quotes.
    pub(super) words: Vec<Word>,
    /// The files that it redirects output to.
    pub(super) writes: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct Word {
    pub(super) text: String,
    /// A variable or braces decide what it will be.
    pub(super) expands: bool,
    quoted: bool,
}

impl Script {
    pub(super) fn parse(source: &str) -> Self {
        let mut parser = Parser {
            source: source.chars().peekable(),
            script: Self::default(),
            part: Part::default(),
            word: None,
            role: Role::Argument,
            documents: Vec::new(),
        };
        while let Some(character) = parser.source.next() {
            parser.take(character);
        }
        parser.end_part();
        parser.script
    }
}

impl Part {
    pub(super) fn text(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }
}

/// What the next word is.
enum Role {
    Argument,
    Input,
    Output,
    /// After `>&`: a descriptor or a file.
    OutputOrDescriptor,
    DocumentEnd {
        indented: bool,
    },
}

struct Parser<'a> {
    source: Peekable<Chars<'a>>,
    script: Script,
    part: Part,
    word: Option<Word>,
    role: Role,
    /// Here-documents that begin after this line: the closing word, and whether tabs may precede it.
    documents: Vec<(Word, bool)>,
}

impl Parser<'_> {
    fn take(&mut self, character: char) {
        match character {
            ' ' | '\t' => self.end_word(),
            '\n' => {
                self.end_part();
                self.skip_documents();
            }
            '#' if self.word.is_none() => while self.source.next_if(|next| *next != '\n').is_some() {},
            '&' if self.source.peek() == Some(&'>') => self.end_word(),
            '(' if self.next_is('(') => self.split_in_doubt("arithmetic"),
            '(' if self.word.is_some() => self.split_in_doubt("a function, an array or a pattern"),
            ';' | '&' | '|' | '(' | ')' => self.end_part(),
            '`' => self.split_in_doubt(SUBSTITUTION),
            '$' | '<' | '>' if self.next_is('(') => self.split_in_doubt(SUBSTITUTION),
            '<' | '>' => self.redirect(character),
            '\'' | '"' => self.quoted(character),
            '\\' => match self.source.next() {
                Some('\n') | None => {}
                Some(escaped) => self.push(escaped).quoted = true,
            },
            '$' if self.source.peek() == Some(&'\'') => self.doubt("escape codes"),
            '$' => self.variable(),
            '{' if !matches!(self.source.peek(), None | Some(' ' | '\t' | '\n' | '}')) => {
                self.push('{').expands = true
            }
            other => _ = self.push(other),
        }
    }

    fn quoted(&mut self, quote: char) {
        self.word.get_or_insert_default().quoted = true;
        while let Some(character) = self.source.next() {
            match (quote, character) {
                _ if character == quote => return,
                ('"', '\\') => match self.source.next_if(|next| "$`\"\\\n".contains(*next)) {
                    Some('\n') => {}
                    escaped => _ = self.push(escaped.unwrap_or('\\')),
                },
                ('"', '`') => self.doubt(SUBSTITUTION),
                ('"', '$') if self.source.peek() == Some(&'(') => self.doubt(SUBSTITUTION),
                ('"', '$') => self.variable(),
                _ => _ = self.push(character),
            }
        }
        self.doubt("a quote that is not closed");
    }

    /// After a `$`. Anything in braces but a name has quoting rules of its own, and can evaluate text.
    fn variable(&mut self) {
        self.push('$').expands = true;
        let mut ahead = self.source.clone();
        let plain = match ahead.next() {
            Some('{') => ahead.find(|next| !next.is_alphanumeric() && *next != '_') == Some('}'),
            next => next != Some('['),
        };
        if !plain {
            self.doubt(SUBSTITUTION);
        }
    }

    fn redirect(&mut self, direction: char) {
        // The 2 of `2>` is no argument.
        self.word.take_if(|word| !word.quoted && word.text.bytes().all(|byte| byte.is_ascii_digit()));
        self.end_word();
        self.role = match direction {
            '<' if self.next_is('<') => match self.next_is('<') {
                true => Role::Input,
                false => Role::DocumentEnd { indented: self.next_is('-') },
            },
            '<' if self.next_is('&') => Role::Input,
            '<' if !self.next_is('>') => Role::Input,
            _ if self.next_is('&') => Role::OutputOrDescriptor,
            _ => {
                self.source.next_if(|next| matches!(next, '>' | '|'));
                Role::Output
            }
        };
    }

    fn skip_documents(&mut self) {
        for (end, indented) in mem::take(&mut self.documents) {
            while self.source.peek().is_some() {
                let line: String = self.source.by_ref().take_while(|next| *next != '\n').collect();
                if end.text == if indented { line.trim_start_matches('\t') } else { &line } {
                    break;
                }
                let evaluates = ["$(", "${", "$[", "`"].iter().any(|mark| line.contains(mark));
                if !end.quoted && (evaluates || line.ends_with('\\')) {
                    self.doubt(SUBSTITUTION);
                }
            }
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match mem::replace(&mut self.role, Role::Argument) {
            Role::Argument
                if self.part.words.is_empty() && !word.quoted && KEYWORDS.contains(&&*word.text) => {}
            Role::Argument => self.part.words.push(word),
            Role::Input => {}
            Role::OutputOrDescriptor if word.text == "-" || word.text.parse::<u32>().is_ok() => {}
            Role::Output | Role::OutputOrDescriptor if word.text == "/dev/null" => {}
            Role::Output | Role::OutputOrDescriptor => self.part.writes.push(word.text),
            Role::DocumentEnd { indented } => self.documents.push((word, indented)),
        }
    }

    fn end_part(&mut self) {
        self.end_word();
        self.role = Role::Argument;
        if !self.part.words.is_empty() || !self.part.writes.is_empty() {
            self.script.parts.push(mem::take(&mut self.part));
        }
    }

    fn push(&mut self, character: char) -> &mut Word {
        let word = self.word.get_or_insert_default();
        word.text.push(character);
        word
    }

    fn next_is(&mut self, expected: char) -> bool {
        self.source.next_if_eq(&expected).is_some()
    }

    fn doubt(&mut self, cause: &'static str) {
        self.script.doubt.get_or_insert(cause);
    }

    fn split_in_doubt(&mut self, cause: &'static str) {
        self.doubt(cause);
        self.end_part();
    }
}
