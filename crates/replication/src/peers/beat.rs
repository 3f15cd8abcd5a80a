//! Telling all servers that this one is alive, and noticing those that are not.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use gnatwire_jetstream::seam::Alarm;
use gnatwire_store::Time;

use super::lane::Outbound;
use super::link::{Link, SILENT_BEATS};
use super::{ALL, Lane, News, Shared};

const BEAT: Duration = Duration::from_millis(150);
/// A frame that must not be missed goes out with this many beats. A peer that gets none of them has
/// taken this server for down meanwhile.
const REPEATS: u32 = 2 * SILENT_BEATS;
const MAX_REPEATED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Pulse {
    /// `None` once closed.
    pub alarm: Option<Alarm>,
    last: Option<Time>,
    /// Frames with their receivers, and how often each has gone.
    repeated: VecDeque<(u64, Vec<Bytes>, u32)>,
}

impl Pulse {
    pub(super) fn repeat(&mut self, to: u64, frame: Vec<Bytes>) {
        if self.repeated.len() < MAX_REPEATED {
            self.repeated.push_back((to, frame, 0));
        }
    }
}

impl Shared {
    /// It runs where time is kept and not on the pool, so that slow disks cannot hold it up.
    pub(super) fn beat(&self) {
        let (now, mut pulse) = (self.scheduler.now(), self.pulse.lock());
        let Some(alarm) = &mut pulse.alarm else { return };
        alarm.set(Some(now + BEAT));
        let last = pulse.last.replace(now);
        pulse.repeated.iter_mut().for_each(|(_, _, times)| *times += 1);
        pulse.repeated.retain(|(_, _, times)| *times <= REPEATS);
        let repeated = pulse.repeated.clone();
        drop(pulse);

        self.send_beat();
        for link in self.all_links() {
            let mut state = link.state.lock();
            if state.count_beat() {
                self.tell(News::Down(state.name.clone()));
                drop(state);
                self.give_up_on(&link);
                continue;
            }
            let step = if state.is_alive { Outbound::probe } else { Outbound::clear };
            drop(state);
            self.send_with(&link, Lane::Control, step);
            self.send_with(&link, Lane::Bulk, step);
        }
        repeated.into_iter().for_each(|(to, frame, _)| self.send(to, Lane::Control, frame));
        if last.is_some_and(|last| now.since(last) > BEAT * SILENT_BEATS) {
            self.rouse_groups(|mail| mail.was_paused = true);
        }
    }

    pub(super) fn send_beat(&self) {
        let beat = self.beat.lock().clone();
        self.publish(Lane::Control, ALL, &beat);
    }

    /// For a server that has just been found down.
    pub(super) fn give_up_on(&self, link: &Link) {
        tracing::debug!("Server {:?} is down", link.state.lock().name);
        link.lanes.iter().for_each(|lane| lane.lock().clear());
        self.rouse_groups(|mail| mail.servers_changed = true);
    }
}
