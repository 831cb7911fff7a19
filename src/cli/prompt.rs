//! Questions on the terminal, and Ctrl-C.
//!
//! No thread is left reading, so a question can be dropped when someone else has answered it.

use std::{io::stdin, os::fd::AsFd, time::Duration};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::termios::{FlushArg, tcflush},
};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    CliError, Result, Screen,
    text::{Text, Tone},
};

/// One of `choices`, picked by its word or that word's first letter. `None` if the user quits.
pub(super) async fn choose<T: Copy>(question: &str, choices: &[(&str, T)], screen: &Screen) -> Option<T> {
    let choices: Vec<_> =
        choices.iter().map(|(word, value)| (*word, Some(*value))).chain([("quit", None)]).collect();
    let mut text = Text::new();
    text.end().add(Tone::Warn, "? ").line(Tone::Strong, question);
    for (word, _) in &choices {
        let (key, rest) = word.split_at(1);
        text.add(Tone::Plain, "  [").add(Tone::Accent, key).add(Tone::Plain, format_args!("]{rest}"));
    }
    text.add(Tone::Accent, " › ");
    loop {
        // What was typed before the question appeared is no answer to it.
        let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
        screen.print(&text);
        let typed = read_line().await?.to_lowercase();
        if let Some((_, value)) =
            choices.iter().find(|(word, _)| !typed.is_empty() && word.starts_with(&typed))
        {
            return *value;
        }
    }
}

/// A line of free text. `None` at the end of the input.
pub(super) async fn write(label: &str, screen: &Screen) -> Option<String> {
    screen.print(Text::new().add(Tone::Plain, format_args!("  {label}")).add(Tone::Accent, " › "));
    read_line().await
}

/// A line that answers a question which has just appeared. `None` if it is empty.
pub(super) async fn answer(label: &str, screen: &Screen) -> Option<String> {
    let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
    write(label, screen).await.filter(|typed| !typed.is_empty())
}

/// A terminal hands over whole lines, so a read that `poll` allows does not block.
async fn read_line() -> Option<String> {
    let stdin = stdin();
    let mut bytes = Vec::new();
    loop {
        let is_ready = poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        if is_ready {
            let mut line = [0; 4096];
            let length = nix::unistd::read(&stdin, &mut line).ok().filter(|length| *length > 0)?;
            bytes.extend_from_slice(&line[..length]);
        } else if bytes.ends_with(b"\n") {
            // Lines that were pasted together have all been read by now.
            return Some(String::from_utf8_lossy(&bytes).trim().to_owned());
        } else {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

pub(super) enum Asked<T> {
    Answered(T),
    Quit,
    /// Someone else decided first.
    Moot,
}

/// Waits for `question`, for as long as `is_open` says that it needs an answer.
pub(super) async fn while_open<T>(
    question: impl Future<Output = Option<T>>,
    is_open: impl AsyncFn() -> bool,
    screen: &Screen,
) -> Asked<T> {
    let closed = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if !is_open().await {
                return;
            }
        }
    };
    tokio::select! {
        answer = question => answer.map_or(Asked::Quit, Asked::Answered),
        () = closed => {
            screen.print(Text::new().line(Tone::Faint, "decided elsewhere"));
            Asked::Moot
        }
    }
}

/// `None` if Ctrl-C came first.
pub(super) async fn unless_interrupted<T>(
    work: impl Future<Output = Result<T>>,
    screen: &Screen,
) -> Result<Option<T>> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(CliError::io("cannot listen for Ctrl-C"))?;
    tokio::select! {
        outcome = work => outcome.map(Some),
        _ = interrupt.recv() => {
            screen.print(Text::new().end());
            Ok(None)
        }
    }
}
