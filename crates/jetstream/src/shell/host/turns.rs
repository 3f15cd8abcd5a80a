//! A stream's turns on the pool: steps, and the disk work between them.

use std::sync::Arc;
use std::time::Instant;

use gnatwire_store::{Job, Write, Written};
use parking_lot::MutexGuard;

use super::Host;
use crate::shell::driver::Step;
use crate::shell::inbox::Inbox;

/// How many steps a busy stream takes before it lets others have its thread.
const STEPS_PER_TURN: u32 = 8;

impl Host {
    pub(super) fn wake(self: &Arc<Self>, mut inbox: MutexGuard<'_, Inbox>) {
        let needed = inbox.claim();
        drop(inbox);
        if needed {
            let host = Arc::clone(self);
            self.engine.pool.spawn(move || host.run(None));
        }
    }

    fn step(self: &Arc<Self>, written: Option<Written>) -> Step {
        let mut driver = self.driver.lock();
        let step = driver.as_mut().map(|driver| driver.step(self, written)).unwrap_or_default();
        if step.is_last {
            // Whoever waits may delete the files, so the log and the store go first.
            *driver = None;
            let mut inbox = self.inbox.lock();
            inbox.has_closed = true;
            inbox.on_closed.drain(..).for_each(|reply| reply.give(Ok(())));
        }
        step
    }

    /// Takes steps until there is nothing to do. A batch is whatever came during the last write.
    fn run(self: Arc<Self>, mut written: Option<Written>) {
        for steps in 1.. {
            let step = self.step(written.take());
            let mut inbox = self.inbox.lock();
            if step.again {
                inbox.note(true);
            }
            match step.write {
                Some(sealed) if sealed.syncs => {
                    inbox.begin_sync();
                    self.wake(inbox);
                    if self.engine.pool.holds_disk_work() {
                        return self.write_later(sealed.write);
                    }
                    let began = Instant::now();
                    written = Some(sealed.write.run());
                    self.engine.syncs.record(began.elapsed());
                    self.inbox.lock().end_sync();
                }
                Some(sealed) => {
                    drop(inbox);
                    written = Some(sealed.write.run());
                }
                None if inbox.stay() => drop(inbox),
                None => return,
            }
            if steps % STEPS_PER_TURN == 0 && self.engine.pool.is_crowded() {
                let host = Arc::clone(&self);
                self.engine.pool.spawn(move || host.run(written));
                return;
            }
        }
    }

    /// Leaves it to a simulator when the write happens, and when the stream hears of that.
    fn write_later(self: Arc<Self>, write: Write) {
        let scheduler = self.engine.scheduler.clone();
        scheduler.clone().spawn_disk_work(move || {
            let written = write.run();
            scheduler.spawn(move || {
                self.inbox.lock().end_sync();
                self.run(Some(written));
            });
        });
    }

    /// Does upkeep on another thread, beside the stream's own work.
    pub(in crate::shell) fn spawn_job(self: &Arc<Self>, job: Job) {
        let host = Arc::clone(self);
        self.engine.pool.spawn_disk_work(move || {
            let done = job.run();
            host.with_driver(|driver| driver.job_ended(done));
            host.signal(|_| {});
        });
    }
}
