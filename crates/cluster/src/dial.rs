//! Dialling, and dialling again.

use std::mem::{Discriminant, discriminant};
use std::net::SocketAddr;
use std::time::Duration;

use gnatwire_transport::{Address, Stream, Url};
use tokio::net::lookup_host;
use tokio::time::{Instant, sleep, timeout};

use crate::shared::Shared;
use crate::{Event, LinkKind, Reason};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);
/// For each address of a name. It leaves room for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The most addresses of one name that one dial tries.
const MOST_ADDRESSES: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How often a failure that stays the same is logged again.
const REPORT_PAUSE: Duration = Duration::from_secs(3600);

/// Resolves `address` anew, and connects to any of the results but those in `known`, which need no
/// dial. If it has some of those and nobody else is there, that is [`Reason::Duplicate`].
pub(crate) async fn dial(address: &Address, known: &[SocketAddr]) -> Result<Stream, Reason> {
    let unresolved = |why: String| Reason::Unreachable(format!("cannot resolve the name: {why}"));
    let found = timeout(RESOLVE_TIMEOUT, lookup_host((address.host.as_str(), address.port))).await;
    let found = found.map_err(|_| unresolved("timed out".to_owned()))?;
    let found = found.map_err(|error| unresolved(error.to_string()))?;
    let (skipped, mut others): (Vec<_>, Vec<_>) = found.partition(|found| known.contains(found));
    fastrand::shuffle(&mut others);

    let mut failure = "the name has no address".to_owned();
    for &candidate in others.iter().take(MOST_ADDRESSES) {
        match timeout(CONNECT_TIMEOUT, Stream::dial(&candidate.into())).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error.to_string(),
            Err(_) => failure = "the connection timed out".to_owned(),
        }
    }
    Err(if skipped.is_empty() { Reason::Unreachable(failure) } else { Reason::Duplicate })
}

/// The pauses between the dials to one place, and the reports of their failures.
pub(crate) struct Redial {
    kind: LinkKind,
    /// The pause doubles with each failure, up to this.
    pub(crate) longest: Duration,
    failures: u32,
    reported: Option<(Discriminant<Reason>, Instant)>,
}

impl Redial {
    pub(crate) fn new(kind: LinkKind, longest: Duration) -> Self {
        Self { kind, longest, failures: 0, reported: None }
    }

    /// How many dials have failed in a row.
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    pub(crate) fn succeeded(&mut self) {
        (self.failures, self.reported) = (0, None);
    }

    /// Counts a link that came up and did not last, so that the next pause is longer.
    pub(crate) fn stumbled(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    /// Reports a failure, and pauses. The log has it as an error only if it is news.
    pub(crate) async fn failed(&mut self, shared: &Shared, url: &Url, reason: Reason) {
        self.report(shared, url, reason);
        self.pause().await;
    }

    /// As [`failed`](Self::failed), without the pause.
    pub(crate) fn report(&mut self, shared: &Shared, url: &Url, reason: Reason) {
        self.failures = self.failures.saturating_add(1);
        let (kind, failures, now) = (self.kind, self.failures, Instant::now());
        let is_news = self
            .reported
            .is_none_or(|(last, at)| last != discriminant(&reason) || now - at >= REPORT_PAUSE);
        // One dropped connection is how a peer declines a duplicate.
        let is_fault = !matches!(reason, Reason::Itself | Reason::Duplicate | Reason::Shutdown);
        if is_news && is_fault && (failures > 2 || !reason.is_routine()) {
            self.reported = Some((discriminant(&reason), now));
            tracing::error!("{kind} to {url} failed (attempt {failures}): {reason}");
        } else {
            tracing::debug!("{kind} to {url} failed (attempt {failures}): {reason}");
        }
        if is_fault {
            shared.emit(Event::DialFailed { kind, url: url.to_string(), failures, reason });
        }
    }

    /// Waits for a time that grows with the failures. Half of it is random, so that servers which
    /// lost a peer together do not return together.
    pub(crate) async fn pause(&self) {
        let full = FIRST_PAUSE.saturating_mul(1 << self.failures.min(20)).min(self.longest);
        sleep(full.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}
