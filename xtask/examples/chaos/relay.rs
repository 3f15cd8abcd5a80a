//! Loopback relays that every route passes through, so that links can be cut.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use gnatwire_testkit::ProcessCluster;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

const LONGEST_GREETING: usize = 64 << 10;

/// How a link fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    /// Bytes wait until it heals.
    Silent,
    /// Connections close, and what was on its way is lost.
    Closed,
}

/// By sender and receiver.
type Cuts = BTreeMap<(usize, usize), Cut>;

/// They end with the runtime.
pub(crate) struct Relays(watch::Sender<Cuts>);

impl Relays {
    /// Puts one before each server's route port.
    pub(crate) async fn before(cluster: &mut ProcessCluster) -> Result<Self> {
        let cuts = watch::Sender::new(Cuts::new());
        for index in 0..cluster.size() {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            cluster.advertise(index, listener.local_addr()?);
            let (target, cuts) = (cluster.route_addr(index), cuts.subscribe());
            tokio::spawn(async move {
                while let Ok((near, _)) = listener.accept().await {
                    tokio::spawn(carry(near, target, index, cuts.clone()));
                }
            });
        }
        Ok(Self(cuts))
    }

    /// Cuts one direction.
    pub(crate) fn cut(&self, from: usize, to: usize, cut: Cut) {
        self.0.send_modify(|cuts| cuts.extend([((from, to), cut)]));
    }

    pub(crate) fn heal(&self) {
        self.0.send_modify(Cuts::clear);
    }
}

async fn carry(
    mut near: TcpStream,
    target: SocketAddr,
    to: usize,
    cuts: watch::Receiver<Cuts>,
) -> Option<()> {
    let mut far = TcpStream::connect(target).await.ok()?;
    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
    let ((mut near_in, mut near_out), (mut far_in, mut far_out)) = (near.split(), far.split());
    // The dialler says who it is only once it has been greeted.
    let mut greeting = Vec::new();
    let from = tokio::select! {
        from = dialler(&mut near_in, &mut greeting) => from?,
        _ = tokio::io::copy(&mut far_in, &mut near_out) => return None,
    };
    let mut watched = cuts.clone();
    tokio::select! {
        _ = watched.wait_for(|cuts| cuts.get(&(from, to)) == Some(&Cut::Closed)) => None,
        ended = pump(greeting, &mut near_in, &mut far_out, (from, to), cuts.clone()) => ended,
        ended = pump(Vec::new(), &mut far_in, &mut near_out, (to, from), cuts) => ended,
    }
}

/// Reads up to the name in the dialler's `INFO`.
async fn dialler(from: &mut ReadHalf<'_>, bytes: &mut Vec<u8>) -> Option<usize> {
    while bytes.len() < LONGEST_GREETING {
        from.read_buf(bytes).await.ok().filter(|&read| read > 0)?;
        let text = String::from_utf8_lossy(bytes);
        let name = text.split_once(r#""server_name":""#).and_then(|(_, rest)| rest.split_once('"'));
        if let Some((name, _)) = name {
            return ProcessCluster::index(name);
        }
    }
    None
}

async fn pump(
    mut bytes: Vec<u8>,
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    way: (usize, usize),
    mut cuts: watch::Receiver<Cuts>,
) -> Option<()> {
    bytes.reserve(64 << 10);
    loop {
        cuts.wait_for(|cuts| !cuts.contains_key(&way)).await.ok()?;
        to.write_all(&bytes).await.ok()?;
        bytes.clear();
        from.read_buf(&mut bytes).await.ok().filter(|&read| read > 0)?;
    }
}
