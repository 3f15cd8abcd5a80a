//! Which consumers need attention, and when. A step costs nothing for the others.

use std::collections::{BTreeSet, VecDeque};

use gnatwire_store::Time;

use super::Id;

#[derive(Debug, Clone, Copy, Default)]
struct Marks {
    woken: bool,
    touched: bool,
    alarm: Option<Time>,
}

/// Each list holds an id at most once.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    marks: Vec<Marks>,
    /// Those that may have something to deliver, in turn.
    woken: VecDeque<Id>,
    /// Those that may have something to log, or an earlier deadline.
    touched: Vec<Id>,
    alarms: BTreeSet<(Time, Id)>,
}

impl Agenda {
    #[inline]
    fn marks(&mut self, id: Id) -> &mut Marks {
        if self.marks.len() <= id.0 {
            self.marks.resize(id.0 + 1, Marks::default());
        }
        &mut self.marks[id.0]
    }

    #[inline]
    pub(super) fn touch(&mut self, id: Id) {
        if !std::mem::replace(&mut self.marks(id).touched, true) {
            self.touched.push(id);
        }
    }

    /// Touches it too.
    #[inline]
    pub(super) fn wake(&mut self, id: Id) {
        self.touch(id);
        if !std::mem::replace(&mut self.marks(id).woken, true) {
            self.woken.push_back(id);
        }
    }

    pub(super) fn next_woken(&mut self) -> Option<Id> {
        let id = self.woken.pop_front()?;
        self.marks(id).woken = false;
        Some(id)
    }

    pub(super) fn next_touched(&mut self) -> Option<Id> {
        let id = self.touched.pop()?;
        self.marks(id).touched = false;
        Some(id)
    }

    /// Sets an alarm, unless an earlier one is set. Deadlines mostly move away, and an alarm that
    /// rings early costs less than moving it after every message.
    pub(super) fn set_alarm(&mut self, id: Id, at: Time) {
        if self.marks(id).alarm.is_none_or(|set| at < set) {
            self.clear_alarm(id);
            self.marks(id).alarm = Some(at);
            self.alarms.insert((at, id));
        }
    }

    pub(super) fn clear_alarm(&mut self, id: Id) {
        if let Some(at) = self.marks(id).alarm.take() {
            self.alarms.remove(&(at, id));
        }
    }

    pub(super) fn next_alarm(&mut self, now: Time) -> Option<Id> {
        let &(_, id) = self.alarms.first().filter(|&&(at, _)| at <= now)?;
        self.clear_alarm(id);
        Some(id)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        if self.woken.is_empty() && self.touched.is_empty() {
            self.alarms.first().map(|&(at, _)| at)
        } else {
            Some(Time(0))
        }
    }
}
