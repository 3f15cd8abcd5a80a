//! What a server says of itself with every beat, and what has been heard of the others.

use std::collections::BTreeMap;

use gnatwire_jetstream_api::StorageKind;
use gnatwire_store::Time;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Beacon {
    /// Differs from one start to the next.
    pub run: u64,
    pub cluster: String,
    /// In lower case.
    pub tags: Vec<String>,
    /// Its metadata group.
    pub group: Option<Mark>,
    /// While it has none, the server that it would have found one.
    pub backs: Option<String>,
    pub leads_metadata: bool,
    /// It is about to stop, and takes no new replica.
    pub is_retiring: bool,
    pub memory: Space,
    pub file: Space,
    /// How many streams with several replicas it leads.
    pub leads: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Space {
    pub limit: u64,
    pub used: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub number: u64,
    pub stage: Stage,
    /// The founders, the first of whom proposed it; and later the voters, if this server is one.
    pub voters: Vec<String>,
}

/// How far a metadata group has come, by one server's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The log is empty.
    Founding,
    /// It has had a leader.
    Begun,
    /// It has records.
    Settled,
    /// It has had streams.
    InUse,
}

impl Beacon {
    pub(super) fn space(&self, storage: StorageKind) -> Space {
        if storage == StorageKind::Memory { self.memory } else { self.file }
    }

    pub(super) fn group_number(&self) -> Option<u64> {
        self.group.as_ref().map(|mark| mark.number)
    }
}

/// The servers that are alive. [`Peers`](crate::Peers) bounds their number.
#[derive(Debug)]
pub(super) struct Roll {
    pub me: String,
    pub mine: Beacon,
    pub others: BTreeMap<String, Beacon>,
    /// When a server last came, or this one started.
    pub last_arrival: Time,
}

impl Roll {
    /// This server, and those of its metadata group.
    pub(super) fn fellows(&self) -> impl Iterator<Item = (&String, &Beacon)> {
        let mine = self.mine.group_number();
        let others = self.others.iter().filter(move |(_, it)| it.group_number() == mine);
        others.chain([(&self.me, &self.mine)])
    }

    pub(super) fn fellow(&self, name: &str) -> Option<&Beacon> {
        let beacon = if name == self.me { Some(&self.mine) } else { self.others.get(name) };
        beacon.filter(|beacon| beacon.group_number() == self.mine.group_number())
    }

    pub(super) fn is_alive(&self, name: &str) -> bool {
        self.fellow(name).is_some()
    }

    /// Those of `names` that are alive.
    pub(super) fn alive<'a>(&self, names: &'a [String]) -> impl Iterator<Item = &'a String> {
        names.iter().filter(|name| self.is_alive(name))
    }

    /// A server that has another metadata group with records, as this one has.
    pub(super) fn rival(&self) -> Option<&str> {
        let settled = |it: &Beacon| {
            it.group.as_ref().filter(|mark| mark.stage >= Stage::Settled).map(|mark| mark.number)
        };
        let mine = settled(&self.mine)?;
        let rival = self.others.iter().find(|(_, it)| settled(it).is_some_and(|it| it != mine));
        rival.map(|(name, _)| name.as_str())
    }
}
