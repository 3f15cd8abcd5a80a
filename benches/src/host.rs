//! What the operating system knows about the machine and its processes.

use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::statistics::percentile;

/// The CPU time that a process has used: user and system, over all its threads, past and present.
///
/// This is the scheduler's own nanosecond count. A thread that is on a core lags by up to a tick,
/// so read it while the process is quiet.
#[cfg(target_os = "linux")]
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    let time = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.try_into()?))
        .and_then(nix::time::clock_gettime)
        .with_context(|| format!("cannot read the CPU clock of process {pid}"))?;
    Ok(time.into())
}

/// Fails: only Linux is known to give another process's CPU time precisely enough.
#[cfg(not(target_os = "linux"))]
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    anyhow::bail!("cannot read the CPU clock of process {pid}: this workload needs Linux")
}

/// A process's resident memory in bytes. The kernel's socket buffers are not part of it.
pub(crate) fn resident_memory(pid: u32) -> Result<u64> {
    // This file walks the page tables; the counters behind `status` are approximate.
    memory_field(&format!("/proc/{pid}/smaps_rollup"), "Rss")
}

/// The most resident memory that a process has had, in bytes.
pub(crate) fn peak_resident_memory(pid: u32) -> Result<u64> {
    memory_field(&format!("/proc/{pid}/status"), "VmHWM")
}

fn memory_field(path: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read {path}: this workload needs Linux"))?;
    let kibibytes = field(&text, name).and_then(|value| value.strip_suffix(" kB")?.parse().ok());
    kibibytes.map(|size: u64| size * 1024).with_context(|| format!("{path} has no {name} line"))
}

/// The median and the p99.9 of the time to overwrite a 4 KiB block of a file in `dir` and sync its data.
pub(crate) fn sync_time(dir: &Path) -> Result<(Duration, Duration)> {
    const BLOCK: usize = 4096;
    const SAMPLES: usize = 10_000;
    let mut file = tempfile::tempfile_in(dir)
        .with_context(|| format!("cannot make a file in {}", dir.display()))?;
    file.write_all(&vec![0; BLOCK * SAMPLES])?;
    file.sync_all()?;
    file.rewind()?;
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        let started = Instant::now();
        file.write_all(&[1; BLOCK])?;
        file.sync_data()?;
        samples.push(started.elapsed());
    }
    percentile(&mut samples, 500).zip(percentile(&mut samples, 999)).context("no sync was timed")
}

/// Lets this process, and the servers that it starts from now on, each open `count` files.
pub(crate) fn allow_open_files(count: u64) -> Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_none_or(|current| current >= count) {
        return Ok(());
    }
    ensure!(
        maximum.is_none_or(|maximum| maximum >= count),
        "this workload needs {count} open files: raise the hard limit (ulimit -Hn)"
    );
    setrlimit(Resource::Nofile, Rlimit { current: Some(count), maximum })
        .context("cannot raise the limit on open files")
}

/// The CPU, the number of cores and the kernel, on one line.
pub(crate) fn describe() -> String {
    let uname = rustix::system::uname();
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    format!(
        "{} ({}), {} cores, {} {}",
        field(&cpuinfo, "model name").unwrap_or("unknown CPU"),
        uname.machine().to_string_lossy(),
        thread::available_parallelism().map_or_else(|_| "?".to_owned(), |cores| cores.to_string()),
        uname.sysname().to_string_lossy(),
        uname.release().to_string_lossy(),
    )
}

/// The value on the first `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_includes_threads_that_have_ended() {
        let burn = Duration::from_millis(20);
        let own_time = || nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
        let before = cpu_time(std::process::id()).unwrap();
        thread::spawn(move || while own_time().unwrap() < burn {}).join().unwrap();
        assert!(cpu_time(std::process::id()).unwrap() - before >= burn);
    }

    #[test]
    fn resident_memory_is_in_bytes() {
        let held = std::hint::black_box(vec![1_u8; 16 << 20]);
        assert!(resident_memory(std::process::id()).unwrap() >= held.len() as u64);
    }

    #[test]
    fn a_missing_process_is_an_error() {
        let beyond_pid_max = 1 << 23;
        assert!(cpu_time(beyond_pid_max).is_err());
        assert!(resident_memory(beyond_pid_max).is_err());
    }
}

/// The space that the files under `dir` take. One that goes meanwhile takes none.
pub(crate) fn disk_use(dir: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        bytes += match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => disk_use(&entry.path())?,
            Ok(metadata) => metadata.blocks() * 512,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => 0,
            Err(error) => return Err(error.into()),
        };
    }
    Ok(bytes)
}
