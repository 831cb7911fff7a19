//! A workspace's files, for tools that are defined where sandboxes are not known.

use std::sync::Arc;

use super::ToolError;
use crate::sandbox::Sandbox;

/// It reaches what `read_file` reaches, and nothing else.
pub(crate) struct FileReader(Arc<dyn Sandbox>);

impl FileReader {
    pub(crate) fn new(sandbox: Arc<dyn Sandbox>) -> Self {
        Self(sandbox)
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Vec<u8>, ToolError> {
        Ok(self.0.read(path).await?)
    }
}
