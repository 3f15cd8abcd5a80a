//! The routes between servers.
//!
//! A pair of servers has one connection, with a lane for each account. A lane keeps its order and
//! loses nothing while the connection lasts, as TCP does; lanes overtake one another. Replication's
//! own messages get worse than that: any may be lost, repeated or late.

use std::hash::Hash;
use std::time::Duration;

use super::agenda::{Event, Input};
use super::ports::Frame;
use super::{World, micros, name};
use crate::trace::say;

const PEER_PREFIX: &str = "$NRG.";
/// How long a server waits before it dials again, in microseconds.
const REDIAL: std::ops::Range<u64> = 5_000..150_000;

/// One direction between two servers, as its sender sees it.
#[derive(Default)]
pub(super) struct Path {
    connection: Option<u64>,
    /// How many faults are blocking it. What is sent meanwhile is held.
    blocks: usize,
    held: Vec<(usize, Frame)>,
    /// When each lane's last frame arrives.
    lanes: Vec<Duration>,
    is_dialling: bool,
}

/// What the network does to messages. Chances are in percent, and for replication's messages only.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Weather {
    pub loss: u8,
    pub repeats: u8,
    pub stragglers: u8,
    /// The most that any message is delayed by, beyond the latency, in microseconds.
    pub delay: u64,
}

impl World {
    pub(super) fn send_frame(&mut self, from: usize, to: usize, account: usize, frame: Frame) {
        let path = &mut self.paths[from][to];
        let Some(connection) = path.connection else { return };
        if path.blocks > 0 {
            return path.held.push((account, frame));
        }
        let (weather, now) = (self.weather, self.agenda.now());
        let mut arrival = now + micros(self.rng.u64(20..=self.setup.latency + weather.delay));
        let (mut keeps_order, mut copies) = (true, 1);
        if let Frame::Message(message, _) = &frame {
            (now, message.subject.as_str(), &message.payload).hash(&mut self.digest);
            if message.subject.starts_with(PEER_PREFIX) {
                if message.size() > self.setup.max_payload {
                    let size = message.size();
                    return self.fail(format!("{size} bytes on {} fit no link", message.subject));
                }
                let mut happens = |chance| chance > 0 && self.rng.u8(..100) < chance;
                keeps_order = !happens(weather.stragglers);
                copies =
                    if happens(weather.loss) { 0 } else { 1 + u8::from(happens(weather.repeats)) };
            }
            let (subject, size) = (&message.subject, message.size());
            say!(Wire, "{} > {} {subject} {size} bytes x{copies}", name(from), name(to));
        }
        if keeps_order {
            path.lanes.resize(path.lanes.len().max(account + 1), Duration::ZERO);
            arrival = arrival.max(path.lanes[account]);
            path.lanes[account] = arrival;
        } else {
            arrival += micros(self.rng.u64(..400_000));
        }
        let input = |frame| Input::Frame { from, connection, account, frame: Box::new(frame) };
        if copies == 2 {
            let later = arrival + micros(self.rng.u64(..50_000));
            self.input_at(later, to, input(frame.clone()));
        }
        if copies > 0 {
            self.input_at(arrival, to, input(frame));
        }
    }

    pub(super) fn is_connected(&self, server: usize, peer: usize, connection: u64) -> bool {
        self.paths[server][peer].connection == Some(connection)
    }

    /// Has two servers connect as soon as they can.
    pub(super) fn redial(&mut self, a: usize, b: usize) {
        let (a, b) = (a.min(b), a.max(b));
        if a != b && !std::mem::replace(&mut self.paths[a][b].is_dialling, true) {
            self.agenda.after(micros(self.rng.u64(REDIAL)), Event::Dial(a, b));
        }
    }

    pub(super) fn dial(&mut self, a: usize, b: usize) {
        self.paths[a][b].is_dialling = false;
        let ends = [(a, b), (b, a)];
        if !self.is_up(a) || !self.is_up(b) {
            return;
        }
        if ends.iter().any(|&(x, y)| self.paths[x][y].blocks > 0 || self.machines[x].is_paused()) {
            return self.redial(a, b);
        }
        self.connections += 1;
        for (server, peer) in ends {
            self.close_end(server, peer);
            self.flush(server);
            self.paths[server][peer].connection = Some(self.connections);
        }
        say!(Wire, "{} and {} connect", name(a), name(b));
        for (server, peer) in ends {
            self.with_process(server, |process| process.ports.greet(peer));
        }
    }

    /// A server learns that its connection has gone.
    pub(super) fn close_end(&mut self, server: usize, peer: usize) {
        if self.drop_end(server, peer) {
            self.with_process(server, |process| process.lose_peer(peer));
        }
    }

    /// Says whether it was connected.
    pub(super) fn drop_end(&mut self, server: usize, peer: usize) -> bool {
        let path = &mut self.paths[server][peer];
        path.held.clear();
        path.lanes.clear();
        path.connection.take().is_some()
    }

    /// Tells `server` soon that its connection has gone. What is still on its way then is lost.
    pub(super) fn hang_up_on(&mut self, server: usize, peer: usize) {
        if let Some(connection) = self.paths[server][peer].connection {
            let time = self.agenda.now() + micros(self.rng.u64(..2 * self.setup.latency));
            self.input_at(time, server, Input::Hangup { peer, connection });
        }
    }

    /// Breaks a connection so that both ends notice.
    pub(crate) fn reset(&mut self, a: usize, b: usize) {
        self.hang_up_on(a, b);
        self.hang_up_on(b, a);
    }

    /// Lets nothing pass in one direction, and tells nobody.
    pub(crate) fn block(&mut self, from: usize, to: usize) {
        self.paths[from][to].blocks += 1;
    }

    /// Undoes a block. What was held back arrives late, unless the connection `times_out`.
    pub(crate) fn unblock(&mut self, from: usize, to: usize, times_out: bool) {
        let path = &mut self.paths[from][to];
        path.blocks -= 1;
        if times_out {
            // The sender has given up, and so sends nothing after the gap.
            self.hang_up_on(to, from);
            if self.drop_end(from, to) {
                self.input_at(self.agenda.now(), from, Input::Hangup { peer: to, connection: 0 });
            }
        } else if path.blocks == 0 {
            for (account, frame) in std::mem::take(&mut path.held) {
                self.send_frame(from, to, account, frame);
            }
        }
    }

    pub(super) fn hear_hangup(&mut self, server: usize, peer: usize, connection: u64) {
        if self.paths[server][peer].connection.is_none_or(|current| current == connection) {
            self.drop_end(server, peer);
            self.with_process(server, |process| process.lose_peer(peer));
            self.redial(server, peer);
        }
    }
}
