//! The streams that exist, account by account.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gnatwire_core::accounts;
use gnatwire_jetstream_api::{
    ApiError, ErrorCode, Page, StreamConfig, StreamListRequest, StreamNames,
};
use gnatwire_store::{LogId, Time};
use gnatwire_subject::Filter;

use super::overlap::any_overlap;
use crate::api::Wanted;
use crate::rules::account::{Holdings, check_room};
use crate::rules::feeds::check_no_cycle;

/// One stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its log.
    pub id: LogId,
    /// Whose it is.
    pub account: String,
    /// When it was created.
    pub created: Time,
    /// In a cluster this rises with every change of the config. On a single server it is 0.
    pub revision: u64,
    /// The config that it is to have.
    pub config: StreamConfig,
}

/// A stream's account and name, as the log shows them.
#[derive(Debug)]
pub struct Label<'a>(pub &'a str, pub &'a str);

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
    /// This log is no longer in the folder, or has been given to a cluster.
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

/// The streams of all accounts.
#[derive(Debug, Default)]
pub struct Entries {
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
            Change::Forget(id) => self.unlist(id),
        }
    }

    /// Enters a stream, new or not.
    pub fn put(&mut self, entry: Entry) {
        self.apply(Change::Put(Box::new(entry)));
    }

    /// Takes a stream out.
    pub fn unlist(&mut self, id: LogId) {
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

    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.accounts.values().flat_map(BTreeMap::values).map(|(entry, _)| entry)
    }

    /// The account's stream of this name.
    pub fn get(&self, account: &str, name: &str) -> Option<&Entry> {
        self.accounts.get(account)?.get(name).map(|(entry, _)| entry)
    }

    /// The stream that has this log.
    pub fn with_id(&self, id: LogId) -> Option<&Entry> {
        self.names.get(&id).and_then(|(account, name)| self.get(account, name))
    }

    /// The account's streams that take a subject of `filter`, or all of them, in the order of their
    /// names.
    pub fn matching<'a>(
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

    /// The page of `limit` names that `request` asks for.
    pub fn names(&self, account: &str, request: &StreamListRequest, limit: usize) -> StreamNames {
        let mut names = StreamNames::default();
        names.page = Page::new(0, 0, limit);
        // What is no filter matches nothing.
        if let Ok(filter) = request.subject.as_deref().map(Filter::new).transpose() {
            let matching = || self.matching(account, filter.as_ref());
            names.page = Page::new(matching().count(), request.offset, limit);
            names.streams = names.page.select(matching()).map(|e| e.config.name.clone()).collect();
        }
        names
    }

    /// Checks that a stream of a cluster, new or not, fits beside the account's others. A tier's
    /// limits are for one replica of each of its streams, and an account's own for all replicas.
    pub fn admit(&self, account: &str, wanted: &Wanted) -> Result<(), ApiError> {
        let Wanted { config, limits, is_tiered } = wanted;
        let counts = |it: &&StreamConfig| !is_tiered || it.num_replicas == config.num_replicas;
        let reserves = |it: &StreamConfig| {
            let copies = if *is_tiered { 1 } else { it.num_replicas as u64 };
            it.max_bytes.map(|bytes| bytes.saturating_mul(copies))
        };
        let weighed = |it: &StreamConfig| {
            let mut copy = it.clone();
            copy.max_bytes = reserves(it);
            copy
        };
        // Placement looks at what each server has left.
        let mut held =
            Holdings { streams: 0, reserved: 0, server_reserved: 0, server_limit: u64::MAX };
        for other in self.matching(account, None).map(|entry| &entry.config).filter(counts) {
            held.streams += 1;
            if other.storage == config.storage {
                held.reserved = held.reserved.saturating_add(reserves(other).unwrap_or(0));
            }
        }
        let old = self.get(account, &config.name).map(|entry| &entry.config).filter(counts);
        check_room(&weighed(config), old.map(weighed).as_ref(), limits, held)?;
        self.check_beside_others(account, config)
    }

    /// Checks the subjects of `config`, and that no message would be copied in a circle.
    pub(crate) fn check_beside_others(
        &self,
        account: &str,
        config: &StreamConfig,
    ) -> Result<(), ApiError> {
        self.check_subjects(account, config)?;
        check_no_cycle(config, |name| self.get(account, name).map(|entry| &entry.config))
    }

    pub(crate) fn begun(&self) -> &BTreeSet<LogId> {
        &self.begun
    }

    pub(crate) fn doomed(&self) -> &BTreeSet<LogId> {
        &self.doomed
    }

    /// Checks that no other stream of the account takes one of the subjects of `config`.
    pub fn check_subjects(&self, account: &str, config: &StreamConfig) -> Result<(), ErrorCode> {
        let streams = self.accounts.get(account).into_iter().flatten();
        let others = streams.filter(|(name, _)| **name != config.name);
        if any_overlap(&filters(config), others.flat_map(|(_, (_, subjects))| subjects)) {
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
