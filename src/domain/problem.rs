//! An error as the API sends it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An RFC 9457 problem.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Problem {
    pub(crate) title: String,
    pub(crate) status: u16,
    /// A stable word for programs to match on.
    pub(crate) code: String,
    pub(crate) detail: String,
    /// The part of the request that is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
}
