//! What the whole process uses. Where the system does not say, the figure is left out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Readings closer together than this would be mostly noise.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(1);

#[cfg(target_os = "linux")]
pub(crate) fn resident_bytes() -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn resident_bytes() -> Option<u64> {
    None
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
pub(crate) fn cpu_time() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(crate) fn cpu_time() -> Option<Duration> {
    None
}

/// Measures CPU use between requests, so that an idle server needs no timer for it.
#[derive(Debug)]
pub(crate) struct CpuMeter(Mutex<Sample>);

#[derive(Debug)]
struct Sample {
    at: Instant,
    used: Option<Duration>,
    percent: Option<f64>,
}

impl CpuMeter {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Sample { at: Instant::now(), used: cpu_time(), percent: None }))
    }

    /// The share of one core that was used since the reading before.
    pub(crate) fn percent(&self) -> Option<f64> {
        let (mut last, at, used) = (self.0.lock(), Instant::now(), cpu_time()?);
        let elapsed = at - last.at;
        let percent = (1000.0 * used.saturating_sub(last.used?).div_duration_f64(elapsed)).round();
        if elapsed >= SHORTEST_SAMPLE {
            *last = Sample { at, used: Some(used), percent: Some(percent / 10.0) };
        }
        last.percent.or(Some(percent / 10.0))
    }
}
