//! Permissions, as they are written down.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use gnatwire_subject::{Filter, SubjectError};

/// What a user may do in its account. The default is everything.
///
/// ```
/// use gnatwire_core::access::{Permissions, Rule};
///
/// let permissions = Permissions::default()
///     .publish(Rule::default().allow(["orders.>"])?.deny(["orders.refund"])?)
///     .subscribe(Rule::default().allow(["_INBOX.>", "jobs workers"])?);
/// # Ok::<(), gnatwire_core::SubjectError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// Where it may publish. Entries that name a queue have no meaning here, and match nothing.
    pub publish: Rule,
    /// What it may subscribe to, and be given.
    pub subscribe: Rule,
    /// Lets it answer the requests that it is given. With this, a `publish` rule with no `allow`
    /// list allows nothing else.
    pub responses: Option<Responses>,
}

impl Permissions {
    /// Sets where it may publish.
    #[must_use]
    pub fn publish(self, publish: Rule) -> Self {
        Self { publish, ..self }
    }

    /// Sets what it may subscribe to.
    #[must_use]
    pub fn subscribe(self, subscribe: Rule) -> Self {
        Self { subscribe, ..self }
    }

    /// Lets it answer requests.
    #[must_use]
    pub fn responses(self, responses: Responses) -> Self {
        Self { responses: Some(responses), ..self }
    }
}

/// The subjects that are allowed, less those that are denied. The default allows all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// What is allowed: everything for `None`, and nothing for an empty list.
    pub allow: Option<Vec<Entry>>,
    /// What is refused even so.
    pub deny: Vec<Entry>,
}

impl Rule {
    /// Adds to what is allowed. After this, what is not listed is refused.
    pub fn allow(
        mut self,
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SubjectError> {
        self.allow.get_or_insert_default().extend(parse_all(entries)?);
        Ok(self)
    }

    /// Adds to what is denied.
    pub fn deny(
        mut self,
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SubjectError> {
        self.deny.extend(parse_all(entries)?);
        Ok(self)
    }

    /// Whether it refuses nothing.
    pub fn is_open(&self) -> bool {
        self.allow.is_none() && self.deny.is_empty()
    }
}

fn parse_all(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Entry>, SubjectError> {
    texts.into_iter().map(|text| text.as_ref().parse()).collect()
}

/// One line of a [`Rule`], written `subject` or `subject queue`. Both may have wildcards.
///
/// Where an allowed entry names queues for a subject, no other queue may be joined for it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The subjects.
    pub filter: Filter,
    /// The queue groups that it is about. Without this, it is about any subscription.
    pub queue: Option<Filter>,
}

impl From<Filter> for Entry {
    fn from(filter: Filter) -> Self {
        Self { filter, queue: None }
    }
}

impl FromStr for Entry {
    type Err = SubjectError;

    fn from_str(text: &str) -> Result<Self, SubjectError> {
        Ok(match text.trim().split_once([' ', '\t']) {
            Some((filter, queue)) => {
                Self { filter: Filter::new(filter)?, queue: Some(Filter::new(queue.trim_start())?) }
            }
            None => Filter::new(text.trim())?.into(),
        })
    }
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.filter)?;
        self.queue.iter().try_for_each(|queue| write!(f, " {queue}"))
    }
}

/// How a user may answer a request whose reply subject it could not otherwise publish to.
///
/// This lifts a `deny` of `>`, and any `deny` for a reply under `_INBOX` or `_R_`. Other denied
/// subjects stay denied, so that a requester cannot reach one by naming it as its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Responses {
    /// How many answers a request may get; `None` for any number. 1.
    pub max: Option<NonZeroU32>,
    /// For how long; `None` for no limit. 2 minutes.
    pub expires: Option<Duration>,
}

impl Default for Responses {
    fn default() -> Self {
        Self { max: Some(NonZeroU32::MIN), expires: Some(Duration::from_secs(120)) }
    }
}
