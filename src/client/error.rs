//! Why a request came to nothing.

use std::{io, path::PathBuf};

use crate::domain::Problem;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    #[error("LONGHAUL_URL must have the form http://HOST:PORT or https://HOST, without a login or a query")]
    BadUrl,
    #[error("{0} must hold only a token: ASCII with no spaces")]
    BadToken(String),
    #[error("set LONGHAUL_TOKEN to a token of the daemon at {0}")]
    NoToken(String),
    #[error("cannot read {}: {error}", .path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("no daemon has run on {}", .0.display())]
    NoDaemon(PathBuf),
    #[error("no daemon answers at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the daemon at {url} does not accept the token in {origin}: it is unknown or was revoked")]
    Unauthorized { url: String, origin: String },
    #[error("{}", .0.detail)]
    Refused(Problem),
    /// The answer is not one of longhaul's, as when a proxy gives it.
    #[error("{url} answered with HTTP {status}, and not as a longhaul daemon does")]
    Foreign { url: String, status: u16 },
    #[error("cannot read the daemon's answer, which may be of a newer version: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("cannot make an HTTP client: {0}")]
    Setup(String),
    #[error("no {noun} has an id that starts with {prefix:?}")]
    UnknownId { noun: &'static str, prefix: String },
    #[error("more than one {noun} has an id that starts with {prefix:?}, such as {examples}")]
    AmbiguousId { noun: &'static str, prefix: String, examples: String },
}

impl ClientError {
    /// The same request may work in a moment.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Refused(Problem { status: 503, .. })
                | Self::Foreign { status: 502..=504, .. }
        )
    }

    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, Self::NoDaemon(_) | Self::Unreachable { .. })
    }
}

/// reqwest's own words say only that a request failed.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
