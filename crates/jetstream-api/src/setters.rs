//! Constructors and chainable setters for the usual fields of configs. The rest are set directly.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    AckLimit, AckPolicy, Compression, ConsumerConfig, DeliverPolicy, Discard, ExternalStream,
    PersistMode, PriorityPolicy, PurgeRequest, ReplayPolicy, Retention, SourceConsumer,
    StorageKind, StreamConfig, StreamSource, SubjectTransform,
};

macro_rules! setters {
    ($($field:ident: $type:ty => $value:expr;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $value, ..self }
        }
    )*};
}

fn texts(list: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    list.into_iter().map(Into::into).collect()
}

impl StreamConfig {
    setters! {
        description: impl Into<String> => Some(description.into());
        subjects: impl IntoIterator<Item = impl Into<String>> => texts(subjects);
        retention: Retention => retention;
        storage: StorageKind => storage;
        discard: Discard => discard;
        persist_mode: PersistMode => persist_mode;
        num_replicas: usize => num_replicas;
        max_consumers: u64 => Some(max_consumers);
        max_msgs: u64 => Some(max_msgs);
        max_bytes: u64 => Some(max_bytes);
        max_age: Duration => Some(max_age);
        max_msgs_per_subject: u64 => Some(max_msgs_per_subject);
        max_msg_size: u64 => Some(max_msg_size);
        duplicate_window: Duration => Some(duplicate_window);
        allow_direct: bool => allow_direct;
        allow_rollup: bool => allow_rollup;
        allow_msg_ttl: bool => allow_msg_ttl;
        subject_delete_marker_ttl: Duration => Some(subject_delete_marker_ttl);
        deny_delete: bool => deny_delete;
        deny_purge: bool => deny_purge;
        compression: Compression => compression;
        mirror: StreamSource => Some(mirror);
        mirror_direct: bool => mirror_direct;
        allow_atomic: bool => allow_atomic;
        allow_batched: bool => allow_batched;
        allow_msg_counter: bool => allow_msg_counter;
        allow_msg_schedules: bool => allow_msg_schedules;
    }

    /// Adds one to the [`sources`](field@Self::sources).
    #[must_use]
    pub fn source(mut self, source: StreamSource) -> Self {
        self.sources.push(source);
        self
    }

    /// Adds a pair to [`metadata`](field@Self::metadata).
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }
}

impl StreamSource {
    /// All of the stream `name`, in the same account and domain.
    ///
    /// ```
    /// use gnatwire_jetstream_api::{StreamConfig, StreamSource};
    ///
    /// let plant = StreamSource::new("ALERTS").domain("plant7").transform("alerts.>", "plant7.>");
    /// let config = StreamConfig::new("ALL_ALERTS").source(plant);
    /// assert_eq!(config.sources[0].external.as_ref().unwrap().api, "$JS.plant7.API");
    /// ```
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    setters! {
        filter_subject: impl Into<String> => Some(filter_subject.into());
    }

    /// Starts at this sequence.
    #[must_use]
    pub fn start_sequence(self, sequence: u64) -> Self {
        Self { opt_start_seq: Some(sequence.max(1)), opt_start_time: None, ..self }
    }

    /// Starts at the first message stored at or after `time`.
    #[must_use]
    pub fn start_time(self, time: Timestamp) -> Self {
        Self { opt_start_seq: None, opt_start_time: Some(time), ..self }
    }

    /// Adds a filter whose messages are copied, and stored as `destination`.
    #[must_use]
    pub fn transform(mut self, filter: impl Into<String>, destination: impl Into<String>) -> Self {
        self.subject_transforms
            .push(SubjectTransform { src: filter.into(), dest: destination.into() });
        self
    }

    /// It is in another JetStream domain.
    #[must_use]
    pub fn domain(self, name: &str) -> Self {
        self.external(format!("$JS.{name}.API"), "")
    }

    /// It is in another account, whose API is imported under `api`, and whose deliveries are
    /// imported under `deliver`.
    #[must_use]
    pub fn external(self, api: impl Into<String>, deliver: impl Into<String>) -> Self {
        Self { external: Some(ExternalStream { api: api.into(), deliver: deliver.into() }), ..self }
    }

    /// Reads it through a consumer that exists, and has [`AckPolicy::FlowControl`].
    #[must_use]
    pub fn consumer(self, name: impl Into<String>, deliver_subject: impl Into<String>) -> Self {
        let (name, deliver_subject) = (Some(name.into()), Some(deliver_subject.into()));
        Self { consumer: Some(SourceConsumer { name, deliver_subject }), ..self }
    }
}

/// What makes the key by which a consumer [keeps order](ConsumerConfig::order_by).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum OrderBy {
    /// The whole subject.
    Subject,
    /// The subject's tokens at these positions, counted from 1.
    Tokens(Vec<usize>),
}

impl OrderBy {
    /// The subject's tokens at these positions, counted from 1.
    pub fn tokens(positions: impl IntoIterator<Item = usize>) -> Self {
        Self::Tokens(positions.into_iter().collect())
    }
}

impl ConsumerConfig {
    /// A pull consumer that lasts until it is deleted, and needs each message acknowledged.
    ///
    /// ```
    /// use gnatwire_jetstream_api::{ConsumerConfig, OrderBy};
    ///
    /// let config = ConsumerConfig::durable("billing")
    ///     .filter_subject("orders.*.paid")
    ///     .order_by(OrderBy::tokens([2]))
    ///     .max_deliver(5)
    ///     .dead_letter("dead");
    /// assert_eq!(config.metadata["gnatwire.order_by"], "2");
    /// ```
    pub fn durable(name: impl Into<String>) -> Self {
        Self { durable_name: Some(name.into()), ..Self::ephemeral() }
    }

    /// A pull consumer that is deleted once it is out of use, and needs each message acknowledged.
    /// (`Default` follows the wire, where no acknowledgement is needed.)
    pub fn ephemeral() -> Self {
        Self { ack_policy: AckPolicy::Explicit, ..Self::default() }
    }

    setters! {
        name: impl Into<String> => Some(name.into());
        description: impl Into<String> => Some(description.into());
        ack_policy: AckPolicy => ack_policy;
        ack_wait: Duration => Some(ack_wait);
        max_deliver: u64 => Some(max_deliver);
        backoff: impl IntoIterator<Item = Duration> => backoff.into_iter().collect();
        max_ack_pending: u64 => AckLimit::Max(max_ack_pending);
        replay_policy: ReplayPolicy => replay_policy;
        headers_only: bool => headers_only;
        max_waiting: u64 => Some(max_waiting);
        max_batch: u64 => Some(max_batch);
        max_bytes: u64 => Some(max_bytes);
        max_expires: Duration => Some(max_expires);
        inactive_threshold: Duration => Some(inactive_threshold);
        priority_timeout: Duration => Some(priority_timeout);
    }

    /// Ranks the pulls of the group `name` by `policy`.
    #[must_use]
    pub fn priority_group(self, name: impl Into<String>, policy: PriorityPolicy) -> Self {
        Self { priority_groups: vec![name.into()], priority_policy: policy, ..self }
    }

    /// Delivers only what matches `filter`, in place of any earlier filters.
    #[must_use]
    pub fn filter_subject(self, filter: impl Into<String>) -> Self {
        self.filter_subjects([filter])
    }

    /// Delivers only what matches one of `filters`, in place of any earlier ones.
    #[must_use]
    pub fn filter_subjects(self, filters: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut filter_subjects = texts(filters);
        let filter_subject = if filter_subjects.len() == 1 { filter_subjects.pop() } else { None };
        Self { filter_subject, filter_subjects, ..self }
    }

    /// Where it starts, in place of any earlier sequence or time.
    #[must_use]
    pub fn deliver_policy(self, deliver_policy: DeliverPolicy) -> Self {
        Self { deliver_policy, opt_start_seq: None, opt_start_time: None, ..self }
    }

    /// Starts at this sequence.
    #[must_use]
    pub fn start_sequence(self, sequence: u64) -> Self {
        let opt_start_seq = Some(sequence.max(1));
        Self { opt_start_seq, ..self.deliver_policy(DeliverPolicy::ByStartSequence) }
    }

    /// Starts at the first message stored at or after `time`.
    #[must_use]
    pub fn start_time(self, time: Timestamp) -> Self {
        Self { opt_start_time: Some(time), ..self.deliver_policy(DeliverPolicy::ByStartTime) }
    }

    /// Adds a pair to [`metadata`](field@Self::metadata).
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// A message that uses up `max_deliver`, or is terminated, is published to
    /// `PREFIX.<its subject>`, for another stream to capture. Only gnatwire does this.
    #[must_use]
    pub fn dead_letter(self, prefix: impl Into<String>) -> Self {
        self.metadata("gnatwire.dead_letter", prefix)
    }

    /// At most one message of each key is in flight, in stream order, while other keys flow to any
    /// number of workers. Only gnatwire does this.
    #[must_use]
    pub fn order_by(self, key: OrderBy) -> Self {
        let value = match key {
            OrderBy::Subject => "subject".to_owned(),
            OrderBy::Tokens(at) => at.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
        };
        self.metadata("gnatwire.order_by", value)
    }
}

impl PurgeRequest {
    /// Every message, unless the setters narrow that.
    pub fn all() -> Self {
        Self::default()
    }

    setters! {
        filter: impl Into<String> => Some(filter.into());
        keep: u64 => Some(keep);
    }

    /// Removes only messages below `sequence`.
    #[must_use]
    pub fn below(self, sequence: u64) -> Self {
        Self { seq: Some(sequence), ..self }
    }
}
