//! Conversations with a server in the client protocol, kept as data in `transcripts/*.txt`.
//!
//! `cargo test` replays them on gnatwire and `cargo xtask interop` on nats-server, which shows that
//! the expectations are true. `docs/testing.md` describes the format.

mod connection;
mod messages;
mod parse;
mod pattern;
mod replay;
mod text;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

/// Every transcript of the core protocol, by file name and then in file order.
///
/// # Errors
/// When a file cannot be read or breaks the format.
pub fn all() -> Result<Vec<Transcript>> {
    read_folder("transcripts")
}

/// Every transcript that needs JetStream, in the same order.
///
/// # Errors
/// As for [`all`].
pub fn jetstream() -> Result<Vec<Transcript>> {
    let mut transcripts = read_folder("transcripts/jetstream")?;
    for transcript in &mut transcripts {
        transcript.jetstream.get_or_insert_default();
    }
    Ok(transcripts)
}

fn read_folder(folder: &str) -> Result<Vec<Transcript>> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut files = fs::read_dir(&dir)
        .with_context(|| format!("cannot list {}", dir.display()))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    files.sort();

    let mut transcripts = Vec::new();
    for path in files {
        let source =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        transcripts.extend(Transcript::parse(&path, &source)?);
    }
    ensure!(!transcripts.is_empty(), "no transcripts in {}", dir.display());
    Ok(transcripts)
}

/// One conversation, over one or more connections, with a server that nobody else uses.
#[derive(Debug, Clone)]
pub struct Transcript {
    name: String,
    file: String,
    line: usize,
    config: String,
    /// The lines of the `jetstream` block, if it needs one.
    jetstream: Option<String>,
    steps: Vec<Step>,
}

impl Transcript {
    /// The transcripts in `source`. `path` only names them and their errors.
    ///
    /// # Errors
    /// When `source` breaks the format. The error has the file and line.
    pub fn parse(path: &Path, source: &str) -> Result<Vec<Self>> {
        parse::file(path, source)
    }

    /// The file's stem and the transcript's title, as `stem/title`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The config that the server must run with, in nats-server's syntax. Often empty.
    pub fn config(&self) -> &str {
        &self.config
    }

    /// [`config`](Self::config), and if the transcript needs JetStream, a block that keeps its data
    /// in `store`.
    pub fn config_with_store(&self, store: &Path) -> String {
        let block = self.jetstream.as_ref().map(|settings| {
            format!("jetstream {{\nstore_dir: '{}'\n{settings}}}\n", store.display())
        });
        self.config.clone() + &block.unwrap_or_default()
    }

    /// Holds the conversation with the server at `addr`. Blocks, for at most ten seconds a step.
    ///
    /// # Errors
    /// At the first difference. The error has the file and line, what was expected and what came.
    pub fn replay(&self, addr: SocketAddr) -> Result<()> {
        replay::run(self, addr)
    }
}

type Object = Map<String, Value>;

#[derive(Debug, Clone, PartialEq)]
enum Step {
    On {
        line: usize,
        connection: String,
        action: Action,
    },
    /// Exactly one of the connections has received its bytes, and nothing else has arrived on any.
    OneOf {
        line: usize,
        choices: Vec<(String, Vec<u8>)>,
    },
    /// Steps that are tried again until they pass.
    Eventually(Vec<Step>),
}

#[derive(Debug, Clone, PartialEq)]
enum Action {
    Open,
    Info(Object),
    Send(Vec<u8>),
    Drip(Vec<u8>),
    Expect(Vec<u8>),
    AnyOrder(Vec<Vec<u8>>),
    /// A subject that starts with `@` names a reply subject that was kept.
    Publish {
        subject: String,
        reply: Option<String>,
        headers: Vec<String>,
        body: Vec<u8>,
    },
    Message {
        pattern: Value,
        keep_reply_as: Option<String>,
    },
    Sync,
    Close,
    Closed,
}
