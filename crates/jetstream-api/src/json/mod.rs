//! JSON as nats-server reads and writes it.

pub(crate) mod field;
pub(crate) mod policy;
pub(crate) mod read;
pub(crate) mod write;
