//! The targets.

mod api;
mod archive;
mod client;
mod config;
mod frames;
mod headers;
mod jwt;
mod link;
mod log;

use tokio::runtime::{Builder, Runtime};

use crate::Target;

/// Every target.
pub const TARGETS: &[Target] = &[
    client::TARGET,
    link::TARGET,
    headers::TARGET,
    config::TARGET,
    api::TARGET,
    jwt::TARGET,
    log::TARGET,
    archive::TARGET,
];

/// Runs `work` on a runtime that has no I/O driver, and so no sockets.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work))
}
