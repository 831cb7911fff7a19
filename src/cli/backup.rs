//! What `backup` and `restore` print.

use std::path::Path;

use serde_json::json;

use super::{
    Exit, Screen,
    text::{Text, Tone},
};

pub(crate) fn saved(file: &Path, bytes: u64, screen: &Screen) -> Exit {
    let line = format!("Saved the database to {} ({}).", file.display(), bytesize::ByteSize(bytes));
    screen.show(&json!({"file": file.to_string_lossy(), "bytes": bytes}), &Text::of(Tone::Plain, line));
    Exit::Success
}

pub(crate) fn restored(folder: &Path, screen: &Screen) -> Exit {
    let line =
        format!("Restored into {}. Unfinished work goes on once a daemon starts there.", folder.display());
    screen.show(&json!({"data_dir": folder.to_string_lossy()}), &Text::of(Tone::Plain, line));
    Exit::Success
}
