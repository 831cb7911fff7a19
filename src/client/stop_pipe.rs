//! Stops the daemons of a data folder without knowing a process id.
//!
//! Each daemon holds a named pipe in the folder open, and signals itself when a byte arrives. The kernel
//! refuses a write once no daemon is left, so a stale file can reach no other process.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::OFlag,
    sys::{
        signal::{Signal, kill},
        stat::Mode,
    },
    unistd::{Pid, mkfifo},
};

use super::DataDir;

/// A daemon drains at its first signal and quits at its second. They differ, so the two cannot merge.
const SIGNALS: [Signal; 2] = [Signal::SIGTERM, Signal::SIGINT];

/// Makes this process one that `stop` ends. Blocks.
pub(crate) fn obey(dir: &DataDir) -> io::Result<()> {
    dir.create()?;
    match mkfifo(&dir.stop_pipe(), Mode::S_IRUSR | Mode::S_IWUSR) {
        Ok(()) | Err(Errno::EEXIST) => {}
        Err(error) => return Err(error.into()),
    }
    // Open for writing too, so that the open does not wait and a read never finds the end.
    let mut pipe = checked(File::options().read(true).write(true).open(dir.stop_pipe())?)?;
    thread::Builder::new().spawn(move || {
        let (mut signals, mut sent, mut wanted) = (SIGNALS.into_iter(), 0, [0]);
        while pipe.read_exact(&mut wanted).is_ok() {
            while sent < wanted[0]
                && let Some(signal) = signals.next()
            {
                let _ = kill(Pid::this(), signal);
                sent += 1;
            }
        }
    })?;
    Ok(())
}

/// A way to the daemons of a folder.
pub(crate) struct Running(File);

/// `None` if no daemon has the folder open, not even one that is starting or stopping.
pub(crate) async fn running(dir: &DataDir) -> io::Result<Option<Running>> {
    let mut options = File::options();
    options.write(true).custom_flags(OFlag::O_NONBLOCK.bits());
    match tokio::fs::OpenOptions::from(options).open(dir.stop_pipe()).await {
        Ok(pipe) => Ok(Some(Running(checked(pipe.into_std().await)?))),
        Err(error)
            if matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::ENOENT | Errno::ENXIO)) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Running {
    /// Returns when they have all exited. Each byte reaches only one of them, so it keeps asking.
    pub(crate) async fn stop(mut self, at_once: bool) -> io::Result<()> {
        loop {
            match self.0.write(&[1 + u8::from(at_once)]) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

fn checked(file: File) -> io::Result<File> {
    if file.metadata()?.file_type().is_fifo() {
        Ok(file)
    } else {
        Err(io::Error::other("`stop` is not a named pipe"))
    }
}
