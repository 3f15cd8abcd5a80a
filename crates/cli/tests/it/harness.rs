use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_gnatwire");
pub(crate) const LOOPBACK: [&str; 4] = ["-a", "127.0.0.1", "-p", "-1"];
const PATIENCE: Duration = Duration::from_secs(20);

/// Polls, for what gives no notice: a file, or the end of a process.
#[track_caller]
pub(crate) fn eventually<T>(mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The working directory of a test's processes. Its file `conf` is the configuration.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with(conf: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.configure(conf);
        folder
    }

    pub(crate) fn configure(&self, conf: &str) {
        fs::write(self.path("conf"), conf).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn await_text(&self, name: &str, part: &str) -> String {
        eventually(|| Some(self.read(name)).filter(|text| text.contains(part)))
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>, flags: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).args(LOOPBACK).args(flags.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, flags: &str) -> Process {
        Process::spawn(&mut self.command(PROGRAM, flags))
    }

    /// Starts a server that logs to standard error, and waits until it is ready.
    pub(crate) fn start(&self, flags: &str) -> Process {
        let mut server = self.spawn(flags);
        server.await_line("Server is ready");
        server
    }

    /// Gives the server a new configuration, and returns the line with the outcome.
    #[track_caller]
    pub(crate) fn reload(&self, server: &mut Process, conf: &str) -> String {
        self.configure(conf);
        server.signal(Signal::HUP);
        server.await_line("server configuration")
    }

    /// The ports file of a server whose `ports_file_dir` is this folder.
    pub(crate) fn ports(&self, server: &Process) -> Value {
        serde_json::from_str(&self.read(&format!("gnatwire_{}.ports", server.child.id()))).unwrap()
    }

    /// Runs the program to its end, and gives its exit code and standard error.
    pub(crate) fn run(&self, flags: &str) -> (i32, String) {
        let mut process = self.spawn(flags);
        (process.await_exit().code().unwrap(), process.log.join("\n"))
    }
}

/// Killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    lines: Receiver<String>,
    /// The lines of standard error taken so far.
    pub(crate) log: Vec<String>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (sender, lines) = channel();
        if let Some(stderr) = child.stderr.take() {
            let mut lines = BufReader::new(stderr).lines().map_while(Result::ok);
            std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        }
        Self { child, lines, log: Vec::new() }
    }

    /// The next line that holds `part`.
    #[track_caller]
    pub(crate) fn await_line(&mut self, part: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        while let Ok(line) = self.lines.recv_timeout(deadline - Instant::now()) {
            self.log.push(line.clone());
            if line.contains(part) {
                return line;
            }
        }
        panic!("no {part:?} in {:#?}", self.log);
    }

    /// Waits until some line holds `part`, which one already taken may.
    #[track_caller]
    pub(crate) fn await_logged(&mut self, part: &str) {
        if !self.has_logged(part) {
            self.await_line(part);
        }
    }

    pub(crate) fn has_logged(&self, part: &str) -> bool {
        self.log.iter().any(|line| line.contains(part))
    }

    #[track_caller]
    pub(crate) fn await_exit(&mut self) -> ExitStatus {
        let status = eventually(|| self.child.try_wait().unwrap());
        self.log.extend(self.lines.iter());
        status
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn address(&self) -> String {
        let mut lines = self.log.iter();
        let found = lines.find_map(|line| line.split_once("Listening for client connections on "));
        found.unwrap().1.to_owned()
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(&self.address())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Client {
    socket: BufReader<TcpStream>,
    pub(crate) info: Value,
}

impl Client {
    pub(crate) fn connect(address: &str) -> Self {
        let mut client = Self::present(address, r#""name":"""#);
        client.exchange("");
        client
    }

    /// Sends a CONNECT with these JSON fields, and does not wait for the verdict.
    pub(crate) fn present(address: &str, fields: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Self { socket: BufReader::new(socket), info: Value::Null };
        client.info = serde_json::from_str(&client.await_line("INFO ")[5..]).unwrap();
        client.send(&format!("CONNECT {{\"verbose\":false,\"protocol\":1,{fields}}}\r\n"));
        client
    }

    pub(crate) fn send(&mut self, text: &str) {
        self.socket.get_mut().write_all(text.as_bytes()).unwrap();
    }

    /// Sends `text`, and waits until the server has dealt with it.
    #[track_caller]
    pub(crate) fn exchange(&mut self, text: &str) {
        self.send(&format!("{text}PING\r\n"));
        self.await_line("PONG");
    }

    #[track_caller]
    pub(crate) fn await_line(&mut self, part: &str) -> String {
        (&mut self.socket).lines().map(Result::unwrap).find(|line| line.contains(part)).unwrap()
    }
}
