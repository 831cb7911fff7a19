//! The typed HTTP client, and how it finds a daemon on this machine.

mod address;
mod claims;
mod data_dir;
mod error;
mod knowledge;
mod lookup;
mod notifiers;
mod routes;
mod sessions;
mod skills;
pub(crate) mod stop_pipe;
#[cfg(test)]
mod tests;
mod timeline;
mod transport;

pub(crate) use self::{
    address::Address,
    data_dir::DataDir,
    error::ClientError,
    lookup::Reviewable,
    sessions::Heard,
    timeline::{Moment, Timeline},
    transport::Client,
};

type Result<T, E = ClientError> = std::result::Result<T, E>;
