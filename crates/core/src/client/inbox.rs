//! Where a client's replies arrive. One wildcard subscription serves all its requests, so a request
//! does not change the index; the last token of a reply's subject says whose it is.

use std::sync::Arc;

use foldhash::HashMap;
use gnatwire_subject::{Filter, Subject};
use parking_lot::Mutex;

use super::mailbox::Mailbox;
use super::{Client, PublishError};
use crate::routing::{Attachment, Delivery, Handover, Receiver, Stage};

pub(super) struct Inbox {
    prefix: Subject,
    waiting: Arc<Waiting>,
    _attachment: Attachment,
}

#[derive(Default)]
struct Waiting(Mutex<Requests>);

#[derive(Default)]
struct Requests {
    by_number: HashMap<u64, Arc<Mailbox>>,
    last_number: u64,
    closed: bool,
}

/// One request's place in the inbox, which it gives up when dropped.
pub(super) struct Ticket {
    waiting: Arc<Waiting>,
    number: u64,
}

impl Inbox {
    pub(super) fn open(client: &Client) -> Result<Self, PublishError> {
        let prefix = client.new_inbox();
        let filter = Filter::new(&format!("{prefix}.*"))?;
        let waiting = Arc::new(Waiting::default());
        let attachment = client.attach(Arc::clone(&waiting) as _, filter, None)?;
        Ok(Self { prefix, waiting, _attachment: attachment })
    }

    /// A new reply subject, whose messages go to `mailbox`.
    pub(super) fn expect(&self, mailbox: Arc<Mailbox>) -> (Subject, Ticket) {
        let mut requests = self.waiting.0.lock();
        if requests.closed {
            mailbox.close();
        }
        requests.last_number += 1;
        let number = requests.last_number;
        requests.by_number.insert(number, mailbox);
        drop(requests);
        let subject = Subject::from_wire(format!("{}.{number}", self.prefix).as_bytes());
        (subject, Ticket { waiting: Arc::clone(&self.waiting), number })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mailbox = self.waiting.0.lock().by_number.remove(&self.number);
        mailbox.inspect(|mailbox| mailbox.close());
    }
}

impl Receiver for Waiting {
    /// A reply may show another subject than it was routed by, so its number is staged beside it.
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let route = delivery.envelope.route();
        let digits = route.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        if let Some(number) = str::from_utf8(digits).ok().and_then(|n| n.parse::<u64>().ok()) {
            stage.bytes().extend_from_slice(&number.to_le_bytes());
            stage.messages().push(delivery.envelope.message().clone());
        }
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        let numbers = std::mem::take(stage.bytes());
        let requests = self.0.lock();
        let mut outcome = Handover::Done;
        for (&number, message) in numbers.as_chunks().0.iter().zip(stage.messages().drain(..)) {
            let Some(mailbox) = requests.by_number.get(&u64::from_le_bytes(number)) else {
                continue;
            };
            if let behind @ Handover::Behind(_) = mailbox.put([message].into_iter()) {
                outcome = behind;
            }
        }
        *stage.bytes() = numbers;
        outcome
    }

    fn close(&self) {
        let mut requests = self.0.lock();
        requests.closed = true;
        requests.by_number.values().for_each(|mailbox| mailbox.close());
    }
}
