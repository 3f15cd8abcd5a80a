//! Runs scripts: the `async` functions that play clients, operators and faults in simulated time.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::ops::RangeBounds;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::trace::{self, Detail, say};
use crate::world::{Death, World, name};

/// A script ends with an error when it has seen what must not happen.
pub(crate) type Verdict<T = ()> = Result<T, String>;
type Script = Pin<Box<dyn Future<Output = Verdict>>>;

/// A script's hold on the world. Clones share it.
#[derive(Clone)]
pub(crate) struct Sim(Rc<Shared>);

struct Shared {
    world: RefCell<World>,
    scripts: RefCell<Vec<Slot>>,
    current: Cell<usize>,
    moments: Cell<u64>,
}

#[derive(Default)]
struct Slot {
    /// Absent while it runs, and once it has ended.
    script: Option<Script>,
    has_ended: bool,
    joiner: Option<usize>,
}

/// A script that has been started.
pub(crate) struct Started(usize);

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Sim {
    pub(crate) fn new(world: World) -> Self {
        let (scripts, current, moments) = Default::default();
        Self(Rc::new(Shared { world: RefCell::new(world), scripts, current, moments }))
    }

    /// Runs until `main` ends, or anything fails. Then it takes the world apart.
    pub(crate) fn run(&self, main: impl Future<Output = Verdict> + 'static) -> Verdict {
        let Started(main) = self.spawn(main);
        let mut verdict = Ok(());
        while verdict.is_ok() && !self.0.scripts.borrow()[main].has_ended {
            let next = self.world().advance();
            verdict = next.and_then(|script| self.resume(script));
        }
        for server in self.all().filter(|_| verdict.is_err() && trace::shows(Detail::Story)) {
            let health = self.world().with_process(server, |process| process.health());
            say!(Story, "in the end, the health of {} is {health:?}", name(server));
        }
        drop(self.0.scripts.take());
        self.all().for_each(|server| self.world().stop(server, Death::Kill));
        verdict
    }

    fn resume(&self, number: usize) -> Verdict {
        let Some(mut script) = self.0.scripts.borrow_mut()[number].script.take() else {
            return Ok(());
        };
        self.0.current.set(number);
        let poll = script.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let slot = &mut self.0.scripts.borrow_mut()[number];
        let Poll::Ready(verdict) = poll else {
            slot.script = Some(script);
            return Ok(());
        };
        slot.has_ended = true;
        slot.joiner.inspect(|&joiner| self.world().wake_at(Duration::ZERO, joiner));
        verdict
    }

    pub(crate) fn spawn(&self, script: impl Future<Output = Verdict> + 'static) -> Started {
        let mut scripts = self.0.scripts.borrow_mut();
        scripts.push(Slot { script: Some(Box::pin(script)), ..Slot::default() });
        self.world().wake_at(Duration::ZERO, scripts.len() - 1);
        Started(scripts.len() - 1)
    }

    pub(crate) async fn join(&self, all: Vec<Started>) {
        for Started(number) in all {
            self.0.scripts.borrow_mut()[number].joiner = Some(self.current());
            let has_ended = || self.0.scripts.borrow()[number].has_ended;
            poll_fn(|_| if has_ended() { Poll::Ready(()) } else { Poll::Pending }).await;
        }
    }

    /// Not to be held across an `await`.
    pub(crate) fn world(&self) -> RefMut<'_, World> {
        self.0.world.borrow_mut()
    }

    pub(crate) fn current(&self) -> usize {
        self.0.current.get()
    }

    pub(crate) fn now(&self) -> Duration {
        self.world().now()
    }

    /// A number that is greater than any before, to put what scripts see in order.
    pub(crate) fn moment(&self) -> u64 {
        self.0.moments.set(self.0.moments.get() + 1);
        self.0.moments.get()
    }

    /// The servers.
    pub(crate) fn all(&self) -> std::ops::Range<usize> {
        0..self.world().servers()
    }

    /// Looks again whenever this script is woken, until there is a value or the time is `deadline`.
    pub(crate) async fn wait_for<T>(
        &self,
        deadline: Duration,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        self.world().wake_at(deadline, self.current());
        poll_fn(|_| match look() {
            None if self.now() < deadline => Poll::Pending,
            value => Poll::Ready(value),
        })
        .await
    }

    pub(crate) async fn sleep(&self, time: Duration) {
        self.wait_for(self.now() + time, || None::<()>).await;
    }

    /// Sleeps for a random number of milliseconds.
    pub(crate) async fn linger(&self, range: std::ops::Range<u64>) {
        self.sleep(Duration::from_micros(self.number(range.start * 1000..range.end * 1000))).await;
    }

    pub(crate) fn number(&self, range: impl RangeBounds<u64>) -> u64 {
        self.world().rng.u64(range)
    }

    pub(crate) fn chance(&self, percent: u64) -> bool {
        self.number(..100) < percent
    }

    pub(crate) fn pick<T>(&self, from: impl IntoIterator<Item = T>) -> Option<T> {
        let all: Vec<T> = from.into_iter().collect();
        self.world().rng.choice(all)
    }
}
