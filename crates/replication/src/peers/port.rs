//! One group's place on the network.

use std::sync::Arc;

use gnatwire_jetstream::seam::{Scheduler, Waker};
use gnatwire_store::{LogId, Time};

use super::mailbox::{Mail, Mailbox};
use super::{Lane, PeerOptions, Peers, Shared};
use crate::wire::note::Note;
use crate::wire::packet::Address;

pub(crate) struct Port {
    shared: Arc<Shared>,
    id: LogId,
    mailbox: Arc<Mailbox>,
}

impl Port {
    /// It takes the place of any earlier port of that group.
    pub(crate) fn open(peers: &Peers, id: LogId, waker: Waker) -> Self {
        let (shared, mailbox) = (Arc::clone(&peers.0), Arc::new(Mailbox::new(waker)));
        shared.groups.write().insert(id, Arc::clone(&mailbox));
        Self { shared, id, mailbox }
    }

    pub(crate) fn me(&self) -> u64 {
        self.shared.id
    }

    pub(crate) fn system_account(&self) -> &str {
        let [system, _] = &self.shared.accounts;
        system.name()
    }

    pub(crate) fn my_name(&self) -> &str {
        &self.shared.name
    }

    pub(crate) fn options(&self) -> &PeerOptions {
        &self.shared.options
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.shared.scheduler
    }

    pub(crate) fn take_mail(&self) -> Option<Mail> {
        self.mailbox.take()
    }

    pub(crate) fn send(&self, to: u64, lane: Lane, note: Note) {
        self.shared.send(to, lane, note.encode(Address::Group(self.id).begin()));
    }

    /// Sends a note so often that the receiver gets it, or takes this server for down.
    pub(crate) fn insist(&self, to: u64, note: Note) {
        let frame = note.encode(Address::Group(self.id).begin());
        self.shared.pulse.lock().repeat(to, frame.clone());
        self.shared.send(to, Lane::Control, frame);
    }

    /// `None` for a server that is down; else a number that changes whenever it has been.
    pub(crate) fn life_of(&self, id: u64) -> Option<u64> {
        let link = self.shared.known_link(id)?;
        let state = link.state.lock();
        state.is_alive.then_some(state.life)
    }

    pub(crate) fn name_of(&self, id: u64) -> Option<String> {
        let name = self.shared.known_link(id)?.state.lock().name.clone();
        Some(name).filter(|name| !name.is_empty())
    }

    pub(crate) fn last_heard(&self, id: u64) -> Option<Time> {
        Some(self.shared.known_link(id)?.state.lock().last_heard).filter(|time| time.0 > 0)
    }

    /// Whether entries for this server wait for the window, so that more should not be read yet.
    pub(crate) fn is_congested(&self, id: u64) -> bool {
        let queued = |link: Arc<super::Link>| link.lanes[Lane::Bulk as usize].lock().queued();
        self.shared.known_link(id).map_or(0, queued) >= self.shared.window
    }

    pub(crate) fn complain(&self, what: std::fmt::Arguments<'_>) {
        self.shared.complain(what);
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let mut groups = self.shared.groups.write();
        if groups.get(&self.id).is_some_and(|mailbox| Arc::ptr_eq(mailbox, &self.mailbox)) {
            groups.remove(&self.id);
        }
    }
}
