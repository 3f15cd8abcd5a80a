//! What a former leader has to tell the pulls that waited on it.
//!
//! A client that hears of a leadership change pulls again at once. If nobody listens yet, some then
//! wait for their heartbeats to fail. So the news is kept until the next leader has subscribed.

use std::time::Duration;

use gnatwire_core::routing::Account;
use gnatwire_store::Time;

use crate::packet::Packets;
use crate::shell::send_unattached;

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// With this much to tell, it waits no longer.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Farewell {
    statuses: Packets,
    /// A subject that the next leader will subscribe to, and how long to wait for that.
    awaits: Option<(String, Time)>,
}

impl Farewell {
    pub(super) fn expect_successor(&mut self, subject: Option<String>, now: Time) {
        self.awaits = subject.map(|subject| (subject, now + LONGEST_WAIT));
    }

    pub(super) fn add(&mut self, statuses: &Packets) {
        statuses.iter().for_each(|status| self.statuses.push(&status));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.statuses.is_empty()
    }

    pub(super) fn deadline(&self, now: Time) -> Option<Time> {
        (!self.is_empty()).then(|| now + LOOK_EVERY)
    }

    #[inline]
    pub(super) fn send_if_due(&mut self, account: &Account, now: Time) {
        let is_over = |(subject, until): &(String, Time)| {
            *until <= now
                || self.statuses.len() > MAX_BYTES
                || account.has_exact_interest(subject.as_bytes(), None)
        };
        if !self.is_empty() && self.awaits.as_ref().is_none_or(is_over) {
            self.send(account);
        }
    }

    pub(super) fn send(&mut self, account: &Account) {
        send_unattached(account, &std::mem::take(self).statuses);
    }
}
