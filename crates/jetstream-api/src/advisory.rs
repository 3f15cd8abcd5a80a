//! Advisories and metrics, published under `$JS.EVENT`.
//!
//! ```
//! use gnatwire_jetstream_api::advisory::{Action, Advisory, Event, StreamAction};
//!
//! let mut event = StreamAction::default();
//! event.stream = "ORDERS".into();
//! event.action = Action::Delete;
//! assert_eq!(event.subject(), "$JS.EVENT.ADVISORY.STREAM.DELETED.ORDERS");
//! let advisory = Advisory::new("a unique id", jiff::Timestamp::UNIX_EPOCH, event);
//! assert_eq!(advisory.kind, "io.nats.jetstream.advisory.v1.stream_action");
//! ```

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field;
use crate::json::policy::policy;

mod backup;
mod batch;
mod cluster;
mod priority;

pub use backup::{RestoreComplete, RestoreCreate, SnapshotComplete, SnapshotCreate};
pub use batch::{AbandonReason, BatchAbandoned};
pub use cluster::{
    ConsumerLeaderElected, ConsumerQuorumLost, DomainLeaderElected, ServerRemoved,
    StreamLeaderElected, StreamQuorumLost,
};
pub use priority::{GroupPinned, GroupUnpinned, UnpinReason};

/// Something that the server reports.
pub trait Event: Serialize {
    /// The `type` of its advisory.
    const TYPE: &'static str;

    /// Where its advisory is published.
    fn subject(&self) -> String;
}

/// An event as it is published.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Advisory<E> {
    /// [`Event::TYPE`].
    #[serde(rename = "type")]
    pub kind: String,
    /// Unique to this advisory.
    pub id: String,
    /// When it happened.
    #[serde(with = "field::time")]
    pub timestamp: Timestamp,
    /// The JetStream domain in which it did.
    #[serde(default, with = "field::text", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub event: E,
}

impl<E: Event> Advisory<E> {
    /// Gives `event` its type, id and time.
    pub fn new(id: impl Into<String>, timestamp: Timestamp, event: E) -> Self {
        Self { kind: E::TYPE.to_owned(), id: id.into(), timestamp, domain: None, event }
    }
}

policy! {
    /// What was done to a stream or consumer.
    #[non_exhaustive]
    Action {
        /// It was created.
        #[default]
        Create = "create",
        /// It was deleted.
        Delete = "delete",
        /// Its settings were changed.
        Modify = "modify",
    }
}

impl Action {
    fn token(self) -> &'static str {
        match self {
            Self::Create => "CREATED",
            Self::Delete => "DELETED",
            Self::Modify => "UPDATED",
        }
    }
}

/// A stream was created, updated or deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamAction {
    /// The stream.
    pub stream: String,
    /// What was done.
    pub action: Action,
}

impl Event for StreamAction {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.stream_action";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.{}.{}", self.action.token(), self.stream)
    }
}

/// A consumer was created or deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerAction {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// What was done.
    pub action: Action,
}

impl Event for ConsumerAction {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_action";

    fn subject(&self) -> String {
        format!(
            "$JS.EVENT.ADVISORY.CONSUMER.{}.{}.{}",
            self.action.token(),
            self.stream,
            self.consumer
        )
    }
}

/// A consumer was paused, or has resumed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConsumerPause {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// Whether it is paused now.
    pub paused: bool,
    /// When the pause ends.
    #[serde(with = "field::time_or_zero")]
    pub pause_until: Option<Timestamp>,
}

impl Event for ConsumerPause {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_pause";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.PAUSE.{}.{}", self.stream, self.consumer)
    }
}

/// A message used up its deliveries without being acknowledged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MaxDeliveries {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The message.
    pub stream_seq: u64,
    /// How often the message was delivered.
    pub deliveries: u64,
}

impl Event for MaxDeliveries {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.max_deliver";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{}.{}", self.stream, self.consumer)
    }
}

/// A client asked for a message to be delivered again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Nak {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The delivery.
    pub consumer_seq: u64,
    /// The message.
    pub stream_seq: u64,
    /// How often the message was delivered.
    pub deliveries: u64,
}

impl Event for Nak {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.nak";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.MSG_NAKED.{}.{}", self.stream, self.consumer)
    }
}

/// A message will not be delivered again, though it was not acknowledged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Terminated {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The delivery.
    pub consumer_seq: u64,
    /// The message.
    pub stream_seq: u64,
    /// How often the message was delivered.
    pub deliveries: u64,
    /// Why.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Event for Terminated {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.terminated";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.{}.{}", self.stream, self.consumer)
    }
}

/// A sampled acknowledgement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AckMetric {
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The delivery.
    pub consumer_seq: u64,
    /// The message.
    pub stream_seq: u64,
    /// The time from delivery to acknowledgement.
    #[serde(with = "field::nanoseconds")]
    pub ack_time: Duration,
    /// How often the message was delivered.
    pub deliveries: u64,
}

impl Event for AckMetric {
    const TYPE: &'static str = "io.nats.jetstream.metric.v1.consumer_ack";

    fn subject(&self) -> String {
        format!("$JS.EVENT.METRIC.CONSUMER.ACK.{}.{}", self.stream, self.consumer)
    }
}

/// An API request was answered.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ApiAudit {
    /// The answering server's name.
    pub server: String,
    /// Who asked.
    pub client: ClientInfo,
    /// The request's subject.
    pub subject: String,
    /// The request's body.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The answer.
    pub response: String,
}

impl Event for ApiAudit {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.api_audit";

    fn subject(&self) -> String {
        "$JS.EVENT.ADVISORY.API".to_owned()
    }
}

/// Who made an API request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClientInfo {
    /// The client's account.
    #[serde(rename = "acc", with = "field::text", skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The account whose service it used, if it came through an import.
    #[serde(rename = "svc", with = "field::text", skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// Its address.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Its connection's id.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// Its user.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The name that it gave itself.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The server that it is connected to.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The kind of connection, such as `Client`.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

/// API requests were dropped because too many were waiting.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ApiLimitReached {
    /// The server's name.
    pub server: String,
    /// How many.
    pub dropped: u64,
}

impl Event for ApiLimitReached {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.api_limit_reached";

    fn subject(&self) -> String {
        "$JS.EVENT.ADVISORY.API.LIMIT_REACHED".to_owned()
    }
}

/// A server's disk is full.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OutOfStorage {
    /// The server's name.
    pub server: String,
    /// The server's id.
    pub server_id: String,
    /// The stream that found it so.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// The server's cluster.
    pub cluster: String,
}

impl Event for OutOfStorage {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.server_out_of_space";

    fn subject(&self) -> String {
        "$JS.EVENT.ADVISORY.SERVER.OUT_OF_STORAGE".to_owned()
    }
}
