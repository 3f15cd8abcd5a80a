//! A stream as a state machine.
//!
//! A decision is recorded in the store's open batch and applied to the state at once. What is said
//! about it waits in the outbox until the [`Replica`] hears that the batch is committed. Replay only
//! folds records: it never runs a policy again.

mod backup;
mod batch;
mod checks;
mod clock;
mod counter;
mod deadlines;
mod dedupe;
mod direct;
mod expiry;
mod feeds;
mod get;
mod group;
mod info;
mod input;
mod instructions;
mod letters;
mod lifetime;
mod marks;
mod postponed;
mod provenance;
mod publish;
mod records;
mod removal;
mod replica;
mod report;
mod republish;
mod retention;
mod schedule;
mod step;

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_jetstream_api::{AccountLimits, ApiError, Compression, PubAckWriter, StreamConfig};
use gnatwire_store::{Sequence, State, Store, StoreError, Time};
use gnatwire_subject::{Filter, Transform};

pub(crate) use backup::Reading;
pub(crate) use feeds::Listening;
pub(crate) use group::cluster_info;
pub(crate) use input::Input;
pub(crate) use instructions::requires_newer_api;
pub(crate) use records::{Recovered, is_identity};
pub(crate) use replica::{Fault, Replica, Role};

use crate::Options;
use crate::api::Answered;
use crate::catalog::{Entry, Label};
use crate::consumer::{Change, Consumers};
use crate::outbox::Outbox;
use crate::packet::Packets;
use crate::seam;
use crate::turn::{Environment, Staging, Turn};
use batch::{AtomicBatches, FastBatches};
use deadlines::Deadlines;
use dedupe::Dedupe;
use feeds::Feeds;
use marks::Marks;
use schedule::Schedules;

/// How soon work is tried again that failed for want of disk space or descriptors.
const RETRY: Duration = Duration::from_millis(100);

/// What a stream is given for one step.
pub(crate) struct Context<'a> {
    pub now: Time,
    /// The size from which the server's limit lets this stream take no more.
    pub room: u64,
    pub options: &'a Options,
    pub owner: Owner<'a>,
    pub env: &'a mut dyn Environment,
}

/// A stream's account.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub name: &'a str,
    /// Those of the stream's tier, if the account has that tier.
    pub limits: Option<&'a AccountLimits>,
    /// The most bytes that they let this stream hold.
    pub room: u64,
}

pub(crate) struct Stream {
    account: String,
    config: StreamConfig,
    /// Whether the log has the config. A new stream's does not, until it is adopted.
    adopted: bool,
    /// The catalog's number for that config, in a cluster.
    revision: Option<u64>,
    /// In a cluster, the group as it was when it was last asked about.
    pub group: Option<seam::Status>,
    /// Whether the input in hand may be tried again later, and whether it has to be.
    may_postpone: bool,
    has_postponed: bool,
    created: Time,
    store: Store,
    consumers: Consumers,
    dedupe: Dedupe,
    deadlines: Deadlines,
    marks: Marks,
    // Only a leader has anything in these four.
    atomic: AtomicBatches,
    fast: FastBatches,
    schedules: Schedules,
    feeds: Feeds,
    transform: Option<Transform>,
    republish: Option<Transform>,
    pub_acks: PubAckWriter,
    pub out: Outbox,
    /// API requests answered, until the shell takes the count.
    pub answered: Answered,
    pub backups: backup::Backups,
    /// Whether the config has changed since the last checkpoint.
    config_changed: bool,
    expiry: expiry::Progress,
    /// Timed work failed, and is not tried again before this.
    retry_at: Time,
    /// When it last logged that it has no room.
    complained_at: Time,
    scratch: Scratch,
}

/// Buffers that are kept so that a message needs no allocation.
#[derive(Default)]
struct Scratch {
    subject: Vec<u8>,
    destination: Vec<u8>,
    headers: Vec<u8>,
    text: Vec<u8>,
    draft: publish::Draft,
    /// The value of the counter that was last added to.
    value: String,
}

impl Stream {
    fn new(entry: &Entry, store: Store, recovered: Recovered) -> Self {
        let Recovered { identity, revision, consumers, dedupe, deadlines, marks } = recovered;
        let mut stream = Self {
            account: entry.account.clone(),
            adopted: identity.is_some(),
            config: identity.map_or_else(|| entry.config.clone(), |(_, config)| config),
            revision,
            group: None,
            may_postpone: false,
            has_postponed: false,
            created: entry.created,
            store,
            consumers,
            dedupe,
            deadlines,
            marks,
            atomic: AtomicBatches::default(),
            fast: FastBatches::default(),
            schedules: Schedules::default(),
            feeds: Feeds::default(),
            transform: None,
            republish: None,
            pub_acks: PubAckWriter::new(&entry.config.name),
            out: Outbox::default(),
            answered: Answered::default(),
            backups: backup::Backups::default(),
            config_changed: true,
            expiry: expiry::Progress::default(),
            retry_at: Time(0),
            complained_at: Time(0),
            scratch: Scratch::default(),
        };
        stream.compile();
        stream
    }

    /// The config has been admitted, so its transforms are valid.
    fn compile(&mut self) {
        let compile = |src: &str, dest: &str| {
            Transform::new(&Filter::new(if src.is_empty() { ">" } else { src }).ok()?, dest).ok()
        };
        let StreamConfig { subject_transform, republish, .. } = &self.config;
        self.transform = subject_transform.as_ref().and_then(|t| compile(&t.src, &t.dest));
        self.republish = republish.as_ref().and_then(|r| compile(&r.src, &r.dest));
        self.store.set_compression(self.config.compression == Compression::S2);
    }

    fn label(&self) -> Label<'_> {
        Label(&self.account, &self.config.name)
    }

    pub(crate) fn config(&self) -> &StreamConfig {
        &self.config
    }

    pub(crate) fn store(&mut self) -> &mut Store {
        &mut self.store
    }

    pub(crate) fn describe_consumers(&self) -> BTreeMap<String, String> {
        self.consumers.describe_logged()
    }

    /// Has the input in hand tried again later, if `error` may pass. Says whether it will be.
    fn postpone(&mut self, error: &StoreError) -> bool {
        self.has_postponed = self.may_postpone && error.is_transient();
        self.has_postponed
    }

    /// Whether the input in hand will be tried again, and so must not be answered.
    pub(crate) fn has_postponed(&self) -> bool {
        self.has_postponed
    }

    pub(crate) fn state(&self) -> State {
        self.store.state()
    }

    pub(crate) fn consumer_count(&self) -> usize {
        self.consumers.count()
    }

    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        self.consumers.take_changes()
    }

    /// Ends the waiting pulls, and takes the outputs whose batches are lost.
    pub(crate) fn abandon(&mut self) -> Vec<Packets> {
        self.consumers.interrupt_pulls(&mut self.out);
        self.out.abandon()
    }

    /// Runs `work` on the consumers.
    #[inline]
    pub(crate) fn with_consumers<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Consumers, &mut Turn<'_>) -> T,
    ) -> T {
        let Self { store, config, out, consumers, .. } = self;
        let (now, limits, env) = (cx.now, &cx.options.limits, &mut *cx.env);
        work(consumers, &mut Turn { now, store, config, limits, out, env })
    }

    /// Whether what the stream holds allows a change to `new`.
    pub(crate) fn check_update(&self, new: &StreamConfig) -> Result<(), ApiError> {
        self.consumers.check_stream_update(&self.config, new)
    }

    /// Logs the entry's config as the one in force, and removes what its limits do not allow. A
    /// server's catalog may be behind the log, and then changes nothing.
    pub(crate) fn adopt(&mut self, entry: &Entry, cx: &mut Context<'_>) -> Result<(), StoreError> {
        let (config, revision) = (&entry.config, entry.revision);
        if revision > 0 && Some(revision) <= self.revision {
            return Ok(());
        }
        if revision != self.revision.unwrap_or(0) {
            self.store.note(&records::revision_note(revision));
            (self.revision, self.config_changed) = (Some(revision), true);
        }
        let is_first = !std::mem::replace(&mut self.adopted, true);
        if !is_first && self.config == *config {
            return Ok(());
        }
        // A longer window must not bring back the ids that had expired.
        self.dedupe.forget_until(cx.now - self.duplicate_window());
        self.forget_former_feeds();
        let old = std::mem::replace(&mut self.config, config.clone());
        self.compile();
        self.store.note(&records::config_note(&self.account, config, self.dedupe.horizon()));
        self.config_changed = true;
        self.out.visible_change();
        if is_first && let Some(first) = config.first_seq.filter(|&first| first > 1) {
            self.store.skip_to(Sequence(first));
        }
        if is_first || config.max_msgs_per_subject != old.max_msgs_per_subject {
            self.trim_subjects(cx)?;
        }
        self.trim(cx)?;
        self.with_consumers(cx, Consumers::stream_updated);
        self.configure_feeds(cx);
        Ok(())
    }

    fn duplicate_window(&self) -> Duration {
        self.config.duplicate_window.unwrap_or_default()
    }

    pub(crate) fn id_bytes(&self) -> u64 {
        self.dedupe.bytes()
    }

    pub(crate) fn staging(&self) -> Staging {
        self.atomic.staging()
    }
}

/// A time as the API gives it.
pub(crate) fn timestamp(time: Time) -> jiff::Timestamp {
    // Every `u64` of nanoseconds is within a timestamp's range.
    jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default()
}

/// A time from the API. What lies outside the store's range counts as its nearer end.
fn time_of(timestamp: jiff::Timestamp) -> Time {
    Time(u64::try_from(timestamp.as_nanosecond().max(0)).unwrap_or(u64::MAX))
}
