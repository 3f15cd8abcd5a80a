//! The streams that exist, account by account.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gnatwire_core::accounts;
use gnatwire_jetstream_api::{ErrorCode, StreamConfig};
use gnatwire_store::{LogId, Time};
use gnatwire_subject::Filter;

/// One stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub id: LogId,
    pub account: String,
    pub created: Time,
    pub config: StreamConfig,
}

/// A stream's account and name, as the log shows them.
pub(crate) struct Label<'a>(pub &'a str, pub &'a str);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(accounts::DEFAULT, name) => write!(f, "{name:?}"),
            Self(account, name) => write!(f, "{name:?} of account {account:?}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Change {
    /// This log is being made for a stream that does not exist yet.
    Begin(LogId),
    /// A stream exists, as this entry says.
    Put(Box<Entry>),
    /// This log belongs to no stream, and whatever there is of it is to be deleted.
    Doom(LogId),
    /// A log that was begun or doomed is no longer in the folder.
    Forget(LogId),
}

impl Change {
    pub(super) fn id(&self) -> LogId {
        match self {
            Self::Put(entry) => entry.id,
            Self::Begin(id) | Self::Doom(id) | Self::Forget(id) => *id,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Entries {
    /// By account and then by name, each with its subjects. An account without streams is absent.
    accounts: BTreeMap<String, BTreeMap<String, (Entry, Vec<Filter>)>>,
    names: BTreeMap<LogId, (String, String)>,
    begun: BTreeSet<LogId>,
    doomed: BTreeSet<LogId>,
}

impl Entries {
    pub(super) fn apply(&mut self, change: Change) {
        self.begun.remove(&change.id());
        self.doomed.remove(&change.id());
        match change {
            Change::Put(entry) => {
                let (account, name) = (entry.account.clone(), entry.config.name.clone());
                self.names.insert(entry.id, (account.clone(), name.clone()));
                let subjects = filters(&entry.config);
                self.accounts.entry(account).or_default().insert(name, (*entry, subjects));
            }
            Change::Begin(id) => {
                self.unlist(id);
                self.begun.insert(id);
            }
            Change::Doom(id) => {
                self.unlist(id);
                self.doomed.insert(id);
            }
            Change::Forget(_) => {}
        }
    }

    fn unlist(&mut self, id: LogId) {
        if let Some((account, name)) = self.names.remove(&id)
            && let Some(streams) = self.accounts.get_mut(&account)
        {
            streams.remove(&name);
            if streams.is_empty() {
                self.accounts.remove(&account);
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.names.len()
    }

    /// The accounts that have streams.
    pub(super) fn accounts(&self) -> impl Iterator<Item = &str> {
        self.accounts.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, account: &str, name: &str) -> Option<&Entry> {
        self.accounts.get(account)?.get(name).map(|(entry, _)| entry)
    }

    pub(crate) fn with_id(&self, id: LogId) -> Option<&Entry> {
        self.names.get(&id).and_then(|(account, name)| self.get(account, name))
    }

    /// The account's streams that take a subject of `filter`, or all of them, in the order of their
    /// names.
    pub(crate) fn matching<'a>(
        &'a self,
        account: &str,
        filter: Option<&Filter>,
    ) -> impl Iterator<Item = &'a Entry> {
        let overlaps = move |subjects: &[Filter]| {
            filter.is_none_or(|filter| subjects.iter().any(|subject| subject.overlaps(filter)))
        };
        let streams = self.accounts.get(account).into_iter().flat_map(BTreeMap::values);
        streams.filter(move |(_, subjects)| overlaps(subjects)).map(|(entry, _)| entry)
    }

    pub(crate) fn begun(&self) -> &BTreeSet<LogId> {
        &self.begun
    }

    pub(crate) fn doomed(&self) -> &BTreeSet<LogId> {
        &self.doomed
    }

    /// Checks that no other stream of the account takes one of the subjects of `config`.
    pub(crate) fn check_subjects(
        &self,
        account: &str,
        config: &StreamConfig,
    ) -> Result<(), ErrorCode> {
        let is_other = |entry: &Entry| entry.config.name != config.name;
        let is_taken = |subject| self.matching(account, Some(subject)).any(is_other);
        if filters(config).iter().any(is_taken) {
            Err(ErrorCode::StreamSubjectOverlap)
        } else {
            Ok(())
        }
    }
}

/// The config has been admitted, so all its subjects are filters.
fn filters(config: &StreamConfig) -> Vec<Filter> {
    config.subjects.iter().filter_map(|subject| Filter::new(subject).ok()).collect()
}
