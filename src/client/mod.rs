//! The typed HTTP client, and how it finds a daemon on this machine.

mod data_dir;

pub(crate) use self::data_dir::DataDir;
