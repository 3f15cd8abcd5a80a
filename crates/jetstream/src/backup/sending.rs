//! Sending an archive: chunks that each ask for an answer, and an empty message with the outcome.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_jetstream_api::SnapshotRequest;
use gnatwire_jetstream_api::advisory::{ClientInfo, SnapshotComplete};
use gnatwire_store::Time;
use gnatwire_subject::Filter;

use super::PATIENCE;
use super::framing::Packer;
use super::transfer::{self, Work};
use crate::api::{advise, speak};
use crate::catalog::Label;
use crate::packet::{Packet, Packets};
use crate::shell::{Host, Tenant, send_unattached};
use crate::stream::{Reading, timestamp};

/// The least, the default and the most.
const CHUNK: [usize; 3] = [1 << 10, 128 << 10, 1 << 20];
const WINDOW: [usize; 3] = [1 << 10, 8 << 20, 32 << 20];
/// Clients subscribe only once they have the answer to their request. Until this is over a wildcard
/// does not count: it is likely the one for their replies, which drops what it does not expect.
const WAIT_FOR_INTEREST: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(2);

struct Sending {
    host: Arc<Host>,
    tenant: Arc<Tenant>,
    event: SnapshotComplete,
    to: String,
    /// What the subjects for the answers start with. They end with the bytes sent until then.
    acks: String,
    chunk: usize,
    window: u64,
    /// Absent once all has been read.
    reading: Option<Reading>,
    packer: Packer,
    unsent: Vec<u8>,
    sent: u64,
    acknowledged: u64,
    heard_at: Time,
}

pub(crate) fn begin_backup(
    host: &Arc<Host>,
    tenant: &Arc<Tenant>,
    stream: &str,
    (request, client, reading): (SnapshotRequest, ClientInfo, Reading),
) {
    let (engine, now) = (&tenant.engine, tenant.engine.now());
    let acks = format!("$JS.SNAPSHOT.ACK.{stream}.{:016x}.", engine.scheduler.random());
    let Ok(filter) = Filter::new(&format!("{acks}>")) else { return };
    let within = |asked, [least, default, most]: [usize; 3]| {
        if asked == 0 { default } else { usize::clamp(asked, least, most) }
    };
    let (mut event, mut unsent) = (SnapshotComplete::default(), Vec::new());
    (event.stream, event.client, event.start) = (stream.to_owned(), client, timestamp(now));
    let sending = Sending {
        host: Arc::clone(host),
        tenant: Arc::clone(tenant),
        event,
        to: request.deliver_subject,
        acks,
        chunk: within(request.chunk_size, CHUNK),
        window: within(request.window_size, WINDOW) as u64,
        reading: Some(reading),
        packer: Packer::begin(&mut unsent),
        unsent,
        sent: 0,
        acknowledged: 0,
        heard_at: now,
    };
    transfer::start(engine, &tenant.account, filter, sending);
}

impl Work for Sending {
    fn step(&mut self, mail: Option<Vec<Message>>, now: Time) -> Option<Time> {
        let offsets =
            mail.iter().flatten().filter_map(|it| it.subject.rsplit('.').next()?.parse().ok());
        if let Some(offset) = offsets.filter(|&it| it > self.acknowledged && it <= self.sent).max()
        {
            (self.acknowledged, self.heard_at) = (offset, now);
        }
        let status = match self.advance(now) {
            Ok(Some(next)) => return Some(next),
            Ok(None) => {
                self.event.end = timestamp(now);
                let Tenant { engine, account, .. } = &*self.tenant;
                speak(engine, account, |out, cx| advise(self.event.clone(), out, cx));
                "204".to_owned()
            }
            Err(why) => {
                let label = Label(self.tenant.name(), &self.event.stream);
                tracing::warn!("The backup of stream {label} has failed: {why}");
                why.replace(char::is_control, " ")
            }
        };
        let (mut last, headers) = (Packets::default(), format!("NATS/1.0 {status}\r\n\r\n"));
        last.push(&Packet { headers: headers.as_bytes(), ..Packet::to(self.to.as_bytes()) });
        send_unattached(&self.tenant.account, &last);
        None
    }
}

impl Sending {
    /// Says when to go on, or `None` once every chunk has arrived. An error is a status with its text.
    fn advance(&mut self, now: Time) -> Result<Option<Time>, String> {
        let (account, is_early) =
            (&self.tenant.account, self.sent == 0 && now < self.heard_at + WAIT_FOR_INTEREST);
        if is_early && !account.has_exact_interest(&self.to, None) {
            return Ok(Some(now + LOOK_EVERY));
        } else if !account.has_interest(&self.to) {
            return Err("408 No Interest".to_owned());
        }
        if self.sent - self.acknowledged < self.window && self.unsent.len() < self.chunk {
            self.read()?;
        }
        let (mut chunks, mut done) = (Packets::default(), 0);
        for payload in self.unsent.chunks(self.chunk) {
            let is_short = payload.len() < self.chunk && self.reading.is_some();
            if is_short || self.sent - self.acknowledged >= self.window {
                break;
            } else if self.sent == self.acknowledged {
                self.heard_at = now;
            }
            (self.sent, done) = (self.sent + payload.len() as u64, done + payload.len());
            let reply = format!("{}{}.{}", self.acks, payload.len(), self.sent);
            chunks.push(&Packet {
                reply: reply.as_bytes(),
                payload,
                ..Packet::to(self.to.as_bytes())
            });
        }
        self.unsent.drain(..done);
        send_unattached(&self.tenant.account, &chunks);
        let waits = self.sent - self.acknowledged;
        if self.reading.is_some() && waits < self.window {
            Ok(Some(now))
        } else if waits == 0 {
            Ok(None)
        } else if now >= self.heard_at + PATIENCE {
            Err("408 No Flow Response".to_owned())
        } else {
            Ok(Some(self.heard_at + PATIENCE))
        }
    }

    /// It waits until what it has read is committed.
    fn read(&mut self) -> Result<(), String> {
        let Some(mut reading) = self.reading.take() else { return Ok(()) };
        let piece =
            self.host.call(move |stream, _| Ok((stream.read_backup(&mut reading)?, reading)));
        let piece = piece.wait(&self.tenant.engine);
        let (records, reading) = piece.map_err(|error| format!("500 {}", error.description))?;
        self.packer.pack(&records, &mut self.unsent);
        match reading.is_done {
            true => self.packer.end(&mut self.unsent),
            false => self.reading = Some(reading),
        }
        Ok(())
    }
}
