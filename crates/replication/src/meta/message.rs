//! What the servers' councils tell each other. Any message may be lost, or come twice.

use bytes::Bytes;
use gnatwire_jetstream_api::{ApiError, StreamConfig, StreamInfo};
use serde::{Deserialize, Serialize};

use super::record::Spec;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// For the metadata leader, and repeated until the catalog shows it.
    Report(Report),
    /// The catalog cannot adopt this lone stream.
    Refused {
        id: u128,
        why: String,
    },
    /// A request that the leader may have missed. Its bytes follow the message.
    Forward {
        account: String,
        claim: Claim,
    },
    /// The request with this digest was made in the sender's cluster.
    Origin(u64),
    /// What the streams that the sender leads hold, in the accounts that have limits.
    Holdings(Vec<Holding>),
    Ask {
        ticket: u64,
        question: Question,
    },
    Answer {
        ticket: u64,
        answer: Answer,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    /// A stream's group has just the servers that this version of its siting wants.
    Arrived { id: u128, version: u64 },
    /// The sender has deleted its replica, as this version said.
    Cleared { id: u128, version: u64 },
    /// The sender had this stream before it joined.
    Adopt { id: u128, spec: Box<Spec> },
}

/// When the receiver of a forwarded request is to answer it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub if_unseen: bool,
    /// If it had the request, and left it to another server.
    pub if_dropped: bool,
}

/// A stream's id, bytes and number of consumers.
pub(super) type Holding = (u128, u64, u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Question {
    /// The infos of those of these streams that the receiver leads.
    Infos(Vec<u128>),
    /// What the account's streams hold that the receiver leads, and its count of requests.
    Holdings(String),
    /// For a stream's leader: whether its consumers allow this config.
    Check { id: u128, config: Box<StreamConfig> },
    /// For a stream's leader: its info, once the catalog has reached `index` and the stream follows
    /// that. With `awaits_replicas` it first gives new replicas a moment to be filled.
    Running { id: u128, index: u64, awaits_replicas: bool },
    /// Answered once the catalog has reached `index`, and the receiver's replica has gone.
    Cleared { id: u128, index: u64, account: String },
    /// Answered once the receiver has the marks that these servers set for this ticket.
    Sees { account: String, servers: Vec<String> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Infos(Vec<StreamInfo>),
    Holdings { streams: Vec<Holding>, requests: u64, errors: u64 },
    Checked(Result<(), ApiError>),
    Running(Box<Result<StreamInfo, ApiError>>),
    Cleared,
    Seen,
}

impl Message {
    /// One line of JSON, and then `tail`.
    pub(super) fn encode(&self, tail: &[u8]) -> Bytes {
        // Every key is text, so this cannot fail.
        let mut bytes = serde_json::to_vec(self).unwrap_or_default();
        bytes.push(b'\n');
        bytes.extend_from_slice(tail);
        bytes.into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        Some((serde_json::from_slice(parts.next()?).ok()?, parts.next()?))
    }
}
