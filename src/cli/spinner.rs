//! One line that shows that something is under way.
//!
//! The line is never padded to the terminal's width, so the echo of a Ctrl-C stays on it and is erased with it.

use std::{
    io::{Write, stdout},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use console::{Term, truncate_str};

use super::text::{Text, Tone};

const FRAME_TIME: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[2K";

pub(super) struct Spinner {
    pub(super) doing: String,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Spinner {
    /// Nothing is drawn for the first moment, so quick work does not flicker.
    pub(super) fn start(doing: &str, in_colour: bool) -> Self {
        let ((stop, stopped), started, message) = (mpsc::channel(), Instant::now(), doing.to_owned());
        let thread = thread::spawn(move || {
            for frame in "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".chars().cycle() {
                if stopped.recv_timeout(FRAME_TIME) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                let elapsed = humantime::format_duration(Duration::from_secs(started.elapsed().as_secs()));
                let mut text = Text::new();
                text.add(Tone::Accent, frame).add(Tone::Faint, format_args!(" {message} {elapsed}"));
                let room = usize::from(Term::stdout().size().1).saturating_sub(4);
                draw(&truncate_str(&text.render(in_colour), room, "…"));
            }
            draw("");
        });
        Self { doing: doing.to_owned(), stop, thread }
    }

    /// Returns once the line is erased.
    pub(super) fn finish(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

fn draw(line: &str) {
    let mut stdout = stdout().lock();
    let _ = write!(stdout, "{ERASE_LINE}{line}").and_then(|()| stdout.flush());
}
