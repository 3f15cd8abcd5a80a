//! What one replica of a group says to another.
//!
//! ```text
//! note = kind u8, fields as `encode` lists them
//! raft = type u8, incarnation, term, index, log term, commit, commit term, hint, reject u8, context,
//!        count u32, (term u64, length u32)*, the entries' bytes
//! ```
//!
//! Some fields that the library leaves empty are put to use:
//!
//! | Message | Field | Holds |
//! |---|---|---|
//! | Heartbeat | log term | The term at `commit`, or 0 if the leader no longer knows it |
//! | Heartbeat | index | The leader's own commit index |
//! | A heartbeat's response | hint | [`ABSTAINS`] and [`RETIRES`] |
//! | Heartbeat, append | hint | [`LEARNS`] |
//! | An append's acceptance | log term | The term at `index` |

use bytes::{BufMut, Bytes};
use raft::eraftpb::{Entry, Message, MessageType};

use super::fields::{put_len, put_numbers, put_sized};
use super::members::MAX_MEMBERS;
use super::{Malformed, Reader};

/// The most entries in one append.
pub(crate) const MAX_ENTRIES: usize = 4096;
const MAX_CONTEXT: usize = 32;
/// Why a follower should not be asked to lead.
pub(crate) const ABSTAINS: u64 = 1;
pub(crate) const RETIRES: u64 = 2;
/// The leader does not count the receiver's answers.
pub(crate) const LEARNS: u64 = 4;

/// The Raft messages that travel. Proposals, reads and snapshots never do.
const TYPES: [MessageType; 9] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgTimeoutNow,
];

/// The end of a log. The greater is the one that Raft prefers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tip {
    pub term: u64,
    pub index: u64,
}

/// A member's answer to a roll call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Report {
    pub term: u64,
    /// Whether it is sure to remember every term that it has seen.
    pub remembers: bool,
    pub tip: Tip,
    pub voters: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Note {
    /// `from` and `to` do not travel. Only a leader gives its incarnation.
    Raft {
        incarnation: u64,
        message: Message,
    },
    /// The leader has nothing more to say, and everything up to `index` is committed.
    Sleep {
        term: u64,
        index: u64,
    },
    /// A follower has not heard from its leader for a while.
    Nudge,
    /// The sender does not lead in this term, or in an earlier one.
    Resign {
        term: u64,
    },
    /// An abstaining replica asks what the others have.
    RollCall {
        nonce: u64,
    },
    Present {
        nonce: u64,
        report: Report,
    },
    /// An abstaining replica tells the leader to forget what it has acknowledged.
    Lost {
        nonce: u64,
    },
    /// The answer: it may vote again once it has the leader's log up to `tip`.
    Target {
        nonce: u64,
        term: u64,
        tip: Tip,
    },
    /// The receiver has `tip` as committed, and the leader's log does not have it.
    Diverged {
        term: u64,
        tip: Tip,
    },
    /// The receiver is neither a member nor wanted, as of this version of the placement.
    Removed {
        term: u64,
        version: u64,
    },
    Fill {
        term: u64,
        from_leader: bool,
        bytes: Bytes,
    },
    Repair {
        incarnation: u64,
        bytes: Bytes,
    },
}

impl Note {
    /// Appends to `head`, and returns the pieces of the frame. Long byte strings are not copied.
    pub(crate) fn encode(self, mut head: Vec<u8>) -> Vec<Bytes> {
        fn put<const N: usize>(out: &mut Vec<u8>, kind: u8, numbers: [u64; N]) {
            out.put_u8(kind);
            put_numbers(out, numbers);
        }
        let (out, mut pieces) = (&mut head, vec![Bytes::new()]);
        match self {
            Self::Raft { incarnation, message } => {
                put(out, 0, [incarnation]);
                put_raft(out, &message);
                pieces.extend(message.entries.into_iter().map(|entry| entry.data));
            }
            Self::Sleep { term, index } => put(out, 1, [term, index]),
            Self::Nudge => put(out, 2, []),
            Self::Resign { term } => put(out, 3, [term]),
            Self::RollCall { nonce } => put(out, 4, [nonce]),
            Self::Present { nonce, report } => {
                put(out, 5, [nonce, report.term, report.tip.term, report.tip.index]);
                out.put_u8(report.remembers.into());
                put_len(out, report.voters.len());
                report.voters.iter().for_each(|&id| out.put_u64_le(id));
            }
            Self::Lost { nonce } => put(out, 6, [nonce]),
            Self::Target { nonce, term, tip } => put(out, 7, [nonce, term, tip.term, tip.index]),
            Self::Diverged { term, tip } => put(out, 8, [term, tip.term, tip.index]),
            Self::Removed { term, version } => put(out, 9, [term, version]),
            Self::Fill { term, from_leader, bytes } => {
                put(out, 10, [term]);
                out.put_u8(from_leader.into());
                pieces.push(bytes);
            }
            Self::Repair { incarnation, bytes } => {
                put(out, 11, [incarnation]);
                pieces.push(bytes);
            }
        }
        pieces[0] = head.into();
        pieces
    }

    pub(crate) fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let from = &mut Reader(bytes);
        let tip = |from: &mut Reader| Ok(Tip { term: from.count()?, index: from.count()? });
        let note = match from.u8()? {
            0 => Self::Raft { incarnation: from.count()?, message: read_raft(from)? },
            1 => Self::Sleep { term: from.count()?, index: from.count()? },
            2 => Self::Nudge,
            3 => Self::Resign { term: from.count()? },
            4 => Self::RollCall { nonce: from.u64()? },
            5 => {
                let (nonce, term, tip) = (from.u64()?, from.count()?, tip(from)?);
                let remembers = from.flag()?;
                let count = Some(from.len()?).filter(|&n| n <= MAX_MEMBERS).ok_or(Malformed)?;
                let voters = (0..count).map(|_| from.u64()).collect::<Result<_, _>>()?;
                Self::Present { nonce, report: Report { term, remembers, tip, voters } }
            }
            6 => Self::Lost { nonce: from.u64()? },
            7 => Self::Target { nonce: from.u64()?, term: from.count()?, tip: tip(from)? },
            8 => Self::Diverged { term: from.count()?, tip: tip(from)? },
            9 => Self::Removed { term: from.count()?, version: from.u64()? },
            10 => Self::Fill { term: from.count()?, from_leader: from.flag()?, bytes: from.rest() },
            11 => Self::Repair { incarnation: from.count()?, bytes: from.rest() },
            _ => return Err(Malformed),
        };
        from.end(note)
    }
}

fn put_raft(out: &mut Vec<u8>, m: &Message) {
    let kind = TYPES.iter().zip(0..).find(|(kind, _)| **kind == m.get_msg_type());
    out.put_u8(kind.map_or(u8::MAX, |(_, code)| code));
    put_numbers(out, [m.term, m.index, m.log_term, m.commit, m.commit_term, m.reject_hint]);
    out.put_u8(m.reject.into());
    put_sized(out, &m.context);
    put_len(out, m.entries.len());
    for entry in &m.entries {
        out.put_u64_le(entry.term);
        put_len(out, entry.data.len());
    }
}

/// Refuses what the library would take for a local message, or for a log whose terms fall.
fn read_raft(from: &mut Reader) -> Result<Message, Malformed> {
    let mut m = Message::default();
    m.set_msg_type(*TYPES.get(usize::from(from.u8()?)).ok_or(Malformed)?);
    (m.term, m.index, m.log_term) = (from.count()?, from.count()?, from.count()?);
    (m.commit, m.commit_term, m.reject_hint) = (from.count()?, from.count()?, from.count()?);
    (m.reject, m.context) = (from.flag()?, from.sized(MAX_CONTEXT)?);
    let most = if m.get_msg_type() == MessageType::MsgAppend { MAX_ENTRIES } else { 0 };
    let count = Some(from.len()?).filter(|&count| count <= most).ok_or(Malformed)?;
    if m.term == 0 {
        return Err(Malformed);
    }
    let mut heads = Reader(from.take(count * 12)?);
    let mut least_term = m.log_term.max(1);
    for index in (m.index + 1..).take(count) {
        let (term, data) = (heads.count()?, from.take(heads.len()?)?);
        if !(least_term..=m.term).contains(&term) {
            return Err(Malformed);
        }
        least_term = term;
        m.entries.push(Entry { index, term, data, ..Entry::default() });
    }
    Ok(m)
}
