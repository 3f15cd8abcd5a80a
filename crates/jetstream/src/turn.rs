//! What a state machine is given for one step. It has no clock, thread, randomness or socket of its
//! own, so the same inputs always give the same records and outputs.

use gnatwire_jetstream_api::StreamConfig;
use gnatwire_store::{Store, Time};

use crate::address::Address;
use crate::outbox::Outbox;
use crate::rules::Limits;

/// The stream, as its consumers see it during one step.
pub(crate) struct Turn<'a> {
    pub now: Time,
    pub store: &'a mut Store,
    pub config: &'a StreamConfig,
    pub limits: &'a Limits,
    pub out: &'a mut Outbox,
    pub env: &'a mut dyn Environment,
}

/// The world outside a stream, as far as decisions depend on it.
pub(crate) trait Environment {
    /// Whether any subscription matches `subject`.
    fn has_interest(&self, subject: &[u8]) -> bool;

    /// Whether a member of `queue` has subscribed to this very subject; for `None`, anyone in no group.
    fn has_exact_interest(&self, subject: &[u8], queue: Option<&str>) -> bool;

    /// Whether one of those has so much waiting that more would endanger it.
    fn is_behind(&self, subject: &[u8]) -> bool;

    /// Whether the duplicate windows of all streams together can take another id.
    fn has_room_for_ids(&self) -> bool;

    /// What this stream's atomic batches may hold, beside those of the other streams.
    fn staging_room(&self) -> Staging;

    fn address(&self) -> &Address;

    fn random(&mut self) -> u64;
}

/// An amount of atomic batches that wait for their commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Staging {
    pub batches: u64,
    pub bytes: u64,
}

/// `length` random letters and digits.
pub(crate) fn random_name(length: usize, env: &mut dyn Environment) -> String {
    let mut random = fastrand::Rng::with_seed(env.random());
    (0..length).map(|_| random.alphanumeric()).collect()
}
