use std::fmt;
use std::sync::Arc;

use gnatwire_subject::{Filter, FilterMap, Likeness};

use super::{Entry, Rule};

/// A [`Rule`], made quick to ask. Clones share it.
#[derive(Clone)]
pub struct Screen(Arc<Compiled>);

struct Compiled {
    rule: Rule,
    /// For each filter of the rule, its entries.
    marks: FilterMap<Vec<Mark>>,
    /// What judges the subject that a rerouted message shows, if not this.
    shown: Option<Screen>,
}

struct Mark {
    allows: bool,
    queue: Option<Filter>,
}

/// What the entries that cover some subject add up to.
#[derive(Default)]
struct Tally {
    denied: bool,
    allowed_plainly: bool,
    /// If allowed entries name queues: whether one of them is the queue in question.
    allowed_queue: Option<bool>,
}

impl Tally {
    fn count(&mut self, allows: bool, named: Option<&Filter>, queue: Option<&str>) {
        match (allows, named, queue) {
            (true, None, _) => self.allowed_plainly = true,
            (false, None, _) => self.denied = true,
            (true, Some(named), Some(queue)) => {
                *self.allowed_queue.get_or_insert(false) |= named.matches(queue);
            }
            (false, Some(named), Some(queue)) => self.denied |= named.matches(queue),
            (_, Some(_), None) => {}
        }
    }

    fn passes(&self, rule: &Rule) -> bool {
        !self.denied && (rule.allow.is_none() || self.allowed_queue.unwrap_or(self.allowed_plainly))
    }
}

impl Screen {
    /// Compiles `rule`.
    pub fn new(rule: &Rule) -> Self {
        Self::compile(rule, None)
    }

    /// Has `shown` judge the subject that a message shows when it is routed by another, as a
    /// consumer's delivery is. Without this, the screen's own `deny` entries do.
    #[must_use]
    pub fn hiding(self, shown: &Rule) -> Self {
        Self::compile(&self.0.rule, Some(Self::new(shown)))
    }

    fn compile(rule: &Rule, shown: Option<Self>) -> Self {
        let mut marks = FilterMap::new();
        for (allows, Entry { filter, queue }) in entries(rule) {
            marks.get_or_insert_with(filter, Vec::new).push(Mark { allows, queue: queue.clone() });
        }
        Self(Arc::new(Compiled { rule: rule.clone(), marks, shown }))
    }

    /// Whether a message on `subject` may be given to a subscription in `queue`.
    pub fn allows(&self, subject: impl AsRef<[u8]>, queue: Option<&str>) -> bool {
        self.judge(subject.as_ref(), queue).0.passes(&self.0.rule)
    }

    /// Whether `filter` may be subscribed to: one entry allows all of it, and none denies all of it.
    pub fn allows_filter(&self, filter: &Filter, queue: Option<&str>) -> bool {
        self.tally(queue, |_, entry| filter.is_subset_of(entry)).passes(&self.0.rule)
    }

    /// Whether a subscription to `filter` might be given anything.
    pub fn overlaps(&self, filter: &Filter, queue: Option<&str>) -> bool {
        let tally = self.tally(queue, |allows, entry| match allows {
            true => filter.overlaps(entry),
            false => filter.is_subset_of(entry),
        });
        tally.passes(&self.0.rule) || (!tally.denied && tally.allowed_plainly)
    }

    /// Whether a rerouted message that shows `subject` is withheld, whatever is allowed.
    pub(crate) fn hides(&self, subject: &[u8], queue: Option<&str>) -> bool {
        self.hides_any() && self.0.shown.as_ref().unwrap_or(self).judge(subject, queue).0.denied
    }

    /// Whether a `deny` entry covers any of `subject`, leaving aside one that denies everything.
    pub(super) fn singles_out(&self, subject: &[u8]) -> bool {
        let named = |entry: &&Entry| entry.queue.is_none() && entry.filter != ">";
        let wild = as_filter(subject);
        self.0.rule.deny.iter().filter(named).any(|Entry { filter, .. }| {
            wild.as_ref().map_or_else(|| filter.matches(subject), |wild| wild.overlaps(filter))
        })
    }

    /// Whether `subject` may be published to, and which other subjects are sure to fare the same.
    ///
    /// JetStream reads wildcards in a published subject as wildcards, in a rollup or a consumer's
    /// filter. So such a subject passes only if all that it stands for would.
    pub(super) fn admits(&self, subject: &[u8]) -> (bool, Option<Likeness>) {
        let Some(filter) = as_filter(subject) else {
            let (tally, likeness) = self.judge(subject, None);
            return (tally.passes(&self.0.rule), Some(likeness));
        };
        let tally = self.tally(None, |allows, entry| match allows {
            true => filter.is_subset_of(entry),
            false => filter.overlaps(entry),
        });
        (tally.passes(&self.0.rule), None)
    }

    pub(crate) fn hides_any(&self) -> bool {
        !self.0.shown.as_ref().unwrap_or(self).0.rule.deny.is_empty()
    }

    /// The filters on which its answers depend.
    pub(crate) fn filters(&self) -> impl Iterator<Item = &Filter> {
        entries(&self.0.rule).map(|(_, entry)| &entry.filter)
    }

    fn judge(&self, subject: &[u8], queue: Option<&str>) -> (Tally, Likeness) {
        let (mut tally, mut matching) = (Tally::default(), self.0.marks.matches(subject));
        for mark in matching.by_ref().flatten() {
            tally.count(mark.allows, mark.queue.as_ref(), queue);
        }
        (tally, matching.likeness())
    }

    fn tally(&self, queue: Option<&str>, counts: impl Fn(bool, &Filter) -> bool) -> Tally {
        let mut tally = Tally::default();
        for (allows, entry) in entries(&self.0.rule) {
            if counts(allows, &entry.filter) {
                tally.count(allows, entry.queue.as_ref(), queue);
            }
        }
        tally
    }
}

fn entries(rule: &Rule) -> impl Iterator<Item = (bool, &Entry)> {
    let allowed = rule.allow.iter().flatten().map(|entry| (true, entry));
    allowed.chain(rule.deny.iter().map(|entry| (false, entry)))
}

/// A published subject that has wildcards, as the filter that it would be.
fn as_filter(subject: &[u8]) -> Option<Filter> {
    memchr::memchr2(b'*', b'>', subject)?;
    Filter::new(str::from_utf8(subject).ok()?).ok().filter(|filter| !filter.is_literal())
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Screen").field(&self.0.rule).finish()
    }
}
