//! The wires between the servers. Each advertises a relay's port in place of its own, so every link
//! passes through here, also one that is learned of by gossip.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// How long a dial waits for a server that is not running. It is less than a handshake may take.
const WAIT_FOR_SERVER: Duration = Duration::from_millis(1500);
/// A dialler has said who it is within this many bytes.
const LONGEST_GREETING: usize = 64 << 10;

/// Which of a server's listeners.
#[derive(Debug, Clone, Copy)]
pub(super) enum Door {
    Route,
    Gateway,
}

#[derive(Debug, Clone, Default)]
struct Host {
    /// The server's id, while it runs.
    id: Option<String>,
    doors: [Option<SocketAddr>; 2],
    /// Only hosts on the same side hear each other.
    side: u64,
}

/// Dropping it ends every connection.
#[derive(Debug)]
pub(super) struct Network {
    hosts: watch::Sender<Vec<Host>>,
    relays: JoinSet<()>,
}

impl Network {
    pub(super) fn new(hosts: usize) -> Self {
        Self { hosts: watch::Sender::new(vec![Host::default(); hosts]), relays: JoinSet::new() }
    }

    /// Opens a port that leads to one of `host`'s, whichever that is at the time.
    pub(super) async fn relay(&mut self, host: usize, door: Door) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, hosts) = (listener.local_addr()?, self.hosts.subscribe());
        self.relays.spawn(async move {
            let mut wires = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                while wires.try_join_next().is_some() {}
                wires.spawn(join(near, hosts.clone(), host, door));
            }
        });
        Ok(address)
    }

    pub(super) fn plug_in(&self, host: usize, id: &str, doors: [Option<SocketAddr>; 2]) {
        self.hosts.send_modify(|hosts| {
            (hosts[host].id, hosts[host].doors) = (Some(id.to_owned()), doors);
        });
    }

    /// Closes a host's connections. Nothing more of what it sends gets through.
    pub(super) fn unplug(&self, host: usize) {
        self.hosts.send_modify(|hosts| (hosts[host].id, hosts[host].doors) = (None, [None; 2]));
    }

    /// Puts these hosts on a side of their own.
    pub(super) fn split(&self, apart: &[usize]) {
        self.hosts.send_modify(|hosts| {
            let side = hosts.iter().map(|host| host.side).max().unwrap_or(0) + 1;
            apart.iter().for_each(|&host| hosts[host].side = side);
        });
    }

    /// Whether no partition lies between two hosts.
    pub(super) fn joins(&self, one: usize, other: usize) -> bool {
        let hosts = self.hosts.borrow();
        hosts[one].side == hosts[other].side
    }

    pub(super) fn heal(&self) {
        self.hosts.send_modify(|hosts| hosts.iter_mut().for_each(|host| host.side = 0));
    }
}

/// One connection.
struct Wire {
    hosts: watch::Receiver<Vec<Host>>,
    /// The id of the server that was dialled.
    to: String,
    /// The id of the one that dialled, once it has said.
    from: OnceLock<String>,
}

/// Carries one connection until either of its ends closes it, or is unplugged.
async fn join(
    near: TcpStream,
    mut hosts: watch::Receiver<Vec<Host>>,
    host: usize,
    door: Door,
) -> Option<()> {
    let running = hosts.wait_for(|hosts| hosts[host].id.is_some());
    let target = tokio::time::timeout(WAIT_FOR_SERVER, running).await.ok()?.ok()?[host].clone();
    let far = TcpStream::connect(target.doors[door as usize]?).await.ok()?;
    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
    let wire = Wire { hosts, to: target.id?, from: OnceLock::new() };
    let ((mut near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
    let onward = async {
        let greeting = wire.greeting(&mut near_in).await?;
        tokio::select! {
            _ = wire.pump(greeting, near_in, far_out) => None,
            () = wire.unplugged() => None,
        }
    };
    tokio::select! {
        ended = onward => ended,
        ended = wire.pump(Vec::new(), far_in, near_out) => ended,
    }
}

impl Wire {
    /// Reads until the dialler's `CONNECT`, which has its id for a name, is whole.
    async fn greeting(&self, from: &mut OwnedReadHalf) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while !bytes.contains(&b'\n') && bytes.len() < LONGEST_GREETING {
            from.read_buf(&mut bytes).await.ok().filter(|&read| read > 0)?;
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let (id, _) = text.split_once(r#""name":""#)?.1.split_once('"')?;
        // A server dials before its start has returned, and so before it is plugged in.
        let mut hosts = self.hosts.clone();
        let known = hosts.wait_for(|hosts| side_of(hosts, id).is_some());
        tokio::time::timeout(WAIT_FOR_SERVER, known).await.ok()?.ok()?;
        self.from.get_or_init(|| id.to_owned());
        Some(bytes)
    }

    /// Whether bytes may pass; `None` if an end has been unplugged.
    fn is_open(&self, hosts: &[Host]) -> Option<bool> {
        let side = side_of(hosts, &self.to)?;
        self.from.get().map_or(Some(true), |from| Some(side_of(hosts, from)? == side))
    }

    async fn unplugged(&self) {
        let _ = self.hosts.clone().wait_for(|hosts| self.is_open(hosts).is_none()).await;
    }

    /// Across a partition the bytes wait, as they would in TCP's buffers.
    async fn pump(
        &self,
        mut bytes: Vec<u8>,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
    ) -> Option<()> {
        let mut hosts = self.hosts.clone();
        bytes.reserve(64 << 10);
        loop {
            let settled = hosts.wait_for(|hosts| self.is_open(hosts) != Some(false));
            self.is_open(&settled.await.ok()?)?;
            to.write_all(&bytes).await.ok()?;
            bytes.clear();
            from.read_buf(&mut bytes).await.ok().filter(|&read| read > 0)?;
        }
    }
}

fn side_of(hosts: &[Host], id: &str) -> Option<u64> {
    hosts.iter().find(|host| host.id.as_deref() == Some(id)).map(|host| host.side)
}
