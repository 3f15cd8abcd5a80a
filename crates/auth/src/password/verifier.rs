//! Checks passwords without letting bcrypt hold up the server.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{fmt, hint, mem, thread};

use gnatwire_proto::Secret;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::Password;
use super::queue::{Claimant, Queue};

/// The most checks that wait for a thread.
const QUEUE_CAPACITY: usize = 1024;
/// Up to twice this many successes are remembered.
const MEMORY_GENERATION: usize = 65_536;

/// A keyed digest of an attempt.
type Tag = [u8; 32];

/// Checks passwords: plain ones in constant time, and bcrypt hashes on a few of tokio's blocking
/// threads. Clones share those threads.
///
/// At most 1,024 checks wait. Source addresses take turns, as do the user names of one address,
/// and when the queue overflows the busiest is refused. A success is remembered, so keep one
/// verifier across reloads.
#[derive(Clone)]
pub struct Verifier(Arc<Inner>);

struct Inner {
    key: String,
    queue: Arc<Queue>,
    passed: Mutex<Memory>,
    /// Equal attempts at the same time share one check.
    running: Mutex<HashMap<Tag, Running>>,
}

#[derive(Default)]
struct Running {
    verdict: Arc<OnceCell<bool>>,
    sharers: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    /// `None` for a user that does not exist.
    pub(crate) expected: Option<&'a Password>,
    pub(crate) presented: &'a Secret,
    pub(crate) name: &'a str,
    pub(crate) from: Option<IpAddr>,
    /// A failure takes as long as a hash of this cost, so that its time does not tell who exists.
    pub(crate) failure_cost: Option<u32>,
}

impl Default for Verifier {
    /// Uses at most half of the processors, and at most 8.
    fn default() -> Self {
        let processors = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self::new(NonZeroUsize::new((processors / 2).min(8)).unwrap_or(NonZeroUsize::MIN))
    }
}

impl Verifier {
    /// Runs at most `threads` hashes at once.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self(Arc::new(Inner {
            key: crate::key::random_token(),
            queue: Queue::new(threads.get(), QUEUE_CAPACITY),
            passed: Mutex::default(),
            running: Mutex::default(),
        }))
    }

    /// Whether `presented`, which came `from` this address, is the `expected` password.
    pub async fn verify(
        &self,
        expected: &Password,
        presented: &Secret,
        from: Option<IpAddr>,
    ) -> bool {
        let (failure_cost, expected) = (expected.cost(), Some(expected));
        self.check(Attempt { expected, presented, name: "", from, failure_cost }).await
    }

    pub(crate) async fn check(&self, attempt: Attempt<'_>) -> bool {
        if attempt.expected.unwrap_or(&Password::default()).is_plainly(attempt.presented)
            && attempt.expected.is_some()
        {
            return true;
        }
        if attempt.failure_cost.is_none() {
            return false;
        }
        // The address is part of what is remembered. Otherwise anybody could test guesses at the
        // speed of the network, by hanging up whenever the answer is not instant.
        let source = attempt.from.map(network);
        let tag = self.tag(&[
            attempt.expected.map_or("", |password| password.0.expose()),
            attempt.presented.expose(),
            attempt.name,
            &source.map(|source| source.to_string()).unwrap_or_default(),
        ]);
        if self.0.passed.lock().recall(tag) {
            return true;
        }
        // Invented names share one turn, or a burst of them would crowd out the real ones.
        let name = attempt.expected.map(|_| self.tag(&[attempt.name]));
        let name = name.and_then(|tag| tag.first_chunk().copied()).map_or(0, u64::from_le_bytes);
        let share = Share::new(&self.0, tag);
        *share.verdict.get_or_init(|| self.hash(attempt, Claimant { source, name }, tag)).await
    }

    async fn hash(&self, attempt: Attempt<'_>, claimant: Claimant, tag: Tag) -> bool {
        let Some(turn) = self.0.queue.turn(claimant).await else {
            tracing::debug!("Too many passwords are waiting to be checked");
            return false;
        };
        let inner = Arc::clone(&self.0);
        let (expected, presented) = (attempt.expected.cloned(), attempt.presented.clone());
        let failure_cost = attempt.failure_cost;
        // The thread keeps the turn and records the result even if the login has gone by then.
        let work = move || {
            let _turn = turn;
            if inner.passed.lock().recall(tag) {
                return true;
            }
            let hash = expected.unwrap_or_default();
            if bcrypt::verify(presented.expose(), hash.0.expose()).unwrap_or(false) {
                inner.passed.lock().insert(tag);
                return true;
            }
            for cost in padding(hash.cost(), failure_cost) {
                hint::black_box(bcrypt::hash_with_salt(presented.expose(), cost, [0; 16]).is_ok());
            }
            false
        };
        tokio::task::spawn_blocking(work).await.unwrap_or(false)
    }

    fn tag(&self, parts: &[&str]) -> Tag {
        let mut digest = Sha256::new_with_prefix(&self.0.key);
        for part in parts {
            digest.update(part.len().to_le_bytes());
            digest.update(part);
        }
        digest.finalize().into()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

/// The costs that bring the work `done` up to that of `total`. Each is twice the one before.
fn padding(done: Option<u32>, total: Option<u32>) -> std::ops::Range<u32> {
    match (done, total) {
        (Some(done), Some(total)) => done..total,
        (None, Some(total)) => total..total + 1,
        (_, None) => 0..0,
    }
}

/// One IPv6 host commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// A part in a running check.
struct Share<'a> {
    inner: &'a Inner,
    tag: Tag,
    verdict: Arc<OnceCell<bool>>,
}

impl<'a> Share<'a> {
    fn new(inner: &'a Inner, tag: Tag) -> Self {
        let mut running = inner.running.lock();
        let check = running.entry(tag).or_default();
        if check.verdict.initialized() {
            check.verdict = Arc::default();
        }
        check.sharers += 1;
        Self { inner, tag, verdict: Arc::clone(&check.verdict) }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut running = self.inner.running.lock();
        if let Some(check) = running.get_mut(&self.tag) {
            check.sharers -= 1;
            if check.sharers == 0 {
                running.remove(&self.tag);
            }
        }
    }
}

/// The attempts that passed most recently.
#[derive(Default)]
struct Memory {
    recent: HashSet<Tag>,
    older: HashSet<Tag>,
}

impl Memory {
    fn insert(&mut self, tag: Tag) {
        if self.recent.len() >= MEMORY_GENERATION {
            self.older = mem::take(&mut self.recent);
        }
        self.recent.insert(tag);
    }

    fn recall(&mut self, tag: Tag) -> bool {
        if self.older.remove(&tag) {
            self.insert(tag);
        }
        self.recent.contains(&tag)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const HERE: Option<IpAddr> = Some(IpAddr::V4(std::net::Ipv4Addr::LOCALHOST));

    /// A verifier that has seen "right" from `HERE`, and whose only thread is then kept busy.
    async fn busy() -> (Verifier, Password, impl Sized) {
        let verifier = Verifier::new(NonZeroUsize::MIN);
        let hash = Password::new(bcrypt::hash("right", 4).unwrap());
        assert!(verifier.verify(&hash, &Secret::new("right"), HERE).await);
        let turn = verifier.0.queue.turn(Claimant { source: None, name: 0 }).await;
        (verifier, hash, turn)
    }

    #[tokio::test]
    async fn a_success_is_remembered_only_for_its_password_hash_and_address() {
        let (verifier, hash, _turn) = busy().await;
        let at_once =
            |hash, text, from| verifier.verify(hash, &Secret::new(text), from).now_or_never();
        let rehashed = Password::new(bcrypt::hash("other", 4).unwrap());
        assert_eq!(at_once(&hash, "right", HERE), Some(true));
        assert_eq!(at_once(&hash, "wrong", HERE), None);
        assert_eq!(at_once(&hash, "right", Some([10, 0, 0, 1].into())), None);
        assert_eq!(at_once(&rehashed, "right", HERE), None);
        assert!(verifier.0.running.lock().is_empty());
    }

    #[tokio::test]
    async fn unknown_users_and_plain_failures_wait_for_bcrypt_too() {
        let (verifier, _, _turn) = busy().await;
        let (plain, presented) = (Password::new("plain"), &Secret::default());
        for expected in [None, Some(&plain)] {
            let attempt =
                Attempt { expected, presented, name: "a", from: HERE, failure_cost: Some(4) };
            assert_eq!(verifier.check(attempt).now_or_never(), None);
        }
    }

    #[test]
    fn every_failure_does_the_same_work() {
        for done in [None, Some(4), Some(10), Some(11)] {
            let work: u64 = padding(done, Some(11)).chain(done).map(|cost| 1 << cost).sum();
            assert_eq!(work, 1 << 11);
        }
    }

    #[test]
    fn an_ipv6_prefix_is_one_source_and_mapped_ipv4_addresses_are_not() {
        let of = |text: &str| network(text.parse().unwrap());
        assert_eq!(of("2001:db8::1"), of("2001:db8::2"));
        assert_ne!(of("::ffff:10.0.0.1"), of("::ffff:10.0.0.2"));
    }
}
