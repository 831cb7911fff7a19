//! Where a task's code comes from.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::{Actor, Power, Refusal, field};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Repo {
    /// An https, http, ssh or git URL, `user@host:path`, or (for an admin) an absolute path on the daemon's host.
    pub(crate) url: String,
    /// The branch, tag or commit to start from. By default `target`, or else the repository's HEAD.
    pub(crate) base: Option<String>,
    /// The branch that the work is meant for.
    pub(crate) target: Option<String>,
}

impl Repo {
    pub(crate) fn start(&self) -> Option<&str> {
        self.base.as_deref().or(self.target.as_deref())
    }

    fn is_local(&self) -> bool {
        self.url.starts_with('/') || self.url.starts_with("file://")
    }

    pub(crate) fn authorize(&self, actor: &Actor) -> Result<(), Refusal> {
        if self.is_local() {
            actor.require(Power::Administer, "name a local path as a repository")
        } else {
            Ok(())
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        self.validate_url().map_err(|message| Refusal::invalid("repo.url", message))?;
        for (name, value) in [("repo.base", &self.base), ("repo.target", &self.target)] {
            field::optional_line(name, value.as_deref())?;
            if value.as_ref().is_some_and(|value| !is_ref_name(value)) {
                return Err(Refusal::invalid(name, "is not the name of a branch, a tag or a commit"));
            }
        }
        Ok(())
    }

    fn validate_url(&self) -> Result<(), &'static str> {
        const FORMS: &str = "must be an https, http, ssh or git URL, user@host:path, or an absolute path";
        if self.url.len() > 4096 || self.url.contains(char::is_control) || self.url.starts_with('-') {
            return Err(FORMS);
        }
        if self.is_local() {
            return Ok(());
        }
        if !self.url.contains("://") {
            // Git's short form for ssh. With two colons it would name a helper program instead.
            return match self.url.split_once(':') {
                Some((host, path)) if !host.is_empty() && !host.contains('/') && !path.starts_with(':') => {
                    Ok(())
                }
                _ => Err(FORMS),
            };
        }
        let url = Url::parse(&self.url).map_err(|_| FORMS)?;
        let is_web = matches!(url.scheme(), "https" | "http");
        if url.password().is_some() || (is_web && !url.username().is_empty()) {
            return Err(
                "must not hold credentials, as it is stored and shown; give them to the daemon's git instead",
            );
        }
        let is_known = is_web || matches!(url.scheme(), "ssh" | "git");
        if is_known && self.url.starts_with(&format!("{}://", url.scheme())) { Ok(()) } else { Err(FORMS) }
    }
}

fn is_ref_name(name: &str) -> bool {
    !name.starts_with(['-', '+'])
        && !name.contains([' ', '~', '^', ':', '?', '*', '[', '\\'])
        && !name.contains("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_valid(url: &str) -> bool {
        Repo { url: url.to_owned(), base: None, target: None }.validate().is_ok()
    }

    #[test]
    fn the_usual_forms_of_a_git_url_are_accepted() {
        let urls = [
            "https://example.com/a.git",
            "git@example.com:a/b.git",
            "ssh://git@example.com/a",
            "/srv/my café",
        ];
        assert_eq!(urls.map(is_valid), [true; 4]);
    }

    #[test]
    fn a_url_cannot_be_an_option_a_helper_a_relative_path_or_a_secret() {
        let urls = [
            "--upload-pack=x",
            "ext::sh -c x",
            "ssh::x://y",
            "../a",
            "a/b:c",
            "ftp://example.com/a",
            "https://key@example.com/a",
            "",
        ];
        assert_eq!(urls.map(is_valid), [false; 8]);
    }
}
