//! Takes two servers through a history, and explains the first difference.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::session::{Description, Request, Session};
use super::step::{History, Step};
use super::{exclusions, normalise};

/// How long descriptions may take to agree.
const PATIENCE: Duration = Duration::from_secs(3);
/// The same while shrinking, where every success has to wait it out.
const SHRINKING_PATIENCE: Duration = Duration::from_millis(60);
const SHRINKING_LIMIT: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const LOG_LINES_SHOWN: usize = 5;

#[derive(Debug, Clone, Copy)]
pub(super) struct Pairing<'a> {
    pub(super) reference: &'a Path,
    /// The server under test, which is the one that restarts.
    pub(super) subject: &'a Path,
    /// Whether the [`exclusions`] apply.
    pub(super) reference_is_oracle: bool,
}

struct Failure {
    /// The history up to the step that failed.
    history: History,
    /// What was sent, a line for each step that was taken.
    trace: Vec<String>,
    error: Error,
}

impl Pairing<'_> {
    pub(super) fn check(self, seed: u64, history: &History) -> Result<()> {
        let Some(failure) = self.run(history, PATIENCE)? else { return Ok(()) };
        let taken = failure.trace.len();
        let Failure { trace, error, .. } = self.shrink(failure)?;
        let (length, trace) = (trace.len(), trace.join("\n  "));
        bail!(
            "seed {seed} fails after {taken} steps, and after these {length}:\n  {trace}\n{error:#}"
        )
    }

    /// Removes ever shorter runs of steps, for as long as the rest still fails.
    fn shrink(self, original: Failure) -> Result<Failure> {
        let deadline = Instant::now() + SHRINKING_LIMIT;
        let mut shortest = original.history.clone();
        let mut width = shortest.steps.len() / 2;
        while width > 0 {
            let mut start = 0;
            while start + width < shortest.steps.len() && Instant::now() < deadline {
                let mut shorter = shortest.clone();
                shorter.steps.drain(start..start + width);
                match self.run(&shorter, SHRINKING_PATIENCE)? {
                    Some(failure) => shortest = failure.history,
                    None => start += width,
                }
            }
            width /= 2;
        }
        Ok(self.run(&shortest, PATIENCE)?.unwrap_or(original))
    }

    /// An error means that a server did not start.
    fn run(self, history: &History, patience: Duration) -> Result<Option<Failure>> {
        let mut run = Run {
            reference: Session::start(self.reference)?,
            subject: Session::start(self.subject)?,
            reference_is_oracle: self.reference_is_oracle,
            patience,
            agreed: Description::default(),
            trace: Vec::new(),
        };
        let mut taken = History { config: history.config.clone(), steps: Vec::new() };
        let create = Request::create_stream(&history.config);
        let outcome = run.exchange(&create, &create).and_then(|()| {
            history.steps.iter().try_for_each(|step| {
                taken.steps.push(step.clone());
                run.take(step)
            })
        });
        let log = run.subject.log();
        let outcome = if log.contains("panicked at") { Err(anyhow!("a panic")) } else { outcome };
        Ok(outcome.err().map(|error| {
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            let error = anyhow!("{error:#}\nthe subject's log ends:\n{tail}");
            Failure { history: taken, trace: run.trace, error }
        }))
    }
}

struct Run {
    reference: Session,
    subject: Session,
    reference_is_oracle: bool,
    patience: Duration,
    /// What both servers said after the last step.
    agreed: Description,
    trace: Vec<String>,
}

impl Run {
    fn take(&mut self, step: &Step) -> Result<()> {
        if let Step::Restart(stop) = step {
            self.trace.push(format!("restart: {stop:?}"));
            self.subject.restart(*stop)?;
            return self.settle();
        }
        if self.reference_is_oracle && exclusions::skips(step, &self.agreed) {
            return Ok(());
        }
        let requests = [&mut self.reference, &mut self.subject]
            .map(|session| session.request_for(step, &self.agreed));
        let [Some(theirs), Some(ours)] = requests else { return Ok(()) };
        self.exchange(&theirs, &ours)
    }

    /// The requests differ only in the time within an ack subject.
    fn exchange(&mut self, theirs: &Request, ours: &Request) -> Result<()> {
        self.trace.push(ours.show());
        let mut expected = self.reference.answer(theirs).context("the reference failed")?;
        let mut got = self.subject.answer(ours).with_context(|| format!("expected {expected}"))?;
        if self.reference_is_oracle {
            [&mut expected, &mut got].into_iter().for_each(exclusions::hide);
        }
        compare("answers", &expected, &got)?;
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        let deadline = Instant::now() + self.patience;
        loop {
            self.agreed = self.reference.describe().context("the reference failed")?;
            let (mut expected, mut got) =
                (self.agreed.to_value(), self.subject.describe()?.to_value());
            if self.reference_is_oracle {
                [&mut expected, &mut got].into_iter().for_each(exclusions::hide);
            }
            if expected == got || Instant::now() >= deadline {
                return compare("descriptions", &expected, &got);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn compare(what: &str, expected: &Value, got: &Value) -> Result<()> {
    let mut lines = Vec::new();
    normalise::differences("", expected, got, &mut lines);
    ensure!(
        lines.is_empty(),
        "the {what} differ, reference against subject:\n  {}\nreference: {expected}\nsubject:   {got}",
        lines.join("\n  ")
    );
    Ok(())
}
