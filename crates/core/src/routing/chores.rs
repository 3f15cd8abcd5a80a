//! Changes to one account's index that follow from changes to another's.
//!
//! Nobody may hold two indexes at once. So such a change is noted while the first is held, and made
//! by the same thread as soon as it has let go.

use std::collections::VecDeque;

use parking_lot::{Mutex, ReentrantMutex};

type Chore = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Chores {
    waiting: Mutex<VecDeque<Chore>>,
    /// Held while chores are done, which keeps them in order. It says whether they are being done.
    turn: ReentrantMutex<std::cell::Cell<bool>>,
}

impl Chores {
    pub(crate) fn add(&self, chore: impl FnOnce() + Send + 'static) {
        self.waiting.lock().push_back(Box::new(chore));
    }

    /// Returns once every chore so far is done, with those that they lead to, by whichever thread.
    pub(super) fn finish(&self) {
        let busy = self.turn.lock();
        // A chore changes an index, which ends up here. The loop below will see to what it added.
        if busy.replace(true) {
            return;
        }
        while let Some(chore) = self.next() {
            chore();
        }
        busy.set(false);
    }

    fn next(&self) -> Option<Chore> {
        self.waiting.lock().pop_front()
    }
}
