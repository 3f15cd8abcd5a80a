//! A JetStream cluster of server binaries, each a child process.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::Stop;

const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LOG_LINES_SHOWN: usize = 15;

/// Binaries that take nats-server's settings, on ports of 127.0.0.1 that outlast a restart. They are
/// named `n0`, `n1` and so on. Dropping it kills them, and removes their files.
#[derive(Debug)]
pub struct ProcessCluster {
    // Declared before `dir`, so that the processes are gone before their folder is.
    members: Vec<Member>,
    program: PathBuf,
    /// Which member is a leaf of the others.
    leaf: Option<usize>,
    /// What each config file has besides names and ports.
    more: String,
    dir: TempDir,
}

#[derive(Debug)]
struct Member {
    child: Option<Child>,
    clients: Port,
    routes: Port,
    leaves: Port,
    monitor: Port,
    /// Where the others dial it.
    advertised: SocketAddr,
}

impl Member {
    fn new() -> Result<Self> {
        let (clients, routes) = (Port::reserve()?, Port::reserve()?);
        let (leaves, monitor) = (Port::reserve()?, Port::reserve()?);
        Ok(Self { child: None, advertised: routes.addr, clients, routes, leaves, monitor })
    }
}

/// A free port, which a socket that does not listen keeps from being given to anybody else.
#[derive(Debug)]
struct Port {
    addr: SocketAddr,
    /// Only Linux lets a server listen there meanwhile.
    _holder: Option<Socket>,
}

impl Port {
    fn reserve() -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        socket.set_reuse_address(true)?;
        let addr = socket.local_addr()?.as_socket().context("the socket has no address")?;
        Ok(Self { addr, _holder: cfg!(target_os = "linux").then_some(socket) })
    }
}

impl ProcessCluster {
    /// Finds ports, and makes a folder under `parent`. It starts nothing.
    pub fn new(program: &Path, size: usize, parent: &Path) -> Result<Self> {
        Ok(Self {
            members: (0..size).map(|_| Member::new()).collect::<Result<_>>()?,
            program: std::path::absolute(program)?,
            leaf: None,
            more: String::new(),
            dir: tempfile::Builder::new().prefix("gnatwire-cluster-").tempdir_in(parent)?,
        })
    }

    /// As [`new`](Self::new), with one more server, the last, as a leaf of the cluster. The two
    /// JetStream domains are `hub` and `leaf`.
    pub fn with_leaf(program: &Path, size: usize, parent: &Path) -> Result<Self> {
        Ok(Self { leaf: Some(size), ..Self::new(program, size + 1, parent)? })
    }

    /// How many servers it has, a leaf included.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// A server's name.
    pub fn name(index: usize) -> String {
        format!("n{index}")
    }

    /// The number of the server with that name.
    pub fn index(name: &str) -> Option<usize> {
        name.strip_prefix('n')?.parse().ok()
    }

    /// Where clients connect.
    pub fn addr(&self, index: usize) -> SocketAddr {
        self.members[index].clients.addr
    }

    /// The same as a URL.
    pub fn url(&self, index: usize) -> String {
        format!("nats://{}", self.addr(index))
    }

    /// Where a server is monitored.
    pub fn monitor_addr(&self, index: usize) -> SocketAddr {
        self.members[index].monitor.addr
    }

    /// Adds `more` to the config file of each server that starts from now on.
    pub fn configure(&mut self, more: &str) {
        more.clone_into(&mut self.more);
    }

    /// Where a server accepts routes.
    pub fn route_addr(&self, index: usize) -> SocketAddr {
        self.members[index].routes.addr
    }

    /// Has the others reach a server at `relay`. Call it before any has started.
    pub fn advertise(&mut self, index: usize, relay: SocketAddr) {
        self.members[index].advertised = relay;
    }

    /// The process id of a server that runs.
    pub fn pid(&self, index: usize) -> Result<u32> {
        self.members[index].child.as_ref().map(Child::id).context("that server is not running")
    }

    /// A server's `store_dir`.
    pub fn store_dir(&self, index: usize) -> PathBuf {
        self.dir.path().join(Self::name(index))
    }

    /// Starts every server that is down, and waits until all are healthy.
    pub fn start_all(&mut self) -> Result<()> {
        (0..self.size()).try_for_each(|index| self.start(index))?;
        self.await_health()
    }

    /// Starts a server, unless it runs. It does not wait.
    pub fn start(&mut self, index: usize) -> Result<()> {
        if self.members[index].child.is_some() {
            return Ok(());
        }
        let file = format!("{}.conf", Self::name(index));
        fs::write(self.dir.path().join(&file), self.config(index))?;
        let log = File::options().create(true).append(true).open(self.log_path(index))?;
        let mut command = Command::new(&self.program);
        command.args(["-c", &file]).current_dir(self.dir.path());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = command.spawn();
        self.members[index].child =
            Some(child.with_context(|| format!("cannot run {}", self.program.display()))?);
        Ok(())
    }

    fn config(&self, index: usize) -> String {
        let Member { clients, routes, leaves, monitor, advertised, .. } = &self.members[index];
        let urls = |addr: fn(&Member) -> SocketAddr| {
            let hubs = self.members.iter().take(self.leaf.unwrap_or(self.size()));
            hubs.map(|hub| format!("\"nats://{}\"", addr(hub))).collect::<Vec<_>>().join(", ")
        };
        let cluster = format!(
            "cluster {{ name: test, listen: {}, advertise: \"{advertised}\", routes: [{}] }}",
            routes.addr,
            urls(|hub| hub.advertised)
        );
        let (domain, links) = match self.leaf {
            None => ("", cluster),
            Some(leaf) if leaf == index => {
                let hubs = urls(|hub| hub.leaves.addr);
                (", domain: leaf", format!("leafnodes {{ remotes: [{{ urls: [{hubs}] }}] }}"))
            }
            Some(_) => {
                (", domain: hub", format!("{cluster}\nleafnodes {{ listen: {} }}", leaves.addr))
            }
        };
        let name = Self::name(index);
        format!(
            "server_name: {name}\nlisten: {}\nhttp: {}\n\
             jetstream {{ store_dir: {name}{domain} }}\n{links}\n{}",
            clients.addr, monitor.addr, self.more
        )
    }

    /// Ends a server in one of the two ways below.
    pub fn stop(&mut self, index: usize, stop: Stop) -> Result<()> {
        match stop {
            Stop::Kill => self.kill(index),
            #[cfg(unix)]
            Stop::Terminate => self.terminate(index),
            #[cfg(not(unix))]
            Stop::Terminate => bail!("this platform has no SIGTERM"),
        }
    }

    /// Sends `SIGKILL`, and waits for the end.
    pub fn kill(&mut self, index: usize) -> Result<()> {
        let mut child = self.take_running(index)?;
        child.kill()?;
        Ok(child.wait().map(drop)?)
    }

    /// Sends `SIGTERM`, and waits for a good end.
    #[cfg(unix)]
    pub fn terminate(&mut self, index: usize) -> Result<()> {
        self.signal(index, rustix::process::Signal::TERM)?;
        let child = self.members[index].child.as_mut().context("that server is not running")?;
        let status = eventually(|| child.try_wait()?.context("a server ignores SIGTERM"))?;
        self.members[index].child = None;
        ensure!(status.success(), "{} ended with {status}", Self::name(index));
        Ok(())
    }

    /// Sends `SIGSTOP`, or `SIGCONT`.
    #[cfg(unix)]
    pub fn pause(&self, index: usize, is_paused: bool) -> Result<()> {
        use rustix::process::Signal;
        self.signal(index, if is_paused { Signal::STOP } else { Signal::CONT })
    }

    #[cfg(unix)]
    fn signal(&self, index: usize, signal: rustix::process::Signal) -> Result<()> {
        let child = self.members[index].child.as_ref().context("that server is not running")?;
        Ok(rustix::process::kill_process(rustix::process::Pid::from_child(child), signal)?)
    }

    fn take_running(&mut self, index: usize) -> Result<Child> {
        let mut child = self.members[index].child.take().context("that server is not running")?;
        match child.try_wait()? {
            Some(status) => bail!("{} had already ended with {status}", Self::name(index)),
            None => Ok(child),
        }
    }

    /// Waits until `/healthz` is good on every server that runs.
    pub fn await_health(&self) -> Result<()> {
        for (index, member) in self.members.iter().enumerate().filter(|(_, it)| it.child.is_some())
        {
            eventually(|| http_get(member.monitor.addr, "/healthz"))
                .with_context(|| format!("{} is not healthy", Self::name(index)))?;
        }
        Ok(())
    }

    /// All that a server has logged, in all its runs.
    pub fn log(&self, index: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path(index)).unwrap_or_default()).into_owned()
    }

    fn log_path(&self, index: usize) -> PathBuf {
        self.dir.path().join(format!("{}.log", Self::name(index)))
    }

    /// Fails also if a server has panicked, and adds the ends of the logs to any failure.
    pub fn explain<T>(&self, mut outcome: Result<T>) -> Result<T> {
        let mut notes = String::new();
        for index in 0..self.size() {
            let (name, log) = (Self::name(index), self.log(index));
            // A panic ends only its own task, so the checks may well pass.
            if let Some((_, rest)) = log.split_once("panicked at") {
                let place: Vec<_> = rest.lines().take(2).collect();
                outcome = Err(anyhow!("{name} panicked at{}", place.join(" ")));
            }
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            notes += &format!("\n--- the log of {name} ends:\n{tail}");
        }
        outcome.map_err(|error| anyhow!("{error:#}{notes}"))
    }

    /// Leaves the logs and stores in place when it is dropped, and says where.
    pub fn keep_files(&mut self) -> &Path {
        self.dir.disable_cleanup(true);
        self.dir.path()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            // Both fail only if the process is already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// The body of a page on a monitoring port.
///
/// # Errors
/// When there is no answer, or its status is not 200.
pub fn http_get(monitor: SocketAddr, path: &str) -> Result<String> {
    let (mut socket, mut response) = (TcpStream::connect(monitor)?, String::new());
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    socket.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("the response has no body")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{path} says {body}");
    Ok(body.to_owned())
}

fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => thread::sleep(POLL_INTERVAL),
            outcome => return outcome,
        }
    }
}
