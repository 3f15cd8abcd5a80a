//! What is reported of atomic batches.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::json::policy::policy;

policy! {
    /// Why a batch was dropped.
    #[non_exhaustive]
    AbandonReason {
        /// Nothing more came for it in time.
        #[default]
        Timeout = "timeout",
        /// It had too many messages or bytes.
        Large = "large",
        /// One of its messages was missing.
        Incomplete = "incomplete",
        /// It needs a newer server.
        Unsupported = "unsupported",
    }
}

/// An atomic batch was dropped before its commit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BatchAbandoned {
    /// The stream.
    pub stream: String,
    /// The batch's id.
    pub batch: String,
    /// Why.
    pub reason: AbandonReason,
}

impl Event for BatchAbandoned {
    const TYPE: &'static str = "io.nats.jetstream.advisory.v1.stream_batch_abandoned";

    fn subject(&self) -> String {
        format!("$JS.EVENT.ADVISORY.STREAM.BATCH_ABANDONED.{}", self.stream)
    }
}
