//! A server on a store folder that outlives it.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use async_nats::jetstream::Context;
use gnatwire::jetstream::Options;
use gnatwire::{Config, Server, ServerBuilder, StartError};
use tempfile::TempDir;

use super::steps::{connect, eventually};

pub(super) async fn start(options: Options) -> Result<Server, StartError> {
    Server::builder().jetstream(options).listen("127.0.0.1:0").start().await
}

/// A server with the `accounts` block of a config file, and 1 GiB of files in `dir`.
pub(super) fn builder(dir: &TempDir, accounts: &str) -> ServerBuilder {
    let store = format!("jetstream {{ store_dir: {:?}, max_file_store: 1GB }}", dir.path());
    let config = Config::parse(&format!("{store}\n{accounts}")).unwrap();
    Server::builder().config(&config).listen("127.0.0.1:0")
}

pub(super) type Host = Server;

pub(super) async fn host(dir: &TempDir, accounts: &str) -> Host {
    builder(dir, accounts).start().await.unwrap()
}

/// How a server ends.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    Orderly,
    /// What `kill -9` leaves: the files as they are while the server is still running.
    Abrupt,
}

pub(super) struct Fixture {
    pub(super) js: Context,
    server: Server,
    dir: TempDir,
}

impl Fixture {
    pub(super) async fn new() -> Self {
        Self::on(TempDir::new().unwrap()).await
    }

    async fn on(dir: TempDir) -> Self {
        let server = start(Options::directory(dir.path())).await.unwrap();
        Self { js: connect(server.url().unwrap()).await, server, dir }
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(super) async fn restart(self, stop: Stop) -> Self {
        let copy = match stop {
            Stop::Orderly => None,
            Stop::Abrupt => Some(copy_at_rest(self.dir()).await),
        };
        self.server.shutdown().await;
        Self::on(copy.unwrap_or(self.dir)).await
    }
}

/// Everything under `dir`, by relative path: a file's bytes, or `None` for a folder.
pub(super) fn contents(dir: &Path) -> io::Result<BTreeMap<PathBuf, Option<Vec<u8>>>> {
    let mut found = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(dir.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(path.clone());
                found.insert(path, None);
            } else {
                found.insert(path, Some(fs::read(entry.path())?));
            }
        }
    }
    Ok(found)
}

/// Reads until two readings agree, so that the copy is of one moment.
async fn copy_at_rest(dir: &Path) -> TempDir {
    let files = eventually("the store is at rest", async || {
        let first = contents(dir).ok()?;
        (first == contents(dir).ok()?).then_some(first)
    })
    .await;
    let copy = TempDir::new().unwrap();
    for (path, bytes) in files {
        match bytes {
            Some(bytes) => fs::write(copy.path().join(path), bytes).unwrap(),
            None => fs::create_dir(copy.path().join(path)).unwrap(),
        }
    }
    copy
}
