//! The readable account of a run, and the watch for panics.
//!
//! A run has one thread, so both are kept by thread: the product's log lines and panics carry no
//! hint of the run that they belong to.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::Duration;

use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

/// How much of a run is printed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Detail {
    /// Nothing.
    #[default]
    Off,
    /// Faults, and what the servers log.
    Story,
    /// Also each request and its answer.
    Requests,
    /// Also each message between servers, and their finest logs.
    Wire,
}

thread_local! {
    static DETAIL: Cell<Detail> = const { Cell::new(Detail::Off) };
    /// The time, and the server whose code is running.
    static PLACE: Cell<(Duration, Option<usize>)> = const { Cell::new((Duration::ZERO, None)) };
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Prints a line if the run is traced in that much detail.
macro_rules! say {
    ($detail:ident, $($text:tt)*) => {
        if $crate::trace::shows($crate::trace::Detail::$detail) {
            $crate::trace::print(None, format_args!($($text)*));
        }
    };
}
pub(crate) use say;

pub(crate) fn shows(detail: Detail) -> bool {
    DETAIL.get() >= detail
}

pub(crate) fn print(server: Option<usize>, text: fmt::Arguments<'_>) {
    let who = server.map_or_else(|| "--".to_owned(), crate::world::name);
    // A reader that has seen enough, such as `head`, is no reason to fail.
    let _ = writeln!(std::io::stdout(), "{:10.6} {who} {text}", PLACE.get().0.as_secs_f64());
}

pub(crate) fn set_place(now: Duration, server: Option<usize>) {
    PLACE.set((now, server));
}

/// The first panic since the last call, even if the code that panicked has caught it.
pub(crate) fn take_panic() -> Option<String> {
    PANIC.take()
}

/// Runs `run` with its trace printed and its panics noted. If one escapes, that is the error.
pub(crate) fn watch<T>(detail: Detail, run: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_WATCHED.get() || shows(Detail::Story) {
                usual(info);
            }
            if IS_WATCHED.get() {
                let text = info.to_string().replace('\n', " ");
                PANIC.set(PANIC.take().or(Some(text)));
            }
        }));
    });
    let _logs = (detail > Detail::Off).then(|| tracing::subscriber::set_default(Logs));
    DETAIL.set(detail);
    IS_WATCHED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(run));
    IS_WATCHED.set(false);
    DETAIL.set(Detail::Off);
    let panic = take_panic();
    result.map_err(|_| panic.unwrap_or_default())
}

/// Puts the servers' log lines into the trace.
struct Logs;

impl Subscriber for Logs {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_finest = *metadata.level() == tracing::Level::TRACE;
        PLACE.get().1.is_some() && shows(if is_finest { Detail::Wire } else { Detail::Story })
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        print(PLACE.get().1, format_args!("{}{line}", event.metadata().level()));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
