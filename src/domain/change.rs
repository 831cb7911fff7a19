//! What a submitted commit changes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One file that a submission adds, changes, removes or renames.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ChangedFile {
    pub(crate) path: String,
    /// The old path of a renamed file.
    pub(crate) renamed_from: Option<String>,
    /// Lines added; null for a binary file.
    pub(crate) added: Option<u64>,
    /// Lines removed; null for a binary file.
    pub(crate) removed: Option<u64>,
}

/// The difference between a submitted commit and the commit that its task started from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Diff {
    pub(crate) files: Vec<ChangedFile>,
    /// A unified diff, as git prints it.
    pub(crate) patch: Vec<u8>,
    /// The patch stops early because it was too large to keep.
    pub(crate) truncated: bool,
}
