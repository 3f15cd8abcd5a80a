//! The requests, responses and errors of the JetStream API, as nats-server 2.14 has them on the
//! wire. They need no I/O and no runtime. The feature `client` adds the module `client`, a typed
//! client for a server in the same process.
//!
//! | To | Use |
//! |---|---|
//! | Describe a stream or consumer | [`StreamConfig`], [`ConsumerConfig`], [`StreamInfo`], [`ConsumerInfo`] |
//! | Read a request | [`read_request`], [`PullRequest::parse`], [`AckSubject::parse`] |
//! | Answer it | [`ResponseKind`], [`PubAck`], [`Status`], [`ErrorCode`] |
//! | Read an answer | [`read_response`] |
//! | Name a header, or report an event | [`header`], [`advisory`] |
//!
//! Where the wire has 0, -1, an empty string or the year 1 for "none", these types have `None`.
//! Structs may gain fields: start from `Default` and set what you need. Policies may gain variants, as
//! nats-server's do.
//!
//! ```
//! use gnatwire_jetstream_api::{ErrorCode, StreamRequest, read_request};
//!
//! let request: StreamRequest = read_request(br#"{"name":"ORDERS","max_msgs":-1}"#, true)?;
//! assert_eq!(request.config.max_msgs, None);
//!
//! let error = read_request::<StreamRequest>(br#"{"max_mgs":5}"#, true).unwrap_err();
//! assert!(error.is(ErrorCode::InvalidJson));
//! assert_eq!(error.description, r#"invalid JSON: json: unknown field "max_mgs""#);
//! # Ok::<(), gnatwire_jetstream_api::ApiError>(())
//! ```

mod account;
mod ack_subject;
pub mod advisory;
#[cfg(feature = "client")]
pub mod client;
mod cluster;
mod consumer;
mod duration_text;
mod error;
mod error_table;
pub mod header;
mod json;
mod negative;
mod page;
mod pub_ack;
mod request;
mod response;
mod setters;
mod status;
mod stream;

pub use account::{AccountInfo, AccountLimits, ApiStats, TierInfo};
pub use ack_subject::AckSubject;
pub use cluster::{
    AccountPurged, ClusterInfo, MoveRequest, PeerInfo, RemovePeerRequest, RemoveServerRequest,
    StepDownRequest,
};
pub use consumer::config::{
    AckLimit, AckPolicy, ConsumerConfig, DeliverPolicy, PriorityPolicy, ReplayPolicy,
};
pub use consumer::info::{
    ConsumerInfo, ConsumerList, ConsumerNames, PriorityGroupState, SequenceInfo,
};
pub use consumer::pull::{PullError, PullRequest};
pub use consumer::requests::{
    ConsumerAction, ConsumerListRequest, ConsumerRequest, ConsumerReset, PauseRequest, Paused,
    ResetRequest, UnpinRequest,
};
#[doc(hidden)]
pub use duration_text::DurationText;
pub use error::ApiError;
pub use error_table::ErrorCode;
pub use jiff::Timestamp;
pub use page::Page;
pub use pub_ack::PubAck;
#[doc(hidden)]
pub use pub_ack::{BatchFlow, PubAckWriter};
pub use request::{MAX_REQUEST_BYTES, Request, is_empty_request, read_request};
pub use response::{ResponseKind, Success, read_response};
pub use setters::OrderBy;
pub use status::Status;
pub use stream::backup::{RestoreBegun, Snapshot, SnapshotRequest};
pub use stream::config::{
    Compression, ConsumerLimits, Discard, ExternalStream, PersistMode, Placement, Republish,
    Retention, SourceConsumer, StorageKind, StreamConfig, StreamSource, SubjectTransform,
};
pub use stream::info::{
    LostData, SourceInfo, StreamCreated, StreamInfo, StreamInfoPage, StreamList, StreamNames,
    StreamState,
};
pub use stream::requests::{
    DeleteMessageRequest, GetMessageRequest, MessageRecord, MessageResponse, PurgeRequest, Purged,
    StreamInfoRequest, StreamListRequest, StreamRequest,
};

/// The API level of nats-server 2.14, whose wire format this is.
pub const API_LEVEL: u32 = 4;
