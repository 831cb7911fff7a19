//! A project: a scope for tasks, with their repository and their contract.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Contract, Refusal, Repo};

pub(crate) const DEFAULT_PROJECT: &str = "default";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Project {
    pub(crate) name: String,
    pub(crate) repo: Option<Repo>,
    pub(crate) contract: Option<Contract>,
    pub(crate) concurrency: Option<i32>,
    pub(crate) created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectSettings {
    /// The repository of tasks that name none.
    pub(crate) repo: Option<Repo>,
    /// Without one, each task's own `checks` and `review` are taken as given.
    pub(crate) contract: Option<Contract>,
    /// The most slices of this project that run at once, on all daemons together.
    pub(crate) concurrency: Option<i32>,
}

impl ProjectSettings {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        if self.concurrency.is_some_and(|limit| limit < 1) {
            return Err(Refusal::invalid("concurrency", "must be at least 1"));
        }
        self.repo.as_ref().map_or(Ok(()), Repo::validate)?;
        self.contract.as_ref().map_or(Ok(()), Contract::validate)
    }
}
