//! Servers for tests, and ways to wait for them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use gnatwire_cluster::{ClientAddresses, Event, Events, Links, Options};
use gnatwire_core::{Broker, Message, Subscription};
use gnatwire_transport::Address;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it did not happen in time")
}

/// Waits for a condition that no event announces.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(2));
    soon(async {
        while !holds() {
            ticks.tick().await;
        }
    })
    .await;
}

pub(crate) async fn next(subscription: &mut Subscription) -> Message {
    soon(subscription.next()).await.unwrap().unwrap()
}

pub(crate) fn any_port() -> Address {
    Address::new("127.0.0.1", 0)
}

/// A broker's options, with a name and these accounts.
pub(crate) fn named(name: &str, accounts: &[&str]) -> gnatwire_core::Options {
    let mut options = gnatwire_core::Options::default();
    options.server_name = Some(name.to_owned());
    options.accounts = accounts.iter().map(|&name| (name.to_owned(), Default::default())).collect();
    options
}

/// A broker with links.
pub(crate) struct Node {
    pub(crate) broker: Broker,
    pub(crate) links: Links,
    pub(crate) options: Options,
    events: Events,
}

impl Node {
    /// Its clients are said to connect to `NAME.test:4222`.
    pub(crate) async fn start(broker: gnatwire_core::Options, options: Options) -> Self {
        let broker = Broker::new(broker).unwrap();
        let links = Links::start(&broker, options.clone(), clients(&broker)).await.unwrap();
        Self { events: links.events(), broker, links, options }
    }

    pub(crate) fn reload(&mut self, change: impl FnOnce(&mut Options)) {
        change(&mut self.options);
        self.links.prepare(self.options.clone(), clients(&self.broker)).unwrap().apply();
    }

    /// Skips events until `pick` takes one.
    pub(crate) async fn event<T>(&mut self, mut pick: impl FnMut(Event) -> Option<T>) -> T {
        soon(async {
            loop {
                if let Some(picked) = pick(self.events.next().await.unwrap()) {
                    return picked;
                }
            }
        })
        .await
    }

    /// What its peers have subscribed to, as `account filter [queue weight]`.
    pub(crate) fn interest(&self) -> Vec<String> {
        let all = self.links.links().into_iter().flat_map(|l| self.links.interest(l.peer.link));
        let mut all: Vec<_> = all
            .map(|want| match &want.queue {
                Some(queue) => format!("{} {} {queue} {}", want.account, want.filter, want.weight),
                None => format!("{} {}", want.account, want.filter),
            })
            .collect();
        all.sort();
        all
    }

    pub(crate) async fn flush(&self) {
        soon(self.links.flush()).await;
    }

    /// A client on the wire, which has read nothing yet.
    pub(crate) fn wire_client(&self) -> Script {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (reader, writer) = tokio::io::split(theirs);
        self.broker.serve(reader, writer, Default::default());
        Script::new(ours)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.links.close();
        self.broker.close();
    }
}

fn clients(broker: &Broker) -> ClientAddresses {
    let mut clients = ClientAddresses::default();
    clients.tcp.push(Address::new(format!("{}.test", broker.name()), 4222));
    clients
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// A peer whose every line the test writes.
pub(crate) struct Script(BufReader<Box<dyn Duplex>>);

impl Script {
    pub(crate) fn new(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    pub(crate) async fn dial(address: &Address) -> Self {
        Self::new(TcpStream::connect(address.to_string()).await.unwrap())
    }

    /// Sends `text`, with `\r\n` for each `\n`. The other side may have closed.
    pub(crate) async fn send(&mut self, text: &str) {
        let _ = soon(self.0.write_all(text.replace('\n', "\r\n").as_bytes())).await;
    }

    /// The next line but for pings, which are answered; `None` at the end.
    pub(crate) async fn line(&mut self) -> Option<String> {
        loop {
            let mut line = String::new();
            soon(self.0.read_line(&mut line)).await.ok().filter(|&len| len > 0)?;
            match line.trim_end() {
                "PING" => self.send("PONG\n").await,
                line => return Some(line.to_owned()),
            }
        }
    }

    /// All the lines before the answer to a ping, or before the end, but for `INFO`s.
    pub(crate) async fn exchange(&mut self, text: &str) -> Vec<String> {
        self.send(&format!("{text}PING\n")).await;
        let mut lines = Vec::new();
        while let Some(line) = self.line().await.filter(|line| line != "PONG") {
            lines.extend((!line.starts_with("INFO ")).then_some(line));
        }
        lines
    }

    /// Skips lines until `is_it` holds for one.
    pub(crate) async fn find(&mut self, is_it: impl Fn(&str) -> bool) -> String {
        loop {
            let line = self.line().await.expect("the connection ended");
            if is_it(&line) {
                return line;
            }
        }
    }
}

/// A stretch of network that a test can cut.
pub(crate) struct Cable {
    pub(crate) address: Address,
    target: Arc<std::sync::OnceLock<SocketAddr>>,
    is_cut: Arc<AtomicBool>,
    cuts: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Cable {
    /// It leads nowhere until it is [plugged](Self::plug) in.
    pub(crate) async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().into();
        let target = Arc::new(std::sync::OnceLock::<SocketAddr>::new());
        let (is_cut, cuts) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
        let (to, cut, notices) = (target.clone(), is_cut.clone(), cuts.clone());
        let task = tokio::spawn(async move {
            let mut pumps = JoinSet::new();
            loop {
                let mut near = tokio::select! {
                    biased;
                    () = notices.notified() => { pumps.abort_all(); continue }
                    accepted = listener.accept() => accepted.unwrap().0,
                };
                let Some(&to) = to.get().filter(|_| !cut.load(SeqCst)) else { continue };
                pumps.spawn(async move {
                    let mut far = TcpStream::connect(to).await?;
                    near.set_nodelay(true).and(far.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        Self { address, target, is_cut, cuts, task }
    }

    pub(crate) fn plug(&self, target: &Address) {
        self.target.set(target.to_string().parse().unwrap()).unwrap();
    }

    pub(crate) fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        self.cuts.notify_one();
    }

    pub(crate) fn heal(&self) {
        self.is_cut.store(false, SeqCst);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.task.abort();
    }
}
