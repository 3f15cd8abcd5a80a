//! A client that does one thing again and again, and the count of how that went.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::load::STALL;

const LONGEST_ROUND: Duration = Duration::from_secs(5);

pub(crate) trait Round: Send + 'static {
    const REST: Duration;

    /// An error is what a restart may cause, unless it is a [`Violation`].
    fn play(&mut self, number: u64) -> impl Future<Output = Result<()>> + Send;
}

/// What no restart excuses.
#[derive(Debug)]
pub(crate) struct Violation(pub(crate) String);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Default)]
struct Tally {
    done: u64,
    failed: u64,
    last_failure: Option<anyhow::Error>,
    is_violated: bool,
}

/// Dropping it ends them.
pub(crate) struct Rounds {
    name: &'static str,
    tally: Arc<watch::Sender<Tally>>,
    task: JoinHandle<()>,
}

impl Rounds {
    pub(crate) fn start<R: Round>(name: &'static str, mut round: R) -> Self {
        let tally = Arc::new(watch::Sender::new(Tally::default()));
        let shared = tally.clone();
        let task = tokio::spawn(async move {
            for number in 0.. {
                let outcome = timeout(LONGEST_ROUND, round.play(number)).await;
                match outcome.unwrap_or_else(|_| Err(anyhow!("it took {LONGEST_ROUND:?}"))) {
                    Ok(()) => shared.send_modify(|tally| tally.done += 1),
                    Err(error) => shared.send_modify(|tally| {
                        (tally.failed, tally.is_violated) =
                            (tally.failed + 1, error.is::<Violation>());
                        tally.last_failure = Some(error);
                    }),
                }
                if shared.borrow().is_violated {
                    return;
                }
                sleep(R::REST).await;
            }
        });
        Self { name, tally, task }
    }

    pub(crate) fn failures(&self) -> u64 {
        self.tally.borrow().failed
    }

    /// Waits until `count` more have gone well.
    pub(crate) async fn await_more(&self, count: u64) -> Result<()> {
        let mut tally = self.tally.subscribe();
        let before = tally.borrow().done;
        for done in before..before + count {
            let next = tally.wait_for(|tally| tally.done > done || tally.is_violated);
            let Ok(Ok(is_violated)) =
                timeout(STALL, next).await.map(|it| it.map(|it| it.is_violated))
            else {
                bail!("stalled for {STALL:?}: {self}");
            };
            ensure!(!is_violated, "{self}");
        }
        Ok(())
    }
}

impl fmt::Display for Rounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { done, failed, last_failure, .. } = &*self.tally.borrow();
        write!(f, "{}: {done} rounds went well, and {failed} did not", self.name)?;
        last_failure.iter().try_for_each(|error| write!(f, " (the last: {error})"))
    }
}

impl Drop for Rounds {
    fn drop(&mut self) {
        self.task.abort();
    }
}
