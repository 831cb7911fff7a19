//! The Docker engine: reaching it, pulling images, and naming this process's files as the engine sees them.

use std::{
    error::Error as _,
    io,
    path::{Path, PathBuf},
};

use bollard::{
    API_DEFAULT_VERSION, Docker,
    errors::Error,
    models::MountPoint,
    query_parameters::{CreateImageOptionsBuilder, RemoveContainerOptionsBuilder},
};
use futures::TryStreamExt;

use crate::sandbox::SandboxError;

const USUAL_ADDRESS: &str = "unix:///var/run/docker.sock";
const TIMEOUT_SECONDS: u64 = 120;
pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;

#[derive(Clone)]
pub(super) struct Engine {
    pub(super) docker: Docker,
    address: String,
    /// Those of this process's own container, if it is in one of this engine's.
    own_mounts: Option<Vec<MountPoint>>,
}

impl Engine {
    pub(super) async fn connect(address: Option<&str>) -> Result<Self, SandboxError> {
        let address = address.unwrap_or(USUAL_ADDRESS);
        if !address.starts_with("unix://") {
            return Err(SandboxError::Unavailable(format!(
                "DOCKER_HOST is {address}, and the docker sandbox needs a unix:// socket: it mounts this machine's files"
            )));
        }
        let reach = async {
            Docker::connect_with_unix(address, TIMEOUT_SECONDS, API_DEFAULT_VERSION)?
                .negotiate_version()
                .await
        };
        let docker = reach.await.map_err(|error| unreachable(address, &error))?;
        let mut engine = Self { docker, address: address.to_owned(), own_mounts: None };
        let mount_table = tokio::fs::read_to_string("/proc/self/mountinfo").await.unwrap_or_default();
        if let Some(id) = own_container(&mount_table) {
            engine.own_mounts = match engine.docker.inspect_container(id, None).await {
                Ok(container) => Some(container.mounts.unwrap_or_default()),
                // The engine is in the same container as this process.
                Err(error) if status(&error) == Some(NOT_FOUND) => None,
                Err(error) => return Err(engine.fault("inspect the daemon's own container")(error)),
            };
        }
        Ok(engine)
    }

    /// What the engine calls `path`.
    pub(super) fn source_of(&self, path: &Path) -> Result<String, SandboxError> {
        let Some(mounts) = &self.own_mounts else { return Ok(path.display().to_string()) };
        let source = outside_path(mounts, path).ok_or_else(|| {
            SandboxError::Unavailable(format!(
                "the daemon runs in a container, and no volume holds {}, so no sandbox can mount it",
                path.display()
            ))
        })?;
        Ok(source.display().to_string())
    }

    pub(super) async fn pull(&self, image: &str) -> Result<(), SandboxError> {
        tracing::info!(image, "pulling a sandbox image");
        // With no tag, the engine would pull every tag.
        let has_version = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
        let tag = if has_version { "" } else { "latest" };
        let options = CreateImageOptionsBuilder::new().from_image(image).tag(tag).build();
        let progress = self.docker.create_image(Some(options), None, None);
        progress.try_for_each(async |_| Ok(())).await.map_err(|error| {
            SandboxError::Unavailable(format!(
                "cannot pull the image {image}: {}\nCorrect `sandbox.image`, or fetch it with `docker pull`.",
                describe(&error)
            ))
        })
    }

    pub(super) async fn stop(&self, name: &str) -> Result<(), SandboxError> {
        unless_gone(self.docker.stop_container(name, None).await).map_err(self.fault("stop a container"))
    }

    pub(super) async fn remove(&self, name: &str) -> Result<(), SandboxError> {
        let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        let removed = self.docker.remove_container(name, Some(options)).await;
        unless_gone(removed).map_err(self.fault("remove a container"))
    }

    /// For `map_err`: the engine did not do `action`.
    pub(super) fn fault(&self, action: &str) -> impl FnOnce(Error) -> SandboxError {
        move |error| match error {
            Error::DockerResponseServerError { message, .. } => {
                SandboxError::Unavailable(format!("Docker cannot {action}: {message}"))
            }
            Error::RequestTimeoutError => {
                SandboxError::io(format!("Docker did not {action}"))(io::ErrorKind::TimedOut.into())
            }
            error => unreachable(&self.address, &error),
        }
    }
}

pub(super) fn status(error: &Error) -> Option<u16> {
    if let Error::DockerResponseServerError { status_code, .. } = error { Some(*status_code) } else { None }
}

/// A conflict is somebody else's removal.
fn unless_gone(result: Result<(), Error>) -> Result<(), Error> {
    result.or_else(
        |error| if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) { Ok(()) } else { Err(error) },
    )
}

fn unreachable(address: &str, error: &Error) -> SandboxError {
    SandboxError::Unavailable(format!(
        "cannot reach the Docker engine at {address}: {}\n\
         Start it and let the daemon's user open that socket, or name another in DOCKER_HOST.",
        describe(error)
    ))
}

fn describe(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.clone()
        }
        // Only the innermost says "permission denied".
        _ => std::iter::successors(error.source(), |&cause| cause.source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string),
    }
}

/// Docker mounts `/etc/hostname` from a folder that has the container's id as its name.
fn own_container(mount_table: &str) -> Option<&str> {
    mount_table.lines().find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (source, target) = fields.next().zip(fields.next())?;
        let id = source.strip_suffix("/hostname")?.rsplit('/').next()?;
        (target == "/etc/hostname" && id.len() == 64).then_some(id)
    })
}

fn outside_path(mounts: &[MountPoint], path: &Path) -> Option<PathBuf> {
    let holding = mounts.iter().filter_map(|mount| {
        Some((mount.source.as_deref()?, path.strip_prefix(mount.destination.as_ref()?).ok()?))
    });
    let (source, below) = holding.min_by_key(|(_, below)| below.components().count())?;
    // A tmpfs has no source.
    (!source.is_empty()).then(|| Path::new(source).components().chain(below.components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_containers_own_hostname_file_names_it() {
        let id = "5e".repeat(32);
        let line = |target| {
            format!("61 40 8:1 /var/lib/docker/containers/{id}/hostname {target} rw - ext4 /dev/a rw")
        };
        assert_eq!(own_container(&line("/etc/hostname")), Some(&*id));
        assert_eq!(own_container(&line("/var/lib/docker/x/merged/etc/hostname")), None);
    }

    #[test]
    fn a_path_is_found_through_the_innermost_mount() {
        let mounts =
            [("/volumes/a", "/data"), ("/disk", "/data/host"), ("", "/data/tmp")].map(|(from, at)| {
                MountPoint { source: Some(from.into()), destination: Some(at.into()), ..Default::default() }
            });
        let found = ["/data", "/data/host/x", "/data/hosts", "/data/tmp/x", "/database"]
            .map(|path| outside_path(&mounts, Path::new(path)));
        let expected = [Some("/volumes/a"), Some("/disk/x"), Some("/volumes/a/hosts"), None, None];
        assert_eq!(found, expected.map(|path| path.map(PathBuf::from)));
    }
}
