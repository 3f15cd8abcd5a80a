//! What is reported of priority groups.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::json::policy::policy;

/// A client now gets all of a consumer's messages.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GroupPinned {
    /// The stream's account.
    pub account: String,
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The priority group.
    pub group: String,
    /// The id that the client was given.
    pub pinned_id: String,
}

impl Event for GroupPinned {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_group_pinned";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.PINNED.{}.{}", self.stream, self.consumer)
    }
}

policy! {
    /// Why a client lost its pin.
    #[non_exhaustive]
    UnpinReason {
        /// Somebody asked for that.
        #[default]
        Admin = "admin",
        /// It did not pull within `priority_timeout`.
        Timeout = "timeout",
    }
}

/// A client has lost its pin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GroupUnpinned {
    /// The stream's account.
    pub account: String,
    /// The stream.
    pub stream: String,
    /// The consumer.
    pub consumer: String,
    /// The priority group.
    pub group: String,
    /// Why.
    pub reason: UnpinReason,
}

impl Event for GroupUnpinned {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.consumer_group_unpinned";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.CONSUMER.UNPINNED.{}.{}", self.stream, self.consumer)
    }
}
