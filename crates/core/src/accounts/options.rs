//! Accounts, as they are written down.

use std::num::NonZeroUsize;
use std::time::Duration;

use gnatwire_subject::Filter;

/// One account's limits, what it shares with others, and how it rewrites subjects.
///
/// ```
/// use gnatwire_core::accounts::{AccountOptions, Export, Import};
/// use gnatwire_core::{Filter, Options};
///
/// let prices = Filter::new("prices.>")?;
/// let shop = AccountOptions::default().export(Export::stream(prices.clone()));
/// let partner = AccountOptions::default().import(Import::stream("SHOP", prices).prefix("shop"));
///
/// let mut options = Options::default();
/// options.accounts.insert("SHOP".to_owned(), shop);
/// options.accounts.insert("PARTNER".to_owned(), partner);
/// options.validate()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountOptions {
    /// The most client connections on this server. In-process clients do not count.
    pub max_connections: Option<usize>,
    /// The most leaf node connections on this server.
    pub max_leafnodes: Option<usize>,
    /// The most subscriptions on one connection.
    pub max_subscriptions: Option<usize>,
    /// The most bytes in a message, if fewer than the server allows.
    pub max_payload: Option<usize>,
    /// What other accounts may import.
    pub exports: Vec<Export>,
    /// What it takes from other accounts.
    pub imports: Vec<Import>,
    /// How the subjects of what is published in it are rewritten. The first that matches applies.
    pub mappings: Vec<Mapping>,
}

impl AccountOptions {
    /// Adds an export.
    #[must_use]
    pub fn export(mut self, export: Export) -> Self {
        self.exports.push(export);
        self
    }

    /// Adds an import.
    #[must_use]
    pub fn import(mut self, import: Import) -> Self {
        self.imports.push(import);
        self
    }

    /// Adds a mapping.
    #[must_use]
    pub fn mapping(mut self, mapping: Mapping) -> Self {
        self.mappings.push(mapping);
        self
    }
}

/// The part of [`AccountOptions`] that limits connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most client connections.
    pub max_connections: Option<usize>,
    /// The most leaf node connections.
    pub max_leafnodes: Option<usize>,
    /// The most subscriptions on one connection.
    pub max_subscriptions: Option<usize>,
    /// The most bytes in a message.
    pub max_payload: Option<usize>,
}

impl From<&AccountOptions> for Limits {
    fn from(options: &AccountOptions) -> Self {
        let AccountOptions {
            max_connections, max_leafnodes, max_subscriptions, max_payload, ..
        } = *options;
        Self { max_connections, max_leafnodes, max_subscriptions, max_payload }
    }
}

/// Which way messages cross between accounts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// From the exporter's publishers to the importer's subscribers.
    Stream,
    /// Requests from the importer to the exporter, and their answers back.
    Service,
}

/// How many answers a request to an exported service may get.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResponseType {
    /// One.
    #[default]
    Singleton,
    /// Any number.
    Stream,
    /// Any number, up to and with an empty one.
    Chunked,
}

/// Subjects that other accounts may import.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Export {
    /// Whether it is a stream or a service.
    pub kind: Sharing,
    /// The subjects.
    pub subject: Filter,
    /// The accounts that may import it; `None` for all.
    pub accounts: Option<Vec<String>>,
    /// The token, counted from 1 and a `*` in `subject`, that an importer must fill with its name.
    pub account_token_position: Option<NonZeroUsize>,
    /// For a service, how many answers a request may get.
    pub response_type: ResponseType,
    /// For a service, how long a request waits for its first or next answer. 2 minutes.
    pub response_threshold: Duration,
}

impl Export {
    /// A public stream.
    pub fn stream(subject: Filter) -> Self {
        Self {
            kind: Sharing::Stream,
            subject,
            accounts: None,
            account_token_position: None,
            response_type: ResponseType::Singleton,
            response_threshold: Duration::from_secs(120),
        }
    }

    /// A public service.
    pub fn service(subject: Filter) -> Self {
        Self { kind: Sharing::Service, ..Self::stream(subject) }
    }

    /// Lets only these accounts import it.
    #[must_use]
    pub fn only_for(self, accounts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { accounts: Some(accounts.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets how many answers a request may get.
    #[must_use]
    pub fn response_type(self, response_type: ResponseType) -> Self {
        Self { response_type, ..self }
    }
}

/// Subjects that are taken from another account's [`Export`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Import {
    /// Whether it is a stream or a service.
    pub kind: Sharing,
    /// The account that exports it.
    pub account: String,
    /// The subjects, as that account names them. One export must cover them all.
    pub subject: Filter,
    /// The subjects as this account names them, if differently. Each wildcard of `subject` stands
    /// here once: as `*` for the next in order, as `$1` or `{{wildcard(1)}}` for the first, or as `>`.
    /// A service on one subject may also be given many.
    pub to: Option<String>,
    /// Whether a service is told which user and host asked, and not just which account.
    pub share: bool,
}

impl Import {
    /// A stream of `account`.
    pub fn stream(account: impl Into<String>, subject: Filter) -> Self {
        Self { kind: Sharing::Stream, account: account.into(), subject, to: None, share: false }
    }

    /// A service of `account`.
    pub fn service(account: impl Into<String>, subject: Filter) -> Self {
        Self { kind: Sharing::Service, ..Self::stream(account, subject) }
    }

    /// Gives it other subjects in this account.
    #[must_use]
    pub fn to(self, subject: impl Into<String>) -> Self {
        Self { to: Some(subject.into()), ..self }
    }

    /// Puts `prefix` before its subjects in this account.
    #[must_use]
    pub fn prefix(self, prefix: impl AsRef<str>) -> Self {
        let prefix = prefix.as_ref();
        let to = format!("{}.{}", prefix.strip_suffix('.').unwrap_or(prefix), self.subject);
        self.to(to)
    }
}

/// Rewrites the subject of what clients and leaf nodes publish.
///
/// Where the weights add up to less than 100, the other messages keep their subject; but if the
/// source is itself one of the destinations, they are dropped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// The subjects that it applies to.
    pub source: Filter,
    /// Where they go. One is drawn for each message.
    pub destinations: Vec<Destination>,
}

impl Mapping {
    /// Sends all of `source` to `destination`, which may use the functions of a
    /// [`Transform`](gnatwire_subject::Transform).
    pub fn new(source: Filter, destination: impl Into<String>) -> Self {
        Self::weighted(source, [Destination::new(destination, 100)])
    }

    /// Spreads `source` over `destinations`.
    pub fn weighted(source: Filter, destinations: impl IntoIterator<Item = Destination>) -> Self {
        Self { source, destinations: destinations.into_iter().collect() }
    }
}

/// One outcome of a [`Mapping`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Destination {
    /// The new subject.
    pub subject: String,
    /// Its share of the messages, in percent.
    pub weight: u8,
    /// The cluster in which it applies. Where some name this server's, the others are passed over.
    pub cluster: Option<String>,
}

impl Destination {
    /// `weight` percent go to `subject`, in any cluster.
    pub fn new(subject: impl Into<String>, weight: u8) -> Self {
        Self { subject: subject.into(), weight, cluster: None }
    }
}
