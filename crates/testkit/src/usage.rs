//! What a process holds, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// A process's use of the machine.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// Resident bytes, without those of mapped files such as the program itself.
    pub memory: u64,
    /// Open files and sockets.
    pub descriptors: u64,
    /// Processor time so far, the kernel's included.
    pub cpu: Duration,
}

impl Usage {
    /// Reads it now.
    ///
    /// # Errors
    /// When the process has ended, or the system is not Linux.
    pub fn of(pid: u32) -> Result<Self> {
        Self::read(pid).with_context(|| format!("/proc has no figures for process {pid}"))
    }

    fn read(pid: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let (_, memory) = status.split_once("RssAnon:")?;
        let kib: u64 = memory.split_whitespace().next()?.parse().ok()?;
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The times are fields 14 and 15. The name, which is field 2, may hold spaces.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks = times.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?;
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count() as u64;
        Some(Self { memory: kib << 10, descriptors, cpu: TICK * ticks })
    }
}
