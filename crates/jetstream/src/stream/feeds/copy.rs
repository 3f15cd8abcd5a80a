//! Storing what a feed delivers.

use std::io::Write;
use std::time::Duration;

use gnatwire_jetstream_api::{AckSubject, ApiError, header};
use gnatwire_store::{Sequence, StoreError, Time};

use super::Feeds;
use crate::headers;
use crate::packet::Packet;
use crate::stream::instructions::is_for_first_stream;
use crate::stream::publish::{Allowance, NotStored, Sender};
use crate::stream::{Context, Stream};

/// A mirror keeps a message's time, unless that is further ahead than this. A stream's time never
/// goes back, so one wild clock would otherwise age all that it holds.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(60);

impl Stream {
    /// A message to one of the feeds' subjects.
    pub(in crate::stream) fn take_fed(
        &mut self,
        packet: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let (route, feeds) = (packet.route.get(1..).unwrap_or_default(), &mut self.feeds);
        let Some(&at) = feeds.by_subject.get(route) else { return Ok(()) };
        let Some(feed) = feeds.all.get_mut(at) else { return Ok(()) };
        if feeds.touched.last() != Some(&at) {
            feeds.touched.push(at);
        }
        let Some(ack) = feed.hear(route, packet, cx.now, &mut self.out) else { return Ok(()) };
        let refusal = if feed.is_new(&ack) { self.copy(at, packet, &ack, cx)? } else { None };
        match (self.feeds.all.get_mut(at), refusal) {
            (Some(feed), Some(why)) => feed.block(why, cx.now),
            (Some(feed), None) => feed.took(&ack),
            (None, _) => {}
        }
        Ok(())
    }

    /// Stores a delivery of the feed `at`, or says why not.
    fn copy(
        &mut self,
        at: usize,
        delivery: &Packet<'_>,
        ack: &AckSubject<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Option<ApiError>, StoreError> {
        let Feeds { all, subject, trail, headers, .. } = &mut self.feeds;
        let Some(feed) = all.get(at) else { return Ok(None) };
        let (plan, seq, last) = (&feed.plan, Sequence(ack.stream_seq), self.store.state().last);
        let sender = if plan.is_mirror {
            if seq <= last {
                // A purge can take a mirror past its origin.
                let is_reused = ack.stream_seq <= feed.position.seq;
                let why =
                    "the origin has been made again, and a mirror cannot use its sequences twice";
                return Ok(is_reused.then(|| feed.error(why)));
            }
            headers::rewrite(delivery.headers, is_for_first_stream, &[], headers);
            Sender::Mirror(seq, Time(ack.time).min(cx.now + MAX_CLOCK_LEAD))
        } else {
            trail.clear();
            // A `Vec` takes any bytes.
            let _ = write!(trail, "{} {seq} {} ", plan.label, plan.trail);
            trail.extend_from_slice(delivery.subject);
            headers::rewrite(
                delivery.headers,
                is_for_first_stream,
                &[(header::STREAM_SOURCE, trail)],
                headers,
            );
            Sender::Source
        };
        let mut transforms = plan.transforms.iter();
        let is_renamed =
            transforms.any(|it| it.apply(delivery.subject, || cx.env.random(), subject));
        let added_bytes = headers.len().saturating_sub(delivery.headers.len());
        // The origin has limited the headers, but for what it has added itself.
        let header_bytes = added_bytes + (8 << 10);
        let allowance = Allowance { sender, header_bytes, added_bytes, ..Allowance::default() };
        let (subject, headers) = (std::mem::take(subject), std::mem::take(headers));
        let to = Packet::to(if is_renamed { &subject } else { delivery.subject });
        let outcome = self.admit(
            &Packet { headers: &headers, payload: delivery.payload, ..to },
            &allowance,
            cx,
        );
        (self.feeds.subject, self.feeds.headers) = (subject, headers);
        outcome.map_or_else(NotStored::refusal, |_| Ok(None))
    }
}
