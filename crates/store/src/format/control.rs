//! Control records: everything in a batch that is not a message.
//!
//! Each names the sequences that it touches, so replay may apply a batch's messages first and its
//! control records after, however they were interleaved.

use super::fields::{Fields, put_counted, put_numbers};
use crate::files::reserve::Need;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control<'a> {
    Remove {
        first: u64,
        count: u64,
    },
    Erase {
        seq: u64,
    },
    /// An empty filter stands for all subjects.
    Purge {
        below: u64,
        filter: &'a [u8],
    },
    Skip {
        first: u64,
        count: u64,
    },
    Lose {
        seq: u64,
        size: u64,
    },
    Note(&'a [u8]),
    /// Who the log's replicas are, in the words of whoever replicates it.
    Members(&'a [u8]),
}

impl<'a> Control<'a> {
    fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::Remove { first, count } => put_numbers(out, &[1, first, count]),
            Self::Erase { seq } => put_numbers(out, &[2, seq]),
            Self::Purge { below, filter } => {
                put_numbers(out, &[3, below]);
                put_counted(out, filter);
            }
            Self::Skip { first, count } => put_numbers(out, &[4, first, count]),
            Self::Lose { seq, size } => put_numbers(out, &[5, seq, size]),
            Self::Note(note) => {
                out.push(6);
                put_counted(out, note);
            }
            Self::Members(members) => {
                out.push(7);
                put_counted(out, members);
            }
        }
    }

    /// How deep into the reserve its batch may go.
    #[inline]
    pub(crate) fn need(self) -> Need {
        match self {
            Self::Purge { .. } => Need::Freeing,
            Self::Remove { .. } | Self::Erase { .. } | Self::Lose { .. } => Need::Removal,
            Self::Skip { .. } | Self::Note(_) | Self::Members(_) => Need::Routine,
        }
    }

    pub(crate) fn decode_all(bytes: &'a [u8]) -> Option<Vec<Self>> {
        let (mut fields, mut all) = (Fields(bytes), Vec::new());
        while let Some(tag) = fields.u8() {
            all.push(match tag {
                1 => Self::Remove { first: fields.number()?, count: fields.number()? },
                2 => Self::Erase { seq: fields.number()? },
                3 => Self::Purge { below: fields.number()?, filter: fields.counted()? },
                4 => Self::Skip { first: fields.number()?, count: fields.number()? },
                5 => Self::Lose { seq: fields.number()?, size: fields.number()? },
                6 => Self::Note(fields.counted()?),
                7 => Self::Members(fields.counted()?),
                _ => return None,
            });
        }
        Some(all)
    }
}

/// The control records of the open batch. Removals or skips of neighbours become one record.
#[derive(Debug, Default)]
pub(crate) struct Controls {
    bytes: Vec<u8>,
    run: Option<Control<'static>>,
}

impl Controls {
    /// The most that a run takes once encoded.
    const RUN_LEN: usize = 21;

    /// At least as many bytes as [`finish`](Self::finish) will give; 0 only if there are none.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() + self.run.map_or(0, |_| Self::RUN_LEN)
    }

    #[inline]
    pub(crate) fn push(&mut self, control: Control<'_>) {
        use Control::{Remove, Skip};
        if let (Some(Remove { first, count }), Remove { first: next, count: more })
        | (Some(Skip { first, count }), Skip { first: next, count: more }) =
            (&mut self.run, control)
            && *first + *count == next
        {
            *count += more;
            return;
        }
        self.finish();
        match control {
            Remove { first, count } => self.run = Some(Remove { first, count }),
            Skip { first, count } => self.run = Some(Skip { first, count }),
            other => other.encode(&mut self.bytes),
        }
    }

    pub(crate) fn finish(&mut self) -> &[u8] {
        if let Some(run) = self.run.take() {
            run.encode(&mut self.bytes);
        }
        &self.bytes
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        self.run = None;
    }
}
