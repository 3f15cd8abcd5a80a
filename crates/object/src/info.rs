//! What is known about an object, apart from its content.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{Digest, Id};

/// What its owner says about an object. A name converts into one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// Any text of 1 to 2048 bytes.
    pub name: String,
    /// Free text.
    pub description: Option<String>,
    /// Headers, such as `Content-Type`, each with its values.
    pub headers: BTreeMap<String, Vec<String>>,
    /// The user's own pairs.
    pub pairs: BTreeMap<String, String>,
}

impl Metadata {
    /// A name, and nothing else.
    pub fn new(name: impl Into<String>) -> Self {
        let (headers, pairs) = Default::default();
        Self { name: name.into(), description: None, headers, pairs }
    }

    /// Sets the description.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Adds a value to a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.entry(name.into()).or_default().push(value.into());
        self
    }

    /// Sets one of the user's own pairs.
    pub fn pair(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.pairs.insert(key.into(), value.into());
        self
    }
}

impl From<&str> for Metadata {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Metadata {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// An object or a link, as its bucket records it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// Its name, and what else its owner said.
    pub metadata: Metadata,
    /// The bucket that it is in.
    pub bucket: String,
    /// The id of its content.
    pub id: Id,
    /// The bytes in its content.
    pub size: u64,
    /// How many messages hold them.
    pub chunks: u64,
    /// The most bytes in one of those, if the writer said.
    pub chunk_size: Option<u64>,
    /// The digest of its content. A link has none.
    pub digest: Option<Digest>,
    /// Where it leads, if it is a link.
    pub link: Option<Link>,
    /// When the server stored this record.
    pub modified: Timestamp,
}

impl Info {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// A record with a new id and no content, not yet stored.
    pub(crate) fn empty(bucket: &str, metadata: Metadata) -> Self {
        Self {
            metadata,
            bucket: bucket.to_owned(),
            id: Id::generate(),
            size: 0,
            chunks: 0,
            chunk_size: None,
            digest: None,
            link: None,
            modified: Timestamp::now(),
        }
    }
}

/// Where a link leads.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// A bucket of the same account.
    pub bucket: String,
    /// An object in it. `None` is the bucket as a whole, like a directory.
    pub name: Option<String>,
}
