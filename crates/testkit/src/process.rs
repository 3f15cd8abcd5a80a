//! A server binary running as a child process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

const START_LIMIT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const LOG_FILE: &str = "server.log";
const LISTENING: &str = "Listening for client connections on ";
const READY: &str = "Server is ready";

/// A binary that takes nats-server's flags, serving a free port of 127.0.0.1 from a temporary
/// folder. Dropping it kills the process and removes the folder.
#[derive(Debug)]
pub struct ServerProcess {
    // Declared before `dir`, so that the process is gone before its folder is.
    child: KillOnDrop,
    addr: SocketAddr,
    dir: TempDir,
    command: Command,
    /// The log up to the last restart.
    earlier_log: String,
}

/// How to end a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// `SIGTERM`: it shuts down in order.
    Terminate,
    /// `SIGKILL`: it gets no chance to.
    Kill,
}

impl ServerProcess {
    /// Starts `program` with `args` and, if given, a config file holding `config`. Returns once it
    /// has logged `Server is ready`, so the log must stay on standard error.
    ///
    /// # Errors
    /// When the program cannot run, exits, or is not ready in 20 seconds. The error has its log.
    pub fn start(program: &Path, args: &[&str], config: Option<&str>) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("gnatwire-test-").tempdir()?;
        let mut command = Command::new(resolve(program)?);
        if let Some(config) = config {
            fs::write(dir.path().join("server.conf"), config)?;
            command.args(["-c", "server.conf"]);
        }
        command.args(args).args(["-a", "127.0.0.1", "-p", "-1"]).current_dir(dir.path());
        let (child, addr) = launch(&mut command, dir.path())?;
        Ok(Self { child, addr, dir, command, earlier_log: String::new() })
    }

    /// Ends the process, and starts another in the same folder. The address changes.
    ///
    /// # Errors
    /// When the process has already ended or outlasts the signal by 20 seconds, or as for
    /// [`start`](Self::start).
    pub fn restart(&mut self, stop: Stop) -> Result<()> {
        let child = &mut self.child.0;
        if let Some(status) = child.try_wait()? {
            bail!("the server had already ended with {status}");
        }
        match stop {
            Stop::Terminate => terminate(child)?,
            Stop::Kill => child.kill()?,
        }
        let deadline = Instant::now() + START_LIMIT;
        while child.try_wait()?.is_none() {
            ensure!(Instant::now() < deadline, "the server did not stop in {START_LIMIT:?}");
            thread::sleep(POLL_INTERVAL);
        }
        self.earlier_log = self.log();
        (self.child, self.addr) = launch(&mut self.command, self.dir.path())?;
        Ok(())
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The client address as a `nats://` URL.
    pub fn url(&self) -> String {
        format!("nats://{}", self.addr)
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    /// All that the server has written to standard output and standard error so far.
    pub fn log(&self) -> String {
        self.earlier_log.clone() + &read_log(&self.dir.path().join(LOG_FILE))
    }
}

#[derive(Debug)]
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn launch(command: &mut Command, dir: &Path) -> Result<(KillOnDrop, SocketAddr)> {
    let program = command.get_program().display().to_string();
    let log_path = dir.join(LOG_FILE);
    let log = File::create(&log_path)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let mut child = KillOnDrop(command.spawn().with_context(|| format!("cannot run {program}"))?);
    let addr = await_ready(&mut child.0, &log_path)
        .with_context(|| format!("{program} did not start; its log:\n{}", read_log(&log_path)))?;
    Ok((child, addr))
}

#[cfg(unix)]
fn terminate(child: &Child) -> Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    Ok(kill_process(Pid::from_child(child), Signal::TERM)?)
}

#[cfg(not(unix))]
fn terminate(_: &Child) -> Result<()> {
    bail!("this platform has no SIGTERM")
}

/// Anchors a relative path, since the child runs in another folder. A bare name is left to `PATH`.
fn resolve(program: &Path) -> Result<PathBuf> {
    Ok(if program.components().count() > 1 {
        std::path::absolute(program)?
    } else {
        program.into()
    })
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn await_ready(child: &mut Child, log_path: &Path) -> Result<SocketAddr> {
    let deadline = Instant::now() + START_LIMIT;
    loop {
        let log = read_log(log_path);
        if let Some((before, _)) = log.split_once(READY) {
            let (_, addr) = before
                .lines()
                .find_map(|line| line.split_once(LISTENING))
                .context("it logged no client address")?;
            return addr.trim().parse().with_context(|| format!("bad client address {addr:?}"));
        }
        if let Some(status) = child.try_wait()? {
            bail!("it ended with {status}");
        }
        ensure!(Instant::now() < deadline, "it was not ready in {START_LIMIT:?}");
        thread::sleep(POLL_INTERVAL);
    }
}
