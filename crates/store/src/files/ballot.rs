//! The ballot: what a replica has promised in elections. It lies beside its log's directory, so that
//! it outlives a log that is set aside or kept in memory.

use std::io;
use std::path::PathBuf;

use super::reserve::Need;
use super::shared::Shared;
use super::{if_present, read_up_to};
use crate::format::fields::Fields;
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};
use crate::{DiskFile, LogId};

const COPIES: [u64; 2] = [0, 512];
const COPY_LEN: u64 = STAMP_LEN as u64 + 22;

/// What a replica has promised in elections, and whether it may take part in them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ballot {
    /// The latest term that it has seen.
    pub term: u64,
    /// Whom it voted for in that term, or 0.
    pub vote: u64,
    /// Whether its log can be trusted to hold all that it has acknowledged.
    pub standing: Standing,
    /// Whether it is its log's only voter. Opening then gives up nothing that a single server would keep.
    pub alone: bool,
}

/// Whether a replica's log can be trusted to hold all that it has acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    /// It can.
    Sound,
    /// It is new, or may have lost something. It must not help to elect a leader until it has caught up.
    #[default]
    Abstains,
}

/// What a ballot's file holds.
pub(crate) enum Found {
    Nothing,
    Damaged,
    Intact(Ballot),
}

impl Ballot {
    fn encode(self, id: LogId) -> Vec<u8> {
        let flags = [u8::from(self.standing == Standing::Sound), u8::from(self.alone)];
        let fields = [&self.term.to_le_bytes()[..], &self.vote.to_le_bytes(), &flags].concat();
        [Magic::Ballot.stamp(id), sealed(fields)].concat()
    }

    fn decode(copy: &[u8], id: LogId) -> Option<Self> {
        Magic::Ballot.read(copy).filter(|&(_, owner)| owner == id)?;
        let mut fields = Fields(unsealed(copy.get(STAMP_LEN..)?)?);
        Some(Self {
            term: fields.u64()?,
            vote: fields.u64()?,
            standing: if fields.u8()? == 1 { Standing::Sound } else { Standing::Abstains },
            alone: fields.u8()? == 1,
        })
    }
}

fn path(shared: &Shared, id: LogId) -> PathBuf {
    shared.path.join(format!("{id}.ballot"))
}

fn read_copy(file: &dyn DiskFile, at: u64, id: LogId) -> io::Result<Option<Ballot>> {
    Ok(Ballot::decode(&read_up_to(file, at, COPY_LEN)?, id))
}

pub(crate) fn read(shared: &Shared, id: LogId) -> io::Result<Found> {
    let Some(file) = if_present(shared.insisting(|disk| disk.open(&path(shared, id))))? else {
        return Ok(Found::Nothing);
    };
    let ballot = read_copy(&*file, COPIES[0], id)?.or(read_copy(&*file, COPIES[1], id)?);
    Ok(ballot.map_or(Found::Damaged, Found::Intact))
}

/// Writes one copy at a time, a damaged one first, so that one is always intact.
pub(crate) fn write(shared: &Shared, id: LogId, ballot: Ballot) -> io::Result<()> {
    let create = || shared.insisting(|disk| disk.create(&path(shared, id)));
    let (file, bytes) = (shared.reserve.draw(Need::Freeing, create)?, ballot.encode(id));
    let (is_new, mut order) = (file.size()? < COPIES[1] + COPY_LEN, COPIES);
    if is_new {
        shared.sync_dir(&shared.path)?;
    }
    if read_copy(&*file, COPIES[1], id)?.is_none() {
        order.reverse();
    }
    for at in order {
        shared.reserve.draw(Need::Freeing, || file.write_at(at, &bytes))?;
        file.sync()?;
    }
    shared.restock_spares();
    Ok(())
}

pub(crate) fn remove(shared: &Shared, id: LogId) -> io::Result<()> {
    if_present(shared.disk.remove(&path(shared, id))).map(drop)
}
