//! A table of small values that is part of a stream's log: where each source has got to, when each
//! schedule is due, and how far each fast batch is.
//!
//! A record is [`TAG`], the key's length (one byte), the key, and the value: 64-bit numbers, or
//! none if the key is removed. A checkpoint has each value under [`TAG`] and its key.

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_store::{BadNote, Store};
use smallvec::SmallVec;

pub(super) const TAG: u8 = b'M';

/// Whose a mark is. This is the first byte of its key.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(super) enum Kind {
    FastBatch = b'b',
    Feed = b'f',
    Schedule = b's',
}

type Key = SmallVec<[u8; 16]>;
type Value = SmallVec<[u64; 2]>;

#[derive(Debug, Default)]
pub(super) struct Marks {
    values: BTreeMap<Key, Value>,
    /// The keys that have changed since the last checkpoint.
    unsaved: BTreeSet<Key>,
}

fn key(kind: Kind, name: &[u8]) -> Key {
    [kind as u8].into_iter().chain(name.iter().copied()).collect()
}

fn bytes(value: &[u64]) -> impl Iterator<Item = u8> {
    value.iter().flat_map(|number| number.to_le_bytes())
}

fn numbers(bytes: &[u8]) -> Result<Value, BadNote> {
    let (numbers, []) = bytes.as_chunks() else { return Err(malformed()) };
    Ok(numbers.iter().copied().map(u64::from_le_bytes).collect())
}

fn malformed() -> BadNote {
    BadNote::new("a mark has a record of the wrong length")
}

impl Marks {
    pub(super) fn get(&self, kind: Kind, name: &[u8]) -> &[u64] {
        self.values.get(&key(kind, name)).map_or(&[], |value| value)
    }

    /// The names and values of one kind.
    pub(super) fn of(&self, kind: Kind) -> impl Iterator<Item = (&[u8], &[u64])> {
        let from = self.values.range(key(kind, &[])..);
        from.map_while(move |(key, value)| Some((key.strip_prefix(&[kind as u8])?, &value[..])))
    }

    /// Sets a mark in the open batch. A name has under 255 bytes, and an empty value removes it.
    pub(super) fn set(&mut self, kind: Kind, name: &[u8], value: &[u64], store: &mut Store) {
        let key = key(kind, name);
        if self.values.get(&key).map_or(&[][..], |old| old) != value {
            let head = [TAG, key.len() as u8].into_iter().chain(key.iter().copied());
            store.note(&head.chain(bytes(value)).collect::<SmallVec<[u8; 128]>>());
            self.put(key, value.into());
        }
    }

    fn put(&mut self, key: Key, value: Value) {
        self.unsaved.insert(key.clone());
        if value.is_empty() {
            self.values.remove(&key)
        } else {
            self.values.insert(key, value)
        };
    }

    /// Folds a record, which is without the tag.
    pub(super) fn replay(&mut self, record: &[u8]) -> Result<(), BadNote> {
        let (&len, rest) = record.split_first().ok_or_else(malformed)?;
        let (key, value) = rest.split_at_checked(len.into()).ok_or_else(malformed)?;
        self.put(key.into(), numbers(value)?);
        Ok(())
    }

    pub(super) fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.values.insert(key.into(), numbers(blob)?);
        Ok(())
    }

    /// Gives `note` a record for each mark.
    pub(super) fn export(&self, note: &mut dyn FnMut(&[u8])) {
        for (key, value) in &self.values {
            let head = [TAG, key.len() as u8].into_iter().chain(key.iter().copied());
            note(&head.chain(bytes(value)).collect::<Vec<_>>());
        }
    }

    /// Adds the blobs that have changed since the last call.
    pub(super) fn checkpoint(&mut self, changed: &mut Vec<(Vec<u8>, Option<Vec<u8>>)>) {
        for key in std::mem::take(&mut self.unsaved) {
            let blob = self.values.get(&key).map(|value| bytes(value).collect());
            changed.push(([&[TAG], &key[..]].concat(), blob));
        }
    }
}
