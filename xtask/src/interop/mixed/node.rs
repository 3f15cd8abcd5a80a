//! One running server, and what its log and monitoring port say.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gnatwire_testkit::ServerProcess;
use serde_json::Value;

use super::{PATIENCE, eventually};
use crate::interop::LOG_LINES_SHOWN;

/// A kind of listener.
#[derive(Debug, Clone, Copy)]
pub(super) enum Port {
    Route,
    Gateway,
    Leaf,
    WebSocket,
    Monitor,
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) name: String,
    pub(super) process: ServerProcess,
    config: String,
}

impl Node {
    pub(super) fn start(program: &Path, name: &str, config: &str) -> Result<Self> {
        let config = format!("server_name: {name}\nhttp: 127.0.0.1:-1\n{config}");
        let process = ServerProcess::start(program, &[], Some(&config))
            .with_context(|| format!("with this config:\n{config}\n"))?;
        Ok(Self { name: name.into(), process, config })
    }

    /// Waits for a line of its log to hold `text`, and returns the rest of the last such line.
    pub(super) fn logged(&self, text: &str) -> Result<String> {
        eventually(|| {
            let log = self.process.log();
            let rest = log.rsplit_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            Ok(rest.with_context(|| format!("{} has not logged {text:?}", self.name))?.0.into())
        })
    }

    pub(super) fn address(&self, port: Port) -> Result<SocketAddr> {
        let logged = |text| Ok(self.logged(text)?.trim().parse()?);
        let shown = |block: &str| {
            let port = self.page("/varz")?[block]["port"].as_u64();
            let port = port.with_context(|| format!("{} shows no {block} port", self.name))?;
            Ok(SocketAddr::from(([127, 0, 0, 1], u16::try_from(port)?)))
        };
        match port {
            // nats-server opens this one after it is ready.
            Port::Route => logged("Listening for route connections on "),
            Port::Gateway => shown("gateway"),
            Port::Leaf => shown("leaf"),
            Port::WebSocket => logged("Listening for websocket clients on ws://"),
            Port::Monitor => logged("Starting http monitor on "),
        }
    }

    /// A monitoring page.
    pub(super) fn page(&self, path: &str) -> Result<Value> {
        let mut socket = TcpStream::connect(self.address(Port::Monitor)?)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut response = String::new();
        socket.read_to_string(&mut response)?;
        let (_, body) = response.split_once("\r\n\r\n").context("the response has no body")?;
        serde_json::from_str(body).with_context(|| format!("{path} is {response:?}"))
    }

    /// Waits until the value at `pointer` in a monitoring page is `wanted`. A list or an object
    /// stands for its length.
    pub(super) fn await_count(&self, path: &str, pointer: &str, wanted: usize) -> Result<()> {
        eventually(|| {
            let page = self.page(path)?;
            let found = match page.pointer(pointer) {
                Some(Value::Array(items)) => items.len(),
                Some(Value::Object(fields)) => fields.len(),
                _ => 0,
            };
            ensure!(found == wanted, "{} has {found} of {wanted} in {path}{pointer}", self.name);
            Ok(())
        })
    }
}

/// Fails also if a server has panicked, and adds their configs and logs to any failure.
pub(super) fn explain<'a>(
    outcome: Result<()>,
    nodes: impl IntoIterator<Item = &'a Node>,
) -> Result<()> {
    let (mut outcome, mut notes) = (outcome, String::new());
    for Node { name, process, config } in nodes {
        let log = process.log();
        // A panic ends only its own task, so the checks may well pass.
        if log.contains("panicked at") {
            outcome = Err(anyhow!("{name} panicked"));
        }
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        notes += &format!("\n--- {name} has this config:\n{config}\nand its log ends:\n{tail}");
    }
    outcome.map_err(|error| anyhow!("{error:#}{notes}"))
}
