//! `allow_responses` for a leaf's user.
//!
//! A leaf sends only what it was told somebody wants, and it is not told of subjects that it may not
//! publish to. So each request's reply subject is told just ahead of the request, and withdrawn once
//! it is used up.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::Arc;

use foldhash::HashMap;
use gnatwire_core::access::{Responses, Rule, Screen};
use gnatwire_proto::{Dialect, LinkFrame, LinkInterest, Token};
use gnatwire_subject::Filter;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::link::Link;

/// The memory for one link's latest requests. Beyond it, the oldest can no longer be answered.
const MOST_BYTES: usize = 16 << 20;
/// What a request takes beside its reply subject.
const OVERHEAD: usize = 128;
/// The most bytes in a reply subject that can be answered. Every leaf reads a line of this length.
const LONGEST_REPLY: usize = 32 << 10;

/// The requests that a leaf has been given, and may answer.
pub(crate) struct Answers {
    terms: Responses,
    /// What the leaf may publish to in any case.
    allowed: Screen,
    /// All but what a `deny` singles out, which a requester must not open by naming it.
    liftable: Screen,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// When each was last granted, and how many answers are left; `None` for any number.
    permits: HashMap<Arc<[u8]>, (Instant, Option<NonZeroU32>)>,
    /// Oldest first. Some have been used up, or granted again.
    grants: VecDeque<(Instant, Arc<[u8]>)>,
    bytes: usize,
}

impl Answers {
    pub(super) fn new(terms: Responses, publish: &Rule) -> Self {
        let is_inbox =
            |filter: &Filter| filter.starts_with("_INBOX.") || filter.starts_with("_R_.");
        let mut liftable = Rule::default();
        liftable.deny = publish.deny.clone();
        liftable.deny.retain(|entry| entry.filter != ">" && !is_inbox(&entry.filter));
        Self {
            terms,
            allowed: Screen::new(publish),
            liftable: Screen::new(&liftable),
            open: Mutex::default(),
        }
    }

    /// Notes a request that is about to be written to `out`.
    pub(crate) fn grant(&self, reply: Token<'_>, out: &mut Vec<u8>) {
        let filter = str::from_utf8(&reply).ok().and_then(|text| Filter::new(text).ok());
        if reply.len() > LONGEST_REPLY
            || !filter.is_some_and(|filter| filter.is_literal())
            || self.allowed.allows(&*reply, None)
            || !self.liftable.allows(&*reply, None)
        {
            return;
        }
        let (open, now) = (&mut *self.open.lock(), Instant::now());
        while let Some((granted, old)) = open
            .grants
            .pop_front_if(|(granted, _)| open.bytes > MOST_BYTES || self.has_expired(*granted, now))
        {
            open.bytes -= old.len() + OVERHEAD;
            if open.permits.get(&old).is_some_and(|(latest, _)| *latest == granted) {
                open.permits.remove(&old);
                withdraw(&old, out);
            }
        }
        let subject = Arc::<[u8]>::from(&*reply);
        open.bytes += subject.len() + OVERHEAD;
        open.grants.push_back((now, Arc::clone(&subject)));
        open.permits.insert(subject, (now, self.terms.max));
        let interest = LinkInterest::new(reply, None);
        LinkFrame::Subscribe { interest, weight: 1 }.encode(Dialect::Leaf, out);
    }

    /// Uses up one answer on `subject`, if one is left.
    pub(super) fn spend(&self, subject: &[u8], link: &Link) -> bool {
        let mut open = self.open.lock();
        let Some((granted, left)) = open.permits.get_mut(subject) else { return false };
        let is_valid = !self.has_expired(*granted, Instant::now());
        match left.map(|left| NonZeroU32::new(left.get() - 1)) {
            Some(fewer @ Some(_)) if is_valid => *left = fewer,
            None if is_valid => {}
            _ => {
                open.permits.remove(subject);
                // Under the lock, so that it cannot overtake a new request with the same reply.
                let mut line = Vec::new();
                withdraw(subject, &mut line);
                link.send(&line);
            }
        }
        is_valid
    }

    fn has_expired(&self, granted: Instant, now: Instant) -> bool {
        self.terms.expires.is_some_and(|life| now.saturating_duration_since(granted) >= life)
    }
}

fn withdraw(subject: &[u8], out: &mut Vec<u8>) {
    if let Some(subject) = Token::new(subject) {
        LinkFrame::Unsubscribe(LinkInterest::new(subject, None)).encode(Dialect::Leaf, out);
    }
}
