//! The log: gnatwire's `tracing` events as nats-server's lines or as JSON, on standard error or in a file.

mod file;
mod line;

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use gnatwire_config::LogOptions;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Level, LevelFilter, Metadata, Subscriber};

use file::LogFile;
pub(crate) use line::is_unsafe;

/// A log's settings with its file already open, so that switching to it cannot fail.
pub(crate) struct Output {
    debug: bool,
    trace: bool,
    json: bool,
    /// `None` leaves the time out.
    zone: Option<TimeZone>,
    file: Option<LogFile>,
}

impl Output {
    pub(crate) fn open(options: &LogOptions) -> Result<Self> {
        let file = options.file.as_deref().map(|path| {
            LogFile::open(path, options.size_limit, options.max_files)
                .with_context(|| format!("cannot open the log file {}", path.display()))
        });
        let zone = if options.utc { TimeZone::UTC } else { TimeZone::system() };
        Ok(Self {
            debug: options.debug,
            trace: options.trace,
            json: options.json,
            zone: options.time.then_some(zone),
            file: file.transpose()?,
        })
    }
}

/// The process's subscriber. `tracing` remembers its answer for each call site, so a line whose
/// level is off costs one load. Debug and trace are separate switches, not steps of one scale.
pub(crate) struct Log {
    debug: AtomicBool,
    trace: AtomicBool,
    output: Mutex<Output>,
}

impl Log {
    pub(crate) fn install(output: Output) -> Result<Arc<Self>> {
        let (debug, trace) = (output.debug.into(), output.trace.into());
        let log = Arc::new(Self { debug, trace, output: Mutex::new(output) });
        tracing::subscriber::set_global_default(Arc::clone(&log))?;
        Ok(log)
    }

    pub(crate) fn switch_to(&self, output: Output) {
        self.debug.store(output.debug, Relaxed);
        self.trace.store(output.trace, Relaxed);
        *self.output.lock() = output;
        tracing_core::callsite::rebuild_interest_cache();
    }

    /// Logs why the process is about to fail.
    pub(crate) fn fatal(&self, text: &str) {
        self.write("FTL", text);
    }

    fn write(&self, label: &str, text: &str) {
        let mut output = self.output.lock();
        // The clock is read under the lock, so that times in the log never go back.
        let (now, zone, pid) = (Timestamp::now(), output.zone.as_ref(), std::process::id());
        let line = match output.json {
            true => line::json(pid, zone.map(|zone| (now, zone.to_offset(now))), label, text),
            false => line::format(pid, zone.map(|zone| zone.to_datetime(now)), label, text),
        };
        // A line that the file cannot take goes to standard error. After that there is nobody to tell.
        if output.file.as_mut().is_none_or(|file| file.append(line.as_bytes()).is_err()) {
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let level_is_on = match *metadata.level() {
            Level::TRACE => self.trace.load(Relaxed),
            Level::DEBUG => self.debug.load(Relaxed),
            _ => true,
        };
        level_is_on && !metadata.is_span() && metadata.target().starts_with("gnatwire")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(match (self.trace.load(Relaxed), self.debug.load(Relaxed)) {
            (true, _) => LevelFilter::TRACE,
            (false, true) => LevelFilter::DEBUG,
            (false, false) => LevelFilter::INFO,
        })
    }

    fn event(&self, event: &Event<'_>) {
        let label = match *event.metadata().level() {
            Level::ERROR => "ERR",
            Level::WARN => "WRN",
            Level::INFO => "INF",
            Level::DEBUG => "DBG",
            Level::TRACE => "TRC",
        };
        self.write(label, &line::text_of(event));
    }

    // The format has no place for spans, and `enabled` turns them all down.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
