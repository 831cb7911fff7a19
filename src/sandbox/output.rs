//! A command's output in a file of bounded size: a count of all bytes, the head, and a ring for the tail.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

const COUNT_BYTES: usize = size_of::<u64>();
const HEAD_BYTES: u64 = 128 * 1024;
const TAIL_BYTES: u64 = 128 * 1024;
/// Twice the tail, so that the writer is not overwriting the part that a reader shows.
const RING_BYTES: u64 = 2 * TAIL_BYTES;

pub(super) struct Writer {
    file: File,
    written: u64,
    complete: bool,
}

impl Writer {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let file = File::create_new(path)?;
        file.write_all_at(&0u64.to_le_bytes(), 0)?;
        Ok(Self { file, written: 0, complete: true })
    }

    /// After a failed write the rest is dropped: a full disk must neither stall nor fail the command.
    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.complete = self.complete && self.write(bytes).is_ok();
    }

    /// Makes the output durable, and says whether every write worked.
    pub(super) fn finish(&self) -> bool {
        self.file.sync_data().is_ok() && self.complete
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let at = position(self.written);
            let room = (HEAD_BYTES + RING_BYTES) as usize - at;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.file.write_all_at(now, (COUNT_BYTES + at) as u64)?;
            self.written += now.len() as u64;
            bytes = later;
        }
        self.file.write_all_at(&self.written.to_le_bytes(), 0)
    }
}

/// The text that a stored file holds. It has no NUL.
pub(super) fn render(stored: &[u8]) -> String {
    let Some((count, data)) = stored.split_first_chunk::<COUNT_BYTES>() else { return String::new() };
    let total = u64::from_le_bytes(*count);
    let text = |from: u64, to: u64| {
        let bytes: Vec<u8> = (from..to).map_while(|index| data.get(position(index)).copied()).collect();
        String::from_utf8_lossy(&bytes).replace('\0', "\u{FFFD}")
    };
    if total <= HEAD_BYTES + TAIL_BYTES {
        return text(0, total);
    }
    // The total comes first, where it survives a further shortening.
    let (head, tail) = (text(0, HEAD_BYTES), text(total - TAIL_BYTES, total));
    format!("[{total} bytes of output; only the start and the end are kept]\n{head}\n[...]\n{tail}")
}

/// Where the output's byte number `index` lies in the data.
fn position(index: u64) -> usize {
    index.checked_sub(HEAD_BYTES).map_or(index, |past| HEAD_BYTES + past % RING_BYTES) as usize
}
