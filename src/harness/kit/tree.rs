//! The files of one layer, whether they are in a sandbox or on the daemon's host.

use std::{
    fs,
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
};

use async_trait::async_trait;

use crate::sandbox::{Sandbox, SandboxError, Selection};

const MAX_PATHS: usize = 20_000;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Paths are from the layer's root. `SandboxError::Invalid` is the fault of the file that was asked for.
#[async_trait]
pub(in crate::harness) trait Tree: Send + Sync {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError>;

    /// The files in `folder`, down to `depth` levels, sorted. A folder that is missing has none.
    async fn files(&self, folder: &str, depth: usize) -> Result<Vec<String>, SandboxError>;
}

pub(super) struct Workspace(pub(super) Arc<dyn Sandbox>);

#[async_trait]
impl Tree for Workspace {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError> {
        self.0.read(path).await
    }

    async fn files(&self, folder: &str, depth: usize) -> Result<Vec<String>, SandboxError> {
        match self
            .0
            .list(Selection { path: folder.to_owned(), glob: None, depth: Some(depth) }, MAX_PATHS)
            .await
        {
            Ok(found) => Ok(found.items.into_iter().filter(|path| !path.ends_with('/')).collect()),
            Err(SandboxError::Invalid(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

#[derive(Clone)]
pub(super) struct Folder {
    pub(super) root: PathBuf,
    /// For files that others wrote: no link may lead out of this folder.
    pub(super) fence: Option<PathBuf>,
}

impl Folder {
    fn locate(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.root.join(path);
        match &self.fence {
            Some(fence) if !path.canonicalize()?.starts_with(fence.canonicalize()?) => {
                Err(io::Error::other("it leads outside its repository"))
            }
            _ => Ok(path),
        }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> Result<T, SandboxError> {
        let this = self.clone();
        let joined = tokio::task::spawn_blocking(move || work(this)).await;
        joined.map_err(|error| SandboxError::Io {
            action: "cannot read a folder".to_owned(),
            source: error.into(),
        })
    }
}

#[async_trait]
impl Tree for Folder {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError> {
        let path = path.to_owned();
        let read = move |this: Self| {
            let path = this.locate(&path)?;
            let metadata = fs::metadata(&path)?;
            if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
                return Err(io::Error::other("it is not a regular file of at most 16 MiB"));
            }
            let mut bytes = Vec::new();
            fs::File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
        };
        self.blocking(read).await?.map_err(|error| SandboxError::Invalid(format!("cannot read it: {error}")))
    }

    async fn files(&self, folder: &str, depth: usize) -> Result<Vec<String>, SandboxError> {
        let folder = folder.to_owned();
        self.blocking(move |this| {
            let Ok(start) = this.locate(&folder) else { return Vec::new() };
            let mut walk = ignore::WalkBuilder::new(start);
            walk.standard_filters(false).follow_links(this.fence.is_none()).max_depth(Some(depth));
            walk.filter_entry(|entry| {
                ![".git", "node_modules", "__pycache__"].iter().any(|name| entry.file_name() == *name)
            });
            let entries = walk.sort_by_file_name(Ord::cmp).build().flatten();
            let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
            let paths = files
                .filter_map(|entry| Some(entry.path().strip_prefix(&this.root).ok()?.to_str()?.to_owned()));
            let mut paths: Vec<_> = paths.take(MAX_PATHS).collect();
            paths.sort();
            paths
        })
        .await
    }
}
