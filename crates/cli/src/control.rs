//! `--signal NAME[=PID]`: telling another gnatwire process what to do.

#[cfg(unix)]
pub(crate) use unix::send;

#[cfg(not(unix))]
pub(crate) fn send(_request: &str) -> anyhow::Result<()> {
    anyhow::bail!("--signal works only on Unix")
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, File};
    use std::io::Read;
    use std::path::Path;

    use anyhow::{Context, Result, bail};
    use rustix::process::{Pid, Signal, kill_process};

    pub(crate) fn send(request: &str) -> Result<()> {
        let (name, target) = match request.split_once('=') {
            Some((name, target)) => (name, Some(target)),
            None => (request, None),
        };
        let signal = match name {
            "reload" => Signal::HUP,
            "reopen" => Signal::USR1,
            "ldm" => Signal::USR2,
            "term" => Signal::TERM,
            "quit" => Signal::INT,
            "stop" => Signal::KILL,
            _ => bail!("unknown signal {name:?}: use reload, reopen, ldm, term, quit or stop"),
        };
        let pid = match target {
            Some(target) => named_process(target)?,
            None => only_server(Path::new("/proc"))?,
        };
        kill_process(pid, signal).with_context(|| format!("cannot signal process {pid}"))
    }

    fn named_process(target: &str) -> Result<Pid> {
        if target.is_empty() || target.parse::<i128>().is_ok() {
            return pid(target).with_context(|| format!("{target:?} is not a process id"));
        }
        let mut text = String::new();
        File::open(target)
            .and_then(|file| file.take(64).read_to_string(&mut text))
            .with_context(|| format!("cannot read the pid file {target}"))?;
        pid(text.trim()).with_context(|| format!("{target} does not hold a process id"))
    }

    /// Zero and negative numbers would mean whole groups of processes.
    fn pid(text: &str) -> Option<Pid> {
        text.parse().ok().filter(|&number: &i32| number > 0).and_then(Pid::from_raw)
    }

    /// The one other process whose program file is gnatwire. What a process calls itself does not
    /// count: ours may run under a link named nats-server, beside a real one.
    fn only_server(proc: &Path) -> Result<Pid> {
        const ADVICE: &str = "say which with --signal NAME=PID";
        let own_program = fs::read_link(proc.join("self/exe"))
            .with_context(|| format!("this system cannot list its processes; {ADVICE}"))?;
        let is_ours = |program: &Path| {
            // After an upgrade, the running program's file is marked as deleted.
            let name = program.file_name().and_then(|name| name.to_str());
            program == own_program || matches!(name, Some("gnatwire" | "gnatwire (deleted)"))
        };
        let mut servers: Vec<i32> = fs::read_dir(proc)?
            .flatten()
            .filter(|entry| fs::read_link(entry.path().join("exe")).is_ok_and(|exe| is_ours(&exe)))
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|&number| u32::try_from(number) != Ok(std::process::id()))
            .collect();
        servers.sort_unstable();
        match servers[..] {
            [] => bail!("no gnatwire process was found; {ADVICE}"),
            [only] => Pid::from_raw(only).context(ADVICE),
            _ => bail!("several gnatwire processes are running, {servers:?}; {ADVICE}"),
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn with_no_pid_only_a_single_other_gnatwire_is_chosen() {
            let proc = tempfile::tempdir().unwrap();
            let start = |pid: &str, program: &str| {
                fs::create_dir(proc.path().join(pid)).unwrap();
                std::os::unix::fs::symlink(program, proc.path().join(pid).join("exe")).unwrap();
            };
            let refusal = || only_server(proc.path()).unwrap_err().to_string();
            assert!(refusal().contains("cannot list"));
            start("self", "/opt/nats-server");
            start(&std::process::id().to_string(), "/opt/nats-server");
            start("90000001", "/usr/bin/nats-server");
            assert!(refusal().contains("no gnatwire process"));
            start("90000002", "/usr/bin/gnatwire (deleted)");
            assert_eq!(only_server(proc.path()).ok(), Pid::from_raw(90_000_002));
            start("90000003", "/opt/nats-server");
            assert!(refusal().contains("[90000002, 90000003]"));
        }

        #[test]
        fn a_number_that_means_many_processes_is_refused() {
            for target in ["0", "-1", "-20", "4294967295", ""] {
                let error = named_process(target).unwrap_err().to_string();
                assert!(error.contains("not a process id"), "{target}");
            }
        }
    }
}
