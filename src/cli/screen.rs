//! The standard streams: results on stdout, for people or as JSON, and remarks on stderr.

use std::{
    cell::RefCell,
    io::{self, IsTerminal, Write},
};

use console::Term;
use serde::Serialize;

use super::{
    Exit,
    spinner::Spinner,
    text::{Text, Tone},
};
use crate::{client::ClientError, domain::unseen::escape_in_json};

pub(crate) struct Screen {
    json: bool,
    program: String,
    spinner: RefCell<Option<Spinner>>,
}

impl Screen {
    /// `program` is what the user must type to reach the same daemon, such as `longhaul --data-dir DIR`.
    pub(crate) fn new(json: bool, program: String) -> Self {
        Self { json, program, spinner: RefCell::default() }
    }

    pub(super) fn program(&self) -> &str {
        &self.program
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    /// A person is watching the output as it comes.
    pub(super) fn is_live(&self) -> bool {
        !self.json && io::stdout().is_terminal()
    }

    pub(super) fn can_ask(&self) -> bool {
        self.is_live() && io::stdin().is_terminal()
    }

    pub(super) fn width(&self) -> Option<usize> {
        Term::stdout().size_checked().map(|(_, columns)| columns.into())
    }

    /// A command's result: `value` with `--json`, and otherwise `text`.
    pub(super) fn show(&self, value: &impl Serialize, text: &Text) {
        if !self.json {
            return self.print(text);
        }
        Self::json_line(&serde_json::to_string(value).unwrap_or_default());
    }

    pub(super) fn json_line(json: &str) {
        write_out(&(escape_in_json(json) + "\n"));
    }

    /// Prints nothing with `--json`.
    pub(super) fn print(&self, text: &Text) {
        if !self.json && !text.is_empty() {
            self.rest();
            write_out(&text.render(has_colour(&io::stdout())));
        }
    }

    /// Byte for byte, unless a terminal gets it.
    pub(super) fn patch(&self, patch: &[u8]) {
        if !self.json && !self.is_live() {
            return write_out(patch);
        }
        let patch = String::from_utf8_lossy(patch);
        self.show(&serde_json::json!({"patch": patch}), Text::new().block(0, Tone::Plain, &patch));
    }

    pub(super) fn note(&self, text: &Text) {
        self.rest();
        write_err(text);
    }

    /// Prints `message` as the one line of an error.
    pub(crate) fn fail(&self, message: &str) {
        self.rest();
        say_error(message);
    }

    /// Shows that something is under way, until the next output.
    pub(super) fn busy(&self, doing: &str) {
        let is_shown = self.spinner.borrow().as_ref().is_some_and(|spinner| spinner.doing == doing);
        if self.is_live() && !is_dumb() && !is_shown {
            self.rest();
            self.spinner.replace(Some(Spinner::start(doing, has_colour(&io::stdout()))));
        }
    }

    fn rest(&self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish();
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.rest();
    }
}

pub(super) fn say_delayed(error: &ClientError) {
    write_err(&Text::of(Tone::Warn, format_args!("Trying again: {error}")));
}

fn say_error(message: &str) {
    let lines: Vec<_> = message.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    write_err(Text::new().add(Tone::Bad, "error: ").line(Tone::Plain, lines.join(" ")));
}

/// Ends the program if nobody can read it. No command leaves anything half done by that.
fn write_out(output: &(impl AsRef<[u8]> + ?Sized)) {
    let mut stdout = io::stdout().lock();
    let exit = match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Ok(()) => return,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Exit::ClosedPipe,
        Err(error) => {
            say_error(&format!("cannot write the output: {error}"));
            Exit::Failure
        }
    };
    std::process::exit(exit as i32);
}

fn write_err(text: &Text) {
    let _ = io::stderr().write_all(text.render(has_colour(&io::stderr())).as_bytes());
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && !is_dumb() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}
