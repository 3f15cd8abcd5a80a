//! JetStream's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use gnatwire_core::{Broker, accounts};
use gnatwire_jetstream_api::StorageKind;

use crate::rules::{Named, check_name};
use crate::{Limits, Quota};

/// The account in which the servers of a cluster send each other their logs. It has no clients.
pub const PEERS_ACCOUNT: &str = "$NRG";

/// JetStream's settings. Start from [`Options::directory`] or [`Options::temporary`], and set fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Where file streams are kept.
    pub storage: Storage,
    /// The most bytes in all memory streams. `None` is three quarters of the machine's memory, and 0
    /// allows no memory stream.
    pub max_memory: Option<u64>,
    /// The most bytes in all file streams. `None` is three quarters of what the disk has room for at
    /// the start, and 0 allows no file stream.
    pub max_file: Option<u64>,
    /// The most bytes of message ids in all duplicate windows, each counting 18 more than its length.
    /// Past it, publishes with a new id are refused until old ones expire, but for accounts that hold
    /// less than an equal part of it. An id takes up to four times its count in memory. 256 MiB.
    pub max_duplicate_bytes: u64,
    /// What an acknowledgement promises.
    pub durability: Durability,
    /// Whether an API request with an unknown field is refused. It is by default.
    pub strict: bool,
    /// Bounds on what streams and consumers may ask for.
    pub limits: Limits,
    /// The accounts that have JetStream, and what each may use. If the broker's options name no
    /// account but the system's, the default account has it too. The system account never does.
    pub accounts: BTreeMap<String, Quota>,
    /// The server's name, which stream information gives as the leader. If empty, the broker's.
    #[doc(hidden)]
    pub server_name: String,
    /// The name by which other sites reach this JetStream over leaf links, as `$JS.NAME.API`. All
    /// servers of a cluster or super-cluster have the same one.
    pub domain: Option<String>,
    /// Whether ack and flow-control subjects hold the domain and the account's hash. Acks of both
    /// forms are always taken. It is `js_ack_fc_v2` in a config file's `feature_flags`.
    pub long_ack_subjects: bool,
}

impl Options {
    /// The defaults, with file streams in `jetstream` under `path`.
    pub fn directory(path: impl Into<PathBuf>) -> Self {
        Self::new(Storage::Directory(path.into()))
    }

    /// The defaults, with file streams in a directory that is removed when JetStream stops.
    pub fn temporary() -> Self {
        Self::new(Storage::Temporary)
    }

    /// The defaults, with file streams in `storage`.
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            max_memory: None,
            max_file: None,
            max_duplicate_bytes: 256 << 20,
            durability: Durability::default(),
            strict: true,
            limits: Limits::default(),
            accounts: BTreeMap::new(),
            server_name: String::new(),
            domain: None,
            long_ack_subjects: false,
        }
    }

    /// Gives JetStream to one of the broker's accounts.
    #[must_use]
    pub fn account(mut self, name: impl Into<String>, quota: impl Into<Quota>) -> Self {
        self.accounts.insert(name.into(), quota.into());
        self
    }

    /// Sets the [`domain`](field@Self::domain).
    #[must_use]
    pub fn domain(self, name: impl Into<String>) -> Self {
        Self { domain: Some(name.into()), ..self }
    }

    /// Whether `name` can be a domain: one token of a subject, which means nothing else after `$JS`.
    #[doc(hidden)]
    pub fn is_domain(name: &str) -> bool {
        check_name(name, Named::Stream).is_ok()
            && !["API", "ACK", "FC", "LETTER", "_"].contains(&name)
    }

    /// Checks that they can work on a broker with the options `broker`.
    pub fn validate(&self, broker: &gnatwire_core::Options) -> Result<(), OptionsError> {
        if let Some(name) = self.domain.as_ref().filter(|name| !Self::is_domain(name)) {
            return Err(OptionsError::Domain(name.clone()));
        }
        for name in self.accounts.keys() {
            if broker.system_account.as_ref() == Some(name) {
                return Err(OptionsError::SystemAccount(name.clone()));
            } else if name != accounts::DEFAULT && !broker.accounts.contains_key(name) {
                return Err(OptionsError::UnknownAccount(name.clone()));
            }
        }
        check_claims(self, self.accounts.values())
    }

    /// Checks that a running JetStream can go from these options to `next`.
    #[doc(hidden)]
    pub fn validate_reload(&self, next: &Self) -> Result<(), OptionsError> {
        let changes = [
            ("store_dir", self.storage != next.storage),
            ("max_duplicate_bytes", self.max_duplicate_bytes != next.max_duplicate_bytes),
            ("sync_interval", self.durability != next.durability),
            ("strict", self.strict != next.strict),
            ("domain", self.domain != next.domain),
            ("js_ack_fc_v2", self.long_ack_subjects != next.long_ack_subjects),
            ("limits", self.limits != next.limits),
            ("server_name", !next.server_name.is_empty() && self.server_name != next.server_name),
        ];
        let fixed = changes.into_iter().find(|(_, is_changed)| *is_changed);
        fixed.map_or(Ok(()), |(name, _)| Err(OptionsError::Fixed(name)))
    }

    /// These options, valid and with the server's name filled in.
    pub(crate) fn checked(mut self, broker: &Broker) -> Result<Self, OptionsError> {
        self.validate(&broker.options())?;
        if self.server_name.is_empty() {
            broker.name().clone_into(&mut self.server_name);
        }
        Ok(self)
    }

    /// Adds the default account, if it is to have JetStream without being listed.
    pub(crate) fn with_default_account(mut self, broker: &gnatwire_core::Options) -> Self {
        let is_built_in = |name: &String| {
            [accounts::DEFAULT, PEERS_ACCOUNT].contains(&name.as_str())
                || broker.system_account.as_ref() == Some(name)
        };
        if broker.accounts.keys().all(is_built_in) {
            self.accounts.entry(accounts::DEFAULT.to_owned()).or_default();
        }
        self
    }
}

/// Checks that the server's limits cover the accounts' together. A limit that follows from the
/// machine is not held against them: a fuller disk must not keep the server from starting.
pub(crate) fn check_claims<'a>(
    options: &Options,
    quotas: impl Iterator<Item = &'a Quota> + Clone,
) -> Result<(), OptionsError> {
    for (storage, option, limit) in [
        (StorageKind::Memory, "max_memory", options.max_memory),
        (StorageKind::File, "max_file", options.max_file),
    ] {
        let claimed = quotas.clone().map(|quota| quota.claim(storage)).fold(0, u64::saturating_add);
        if let Some(limit) = limit.filter(|&limit| claimed > limit) {
            return Err(OptionsError::Overbooked { option, claimed, limit });
        }
    }
    Ok(())
}

/// Why JetStream cannot have these options, or an account this quota.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionsError {
    /// The system account is given JetStream.
    #[error("JetStream cannot be enabled on the system account {0:?}")]
    SystemAccount(String),
    /// The broker's options have no such account.
    #[error("JetStream is enabled for the account {0:?}, which does not exist")]
    UnknownAccount(String),
    /// The accounts' limits add up to more than the server's.
    #[error("the accounts' JetStream limits add up to {claimed} bytes, and {option} is {limit}")]
    #[non_exhaustive]
    Overbooked {
        /// The server's limit, by name.
        option: &'static str,
        /// The sum of the accounts' limits.
        claimed: u64,
        /// The server's limit, in bytes.
        limit: u64,
    },
    /// The domain is not one token of a subject, or is a reserved one.
    #[error("{0:?} cannot be a JetStream domain")]
    Domain(String),
    /// A reload changes this setting.
    #[error("jetstream.{0} cannot change without a restart")]
    Fixed(&'static str),
}

impl Default for Options {
    /// The defaults, with temporary storage.
    fn default() -> Self {
        Self::new(Storage::Temporary)
    }
}

/// Where file streams are kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In `jetstream` under this directory, which is made if it is missing.
    Directory(PathBuf),
    /// In a new temporary directory, which is removed when JetStream stops.
    Temporary,
}

/// What an acknowledgement promises.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// The change has been synced to the disk, so it survives a power cut.
    #[default]
    Always,
    /// The change has been written, so it survives the end of the process. It is synced within this
    /// time.
    Interval(Duration),
}
