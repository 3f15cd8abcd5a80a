//! A group's membership, which is a record in its log.
//!
//! ```text
//! membership = format u8, incarnation u64, version u64, voters, learners, wanted
//! servers    = count u32, (length u32, name)*
//! ```

use std::collections::BTreeMap;

use bytes::Bytes;

use super::fields::{put_len, put_numbers, put_sized};
use super::packet::MAX_NAME;
use super::{Malformed, Reader};
use crate::peers::server_id;

const FORMAT: u8 = 1;
/// The most servers in one list.
pub(crate) const MAX_MEMBERS: usize = 1024;

/// Names by id.
pub(crate) type Servers = BTreeMap<u64, String>;

pub(crate) fn servers<'a>(names: impl IntoIterator<Item = &'a String>) -> Servers {
    let names = names.into_iter().filter(|name| name.len() <= MAX_NAME).take(MAX_MEMBERS);
    names.map(|name| (server_id(name), name.clone())).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Membership {
    /// The term in which the group was founded on empty logs; 0 until that is logged.
    pub incarnation: u64,
    /// That of the placement which `wanted` is from.
    pub version: u64,
    pub voters: Servers,
    pub learners: Servers,
    pub wanted: Servers,
}

impl Membership {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = vec![FORMAT];
        put_numbers(&mut out, [self.incarnation, self.version]);
        for servers in [&self.voters, &self.learners, &self.wanted] {
            put_len(&mut out, servers.len());
            servers.values().for_each(|name| put_sized(&mut out, name.as_bytes()));
        }
        out
    }

    /// It has a voter, and no server in both roles.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut from = Reader(Bytes::copy_from_slice(bytes));
        if from.u8()? != FORMAT {
            return Err(Malformed);
        }
        let (incarnation, version) = (from.count()?, from.u64()?);
        let (voters, learners) = (read_servers(&mut from)?, read_servers(&mut from)?);
        let wanted = read_servers(&mut from)?;
        if voters.is_empty() || learners.keys().any(|id| voters.contains_key(id)) {
            return Err(Malformed);
        }
        from.end(Self { incarnation, version, voters, learners, wanted })
    }

    /// Voters and learners.
    pub(crate) fn all(&self) -> impl Iterator<Item = (u64, &str)> {
        self.voters.iter().chain(&self.learners).map(|(&id, name)| (id, name.as_str()))
    }

    pub(crate) fn contains(&self, id: u64) -> bool {
        self.voters.contains_key(&id) || self.learners.contains_key(&id)
    }
}

fn read_servers(from: &mut Reader) -> Result<Servers, Malformed> {
    let count = Some(from.len()?).filter(|&count| count <= MAX_MEMBERS).ok_or(Malformed)?;
    let read = |_| {
        let name = String::from_utf8(from.sized(MAX_NAME)?.into()).map_err(|_| Malformed)?;
        Ok((server_id(&name), name))
    };
    (0..count).map(read).collect()
}
