//! Running other programs.

use std::fs;
use std::io;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// How long a [`Job`] may take.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Runs a build or install step to success. Its output goes to standard error.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    stdout(command.stdout(io::stderr())).map(drop)
}

/// Runs a command to success, and returns what it printed.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| cannot_run(command))?;
    ensure!(output.status.success(), "`{}` ended with {}", describe(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A client under test: its output is kept, its time is limited, and dropping it kills it.
#[derive(Debug)]
pub(crate) struct Job {
    child: Child,
    description: String,
    output: NamedTempFile,
    deadline: Instant,
}

impl Job {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        Self::spawn(command.stdin(Stdio::null()))
    }

    /// Starts a program whose standard input stays open until [`finish`](Self::finish).
    pub(crate) fn start_held(command: &mut Command) -> Result<Self> {
        Self::spawn(command.stdin(Stdio::piped()))
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let output = NamedTempFile::new()?;
        let file = output.as_file();
        command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        let child = command.spawn().with_context(|| cannot_run(command))?;
        let deadline = Instant::now() + TIME_LIMIT;
        Ok(Self { child, description: describe(command), output, deadline })
    }

    /// All that it printed, once it has ended. Failing or running out of time is an error.
    pub(crate) fn poll(&mut self) -> Result<Option<String>> {
        let Self { child, description, output, deadline } = self;
        let printed =
            || fs::read(&output).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let Some(status) = child.try_wait()? else {
            let in_time = Instant::now() < *deadline;
            ensure!(in_time, "`{description}` took over {TIME_LIMIT:?}:\n{}", printed()?);
            return Ok(None);
        };
        ensure!(status.success(), "`{description}` ended with {status}:\n{}", printed()?);
        Ok(Some(printed()?))
    }

    /// Waits for the first line that it prints. Ending before that is an error.
    pub(crate) fn first_line(&mut self) -> Result<String> {
        loop {
            let ended = self.poll()?.is_some();
            let printed = fs::read(&self.output)?;
            if let Some((line, _)) = String::from_utf8_lossy(&printed).split_once('\n') {
                return Ok(line.into());
            }
            ensure!(!ended, "`{}` ended without printing a line", self.description);
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// All that it has printed so far. Failing or running out of time is an error.
    pub(crate) fn printed(&mut self) -> Result<String> {
        self.poll()?;
        Ok(String::from_utf8_lossy(&fs::read(&self.output)?).into_owned())
    }

    /// Waits for it to succeed, and returns all that it printed.
    pub(crate) fn finish(mut self) -> Result<String> {
        drop(self.child.stdin.take());
        loop {
            if let Some(output) = self.poll()? {
                return Ok(output);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run {}; is it installed?", command.get_program().display())
}
