//! Packets coming in from the broker.

use std::sync::Weak;

use bytes::Bytes;
use gnatwire_core::routing::{Delivery, Handover, Kind, Receiver, Stage};

use super::link::{Heard, Link};
use super::{Lane, News, Shared, server_id};
use crate::wire::packet::{self, Address, Packet, Run};
use crate::wire::{Malformed, Reader};

pub(super) struct Ear {
    pub shared: Weak<Shared>,
    pub lane: Lane,
}

impl Receiver for Ear {
    /// No client may publish to `$NRG.` on any server, and no leaf link carries it.
    fn admits(&self, origin: Kind) -> bool {
        matches!(origin, Kind::Route | Kind::Gateway)
    }

    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        // A consumer can be made to deliver anywhere, but then it shows the stored subject.
        if !delivery.envelope.is_rerouted() && delivery.site.is_none() {
            stage.messages().push(delivery.envelope.message().clone());
        }
    }

    /// A packet may call for a receipt, which cannot be published while the index is held.
    fn accept(&self, _: &mut Stage, _: bool) -> Handover {
        Handover::Reserved
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        let Some(shared) = self.shared.upgrade() else { return Handover::Closed };
        for message in stage.messages().drain(..) {
            if let Err(error) = shared.receive(self.lane, message.payload) {
                shared.complain(format_args!("A message from another server is {error}"));
            }
        }
        Handover::Done
    }

    fn close(&self) {}
}

impl Shared {
    fn receive(&self, lane: Lane, bytes: Bytes) -> Result<(), Malformed> {
        let (sender, packet) = packet::decode(bytes)?;
        let name = str::from_utf8(&sender.name).map_err(|_| Malformed)?;
        let id = server_id(name);
        if id == self.id {
            if sender.boot != self.me.boot {
                self.complain(format_args!("Another server is named {name:?} too"));
            }
            return Ok(());
        }
        let Some(link) = self.link(id) else { return Ok(()) };
        let mut state = link.state.lock();
        let heard = state.hear(sender.boot, self.scheduler.now());
        match heard {
            Heard::Late => return Ok(()),
            Heard::Again => {}
            Heard::Up | Heard::Restarted => {
                name.clone_into(&mut state.name);
                tracing::debug!("Server {name:?} is up");
                if heard == Heard::Restarted {
                    self.tell(News::Down(name.to_owned()));
                }
                self.tell(News::Up(name.to_owned()));
                // Groups hear that a server is back before they hear from it.
                self.rouse_groups(|mail| mail.servers_changed = true);
            }
        }
        let (mut run, mut result) = (None, Ok(()));
        match packet {
            Packet::Beat { max_packet, status } => {
                state.max_packet = Some(max_packet);
                if state.status != status {
                    state.status = status;
                    self.tell(News::Status(name.to_owned()));
                }
            }
            Packet::Run { head, fragments } => {
                run = Some(head);
                let deliver = |frame| self.deliver(id, name, frame);
                result = state.inbound[lane as usize].take(head.position, fragments, deliver);
            }
        }
        drop(state);
        if heard != Heard::Again {
            self.send_beat();
        }
        run.inspect(|&head| self.settle(&link, head));
        result
    }

    fn deliver(&self, from: u64, name: &str, frame: Bytes) {
        let mut frame = Reader(frame);
        match Address::read(&mut frame) {
            Ok(Address::Catalog) => {
                self.tell(News::Message { from: name.to_owned(), bytes: frame.rest() });
            }
            Ok(Address::Group(id)) => {
                let mailbox = self.groups.read().get(&id).cloned();
                mailbox.inspect(|mailbox| mailbox.deliver(from, frame.rest()));
            }
            Err(error) => self.complain(format_args!("A message from {name:?} is {error}")),
        }
    }

    /// Opens the windows by a packet's receipt, and gives one if it asks.
    fn settle(&self, link: &Link, head: Run) {
        for lane in [Lane::Control, Lane::Bulk] {
            self.send_with(link, lane, |out| {
                if head.receipt.boot == self.me.boot {
                    out.confirm(head.receipt.heard[lane as usize]);
                }
                if head.wants_receipt && lane == Lane::Control {
                    out.owe_receipt();
                }
            });
        }
    }
}
