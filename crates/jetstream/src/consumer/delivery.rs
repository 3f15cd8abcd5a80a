//! Choosing a consumer's next message, and sending it.

use gnatwire_jetstream_api::{AckSubject, ReplayPolicy, header};
use gnatwire_store::{Sequence, StoreError};

use super::limits::MAX_LETTERS;
use super::machine::{Consumer, Outlet};
use super::progress::Event;
use super::{Scratch, push, status};
use crate::address::Address;
use crate::outbox::{After, Purpose};
use crate::packet::Packet;
use crate::turn::Turn;

/// Why a consumer has stopped delivering.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// It waits for a message, a receiver, an ack or a timer.
    Waiting,
    /// The outbox is full.
    Full,
}

enum Choice {
    /// This message, for the first, second or later time.
    Send {
        seq: Sequence,
        deliveries: u64,
    },
    /// Choose again.
    GaveUp,
    TooManyPending,
    Nothing,
}

impl Consumer {
    /// Delivers for as long as it can.
    pub(super) fn deliver(
        &mut self,
        scratch: &mut Scratch,
        turn: &mut Turn<'_>,
    ) -> Result<Stop, StoreError> {
        match &mut self.outlet {
            Outlet::Pull(pulls) => pulls.begin_round(),
            // News of an unsubscription may still be on its way.
            Outlet::Push(push) if push.is_bound() => _ = self.check_receivers(turn),
            Outlet::Push(_) => {}
        }
        // A stream can send far faster than anyone reads, and would get its subscriber dropped.
        if matches!(&self.outlet, Outlet::Push(push) if push.is_bound())
            && !self.pace.is_held(turn.now)
            && turn.env.is_behind(super::push::target(&self.settings))
        {
            self.pace.hold(turn.now + super::limits::BACKLOG_WAIT);
        }
        while self.has_receiver() && !self.pace.is_held(turn.now) {
            if turn.out.is_full() {
                return Ok(Stop::Full);
            }
            match self.choose(turn)? {
                Choice::Send { seq, deliveries } if self.choose_pull(turn)? => {
                    self.send(seq, deliveries, scratch, turn)?;
                }
                Choice::GaveUp => {}
                Choice::TooManyPending => break,
                Choice::Send { .. } | Choice::Nothing => {
                    if let Outlet::Pull(pulls) = &mut self.outlet {
                        pulls.ran_dry(turn.out);
                    }
                    break;
                }
            }
        }
        self.ask_for_acks(turn);
        Ok(Stop::Waiting)
    }

    /// Repeats come first, and do not count against `max_ack_pending` again.
    #[inline]
    fn choose(&mut self, turn: &mut Turn<'_>) -> Result<Choice, StoreError> {
        if self.settings.pause_until > turn.now {
            return Ok(Choice::Nothing);
        }
        if let Some(&entry) = self.progress.pending.next_repeat() {
            if self.settings.is_last_delivery(entry.deliveries) {
                self.give_up(entry.seq, entry.deliveries, turn);
                return Ok(Choice::GaveUp);
            }
            return Ok(Choice::Send {
                seq: entry.seq,
                deliveries: entry.deliveries.saturating_add(1),
            });
        }
        if self.progress.pending.in_flight() >= self.settings.max_pending
            || self.progress.letters.len() >= MAX_LETTERS
        {
            return Ok(Choice::TooManyPending);
        }
        let next = match self.settings.extensions.order_by {
            None => self.progress.cursor.peek(&self.settings, turn.store)?,
            Some(_) => self.next_in_order(turn)?,
        };
        Ok(next.map_or(Choice::Nothing, |seq| Choice::Send { seq, deliveries: 1 }))
    }

    /// Sends one message, or else changes what stands in its way.
    #[inline]
    fn send(
        &mut self,
        seq: Sequence,
        deliveries: u64,
        scratch: &mut Scratch,
        turn: &mut Turn<'_>,
    ) -> Result<(), StoreError> {
        if let Outlet::Pull(pulls) = &mut self.outlet
            && !pulls.find_listener(turn)
        {
            return Ok(());
        }
        let (config, is_first) = (&self.settings.config, deliveries == 1);
        let ahead = self.progress.cursor.count(&self.settings, turn.store)?;
        let Some(message) = turn.store.load(seq)? else {
            // The read found it damaged, and removed it.
            self.progress.cursor.thinned();
            self.forget_removed(seq, turn);
            return Ok(());
        };
        // Only history is replayed at its own speed: what comes later has that speed already.
        if config.replay_policy == ReplayPolicy::Original
            && is_first
            && message.time <= self.created
            && !self.pace.replay(message.time, turn.now)
        {
            return Ok(());
        }

        let mut ack = AckSubject::default();
        (ack.stream, ack.consumer) = (turn.config.name.as_bytes(), self.name.as_bytes());
        (ack.deliveries, ack.stream_seq, ack.time) = (deliveries, seq.0, message.time.0);
        ack.consumer_seq = self.progress.delivered().delivery.saturating_add(1);
        let ahead = ahead + self.progress.pending.undelivered() as u64;
        ack.pending = ahead.saturating_sub(is_first.into());
        if let address @ Address { is_spelt_out: true, .. } = turn.env.address() {
            ack.domain = address.domain.as_deref().map(str::as_bytes);
            ack.account_hash = Some(address.account_hash.as_bytes());
        }
        scratch.reply.clear();
        ack.write(&mut scratch.reply);
        let pin = if let Outlet::Pull(pulls) = &self.outlet { pulls.pin.as_ref() } else { None };
        let (mut headers, mut payload) = (message.headers, message.payload);
        if config.headers_only || pin.is_some() {
            headers.clone_into(&mut scratch.bytes);
            if config.headers_only {
                let mut digits = itoa::Buffer::new();
                let size = digits.format(std::mem::take(&mut payload).len());
                status::add_field(&mut scratch.bytes, header::MSG_SIZE, size.as_bytes());
            }
            if let Some(pin) = pin {
                status::add_field(&mut scratch.bytes, header::PIN_ID, pin.id.as_bytes());
            }
            headers = &scratch.bytes;
        }
        let size =
            (message.subject.len() + scratch.reply.len() + headers.len() + payload.len()) as u64;

        let route = match &mut self.outlet {
            Outlet::Pull(pulls) => pulls.offer(size, turn.out),
            Outlet::Push(_) => (config.rate_limit_bps)
                .is_none_or(|rate| self.pace.afford(size, rate, turn.config.max_msg_size, turn.now))
                .then(|| push::target(&self.settings)),
        };
        let Some(route) = route else { return Ok(()) };
        let purpose = if config.is_push() { Purpose::Notice } else { Purpose::PullReply };
        let (reply, to) = (&scratch.reply[..], Packet::to(message.subject));
        turn.out.push(After::Visible, purpose, Packet { route, reply, headers, payload, ..to });
        match &mut self.outlet {
            Outlet::Pull(pulls) => pulls.served(size, turn.now, turn.out),
            Outlet::Push(push) => push.served(size, &self.name, &self.settings, turn),
        }

        self.tally.redeliveries += u64::from(!is_first);
        let is_new = seq >= self.progress.cursor.next();
        self.record(if is_new { Event::Delivered } else { Event::Repeated }, seq, turn.now);
        self.active_at = turn.now;
        Ok(())
    }
}
