//! What the metadata log holds: the whole new record of one stream or one server at a time.
//!
//! A note is the index of its batch in 8 bytes, and a [`Change`] as JSON. A checkpoint has the last
//! note for each stream and each server.

use gnatwire_jetstream::seam::Entry;
use gnatwire_jetstream_api::{self as api, StreamConfig};
use gnatwire_store::{BadNote, LogId, Time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Change {
    /// Without a `spec` it is a tombstone, which goes when nobody is left to confirm it.
    Stream {
        id: u128,
        spec: Option<Box<Spec>>,
        siting: Box<Siting>,
    },
    Server {
        name: String,
        member: Member,
    },
}

/// An [`Entry`] without its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Spec {
    pub account: String,
    pub created: u64,
    pub revision: u64,
    pub config: StreamConfig,
}

/// Where a stream is. Every list is of servers' names, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Siting {
    /// Rises with every change of `wanted`.
    pub version: u64,
    /// The group's founders, or the voters that its leader has last reported.
    pub members: Vec<String>,
    pub wanted: Vec<String>,
    /// Those that run a replica: the members, and all that have been wanted since.
    pub holders: Vec<String>,
    /// Those that are to delete their replica, and have not confirmed it.
    pub leaving: Vec<String>,
    pub preferred: Option<String>,
    /// Whether it has had a leader, so that empty replicas have lost something.
    pub has_begun: bool,
    /// What cancelling the move that is under way would go back to.
    pub before_move: Option<BeforeMove>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BeforeMove {
    pub wanted: Vec<String>,
    pub placement: Option<api::Placement>,
}

/// A server of the metadata group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Member {
    pub revision: u64,
    pub cluster: String,
    pub tags: Vec<String>,
    pub standing: Standing,
    /// The run in which it was removed. In a later one it is admitted again.
    pub run: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    #[default]
    Admitted,
    /// It has been removed, and stays in the group until it has handed its replicas on.
    Leaving,
    Removed,
}

impl Change {
    pub(super) fn stream(entry: &Entry, siting: Siting) -> Self {
        Self::Stream { id: entry.id.0, spec: Some(Box::new(entry.into())), siting: siting.into() }
    }

    pub(super) fn key(&self) -> Vec<u8> {
        match self {
            Self::Stream { id, .. } => [&b"s"[..], &id.to_be_bytes()].concat(),
            Self::Server { name, .. } => [b"m", name.as_bytes()].concat(),
        }
    }

    /// Whether it leaves nothing to remember.
    pub(super) fn forgets(&self) -> bool {
        matches!(self, Self::Stream { spec: None, siting, .. } if siting.leaving.is_empty())
    }

    pub(super) fn encode(&self, index: u64) -> Vec<u8> {
        let mut note = index.to_le_bytes().to_vec();
        // A `Vec` takes any bytes, and every key is text.
        let _ = serde_json::to_writer(&mut note, self);
        note
    }

    pub(super) fn decode(note: &[u8]) -> Result<(u64, Self), BadNote> {
        let (index, json) =
            note.split_first_chunk().ok_or_else(|| BadNote::new("a record is cut short"))?;
        Ok((u64::from_le_bytes(*index), serde_json::from_slice(json).map_err(BadNote::new)?))
    }
}

impl Spec {
    pub(super) fn into_entry(self, id: LogId) -> Entry {
        let Self { account, created, revision, config } = self;
        Entry { id, account, created: Time(created), revision, config }
    }
}

impl From<&Entry> for Spec {
    fn from(entry: &Entry) -> Self {
        let Entry { account, created, revision, config, .. } = entry.clone();
        Self { account, created: created.0, revision, config }
    }
}

impl Siting {
    /// That of a new stream, which `founders` start.
    pub(super) fn new(version: u64, founders: Vec<String>, wanted: Vec<String>) -> Self {
        let members = sorted(founders);
        Self { holders: members.clone(), members, ..Self::default() }.wanting(version, wanted)
    }

    pub(super) fn wanting(mut self, version: u64, wanted: Vec<String>) -> Self {
        (self.version, self.wanted) = (version, sorted(wanted));
        self.holders = sorted([self.holders, self.wanted.clone()].concat());
        self.leaving.retain(|name| !self.wanted.contains(name));
        self.preferred.take_if(|name| !self.wanted.contains(name));
        self
    }

    /// Whether the group is known to have just the servers that are wanted.
    pub(super) fn has_arrived(&self) -> bool {
        let is_there = self.members == self.wanted && self.holders == self.wanted;
        is_there && self.has_begun && self.before_move.is_none()
    }

    /// As it is once that is so.
    pub(super) fn arrived(mut self) -> Self {
        let gone = self.holders.into_iter().filter(|name| !self.wanted.contains(name));
        self.leaving = sorted(gone.chain(self.leaving).collect());
        (self.members, self.holders) = (self.wanted.clone(), self.wanted.clone());
        (self.before_move, self.has_begun) = (None, true);
        self
    }

    /// As it is once the stream has been deleted.
    pub(super) fn ended(self, version: u64) -> Self {
        self.wanting(version, Vec::new()).arrived()
    }
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names.dedup();
    names
}

/// Whether `name` is among `names`.
pub(super) fn lists(names: &[String], name: &str) -> bool {
    names.iter().any(|it| it == name)
}
