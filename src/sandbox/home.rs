//! The cache folder as the home of a confined command.

use std::{
    io::{self, ErrorKind, Write},
    path::Path,
};

use super::environment::Variables;

/// Where a command sees the cache folder.
pub(super) const CACHE: &str = "/cache";
pub(super) const GIT_CONFIG: &str = ".gitconfig";

/// Variables for tools that would not follow `HOME` into the cache.
const CACHE_VARIABLES: [(&str, &str); 4] = [
    ("HOME", CACHE),
    ("CARGO_HOME", "/cache/.cargo"),
    ("GRADLE_USER_HOME", "/cache/.gradle"),
    ("MAVEN_OPTS", "-Dmaven.repo.local=/cache/.m2/repository"),
];

const GIT_IDENTITY: &str = "[user]\n\tname = longhaul\n\temail = agent@longhaul.invalid\n";

/// Makes the cache folder a home that git can commit from, and returns the variables that lead to it.
pub(super) fn furnish(cache: &Path) -> io::Result<Variables> {
    let git_config = cache.join(GIT_CONFIG);
    // Commands write here, so nothing that is already there is opened or followed.
    if git_config.symlink_metadata().is_err() {
        let mut draft = tempfile::NamedTempFile::new_in(cache)?;
        draft.write_all(GIT_IDENTITY.as_bytes())?;
        match draft.persist_noclobber(git_config) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
            _ => {}
        }
    }
    Ok(CACHE_VARIABLES.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}
