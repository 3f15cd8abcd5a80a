//! nats-server's command line, which follows Go's rules: any name takes one dash or two, a value
//! follows a space or `=`, and a switch takes a value only after `=`.
//!
//! Most flags stand for a key of the configuration file, and their values are checked there.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow, bail};

use crate::settings::Settings;

const MOST_THREADS: usize = 1024;

#[derive(Debug)]
pub(crate) enum Command {
    Help,
    Version,
    Signal(String),
    Check(Settings),
    Serve { settings: Settings, threads: Option<NonZeroUsize> },
}

#[derive(Clone, Copy)]
enum Meaning {
    /// Gives this key its value.
    Key(&'static str),
    /// Turns these keys on or off.
    Switch(&'static [&'static str]),
    /// Belongs to this missing feature, so it may only be empty.
    Refused(&'static str),
    /// Belongs to this missing feature, so it may only be off.
    RefusedSwitch(&'static str),
    Config,
    Threads,
    Signal,
    Check,
    Help,
    Version,
}

const FLAGS: &[(&[&str], Meaning)] = &[
    (&["a", "addr", "net"], Meaning::Key("host")),
    (&["p", "port"], Meaning::Key("port")),
    (&["m", "http_port"], Meaning::Key("http_port")),
    (&["n", "name", "server_name"], Meaning::Key("server_name")),
    (&["client_advertise"], Meaning::Key("client_advertise")),
    (&["P", "pid"], Meaning::Key("pid_file")),
    (&["ports_file_dir"], Meaning::Key("ports_file_dir")),
    (&["l", "log"], Meaning::Key("log_file")),
    (&["log_size_limit"], Meaning::Key("log_size_limit")),
    (&["max_traced_msg_len"], Meaning::Key("max_traced_msg_len")),
    (&["sd", "store_dir"], Meaning::Key("store_dir")),
    (&["profile"], Meaning::Key("prof_port")),
    (&["ms", "https_port"], Meaning::Key("https_port")),
    (&["js", "jetstream"], Meaning::Switch(&["jetstream"])),
    (&["T", "logtime"], Meaning::Switch(&["logtime"])),
    (&["logtime_utc"], Meaning::Switch(&["logtime_utc"])),
    (&["D", "debug"], Meaning::Switch(&["debug"])),
    // `trace_verbose` adds only the system account, which there is not; `-V=false` must clear it.
    (&["V", "trace", "VV"], Meaning::Switch(&["trace", "trace_verbose"])),
    (&["DV", "DVV"], Meaning::Switch(&["debug", "trace", "trace_verbose"])),
    (&["c", "config"], Meaning::Config),
    (&["threads"], Meaning::Threads),
    (&["sl", "signal"], Meaning::Signal),
    (&["t"], Meaning::Check),
    (&["h", "help"], Meaning::Help),
    (&["v", "version"], Meaning::Version),
    (&["user", "pass", "auth"], Meaning::Refused("authentication")),
    (&["tls", "tlsverify", "help_tls"], Meaning::RefusedSwitch("TLS")),
    (&["tlscert", "tlskey", "tlscacert"], Meaning::Refused("TLS")),
    (&["cluster", "cluster_listen", "cluster_name"], Meaning::Refused("clustering")),
    (&["routes", "cluster_advertise", "connect_retries"], Meaning::Refused("clustering")),
    (&["no_advertise"], Meaning::RefusedSwitch("clustering")),
    (&["s", "syslog"], Meaning::RefusedSwitch("syslog output")),
    (&["r", "remote_syslog"], Meaning::Refused("syslog output")),
];

pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command> {
    let arguments: Result<Vec<String>, _> = arguments.map(OsString::into_string).collect();
    let mut arguments = arguments.map_err(|_| anyhow!("an argument is not UTF-8"))?.into_iter();
    let mut settings = Settings::default();
    let (mut threads, mut signal, mut check) = (None, None, false);
    while let Some(argument) = arguments.next() {
        let (flag, attached) = match argument.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None => (argument.as_str(), None),
        };
        if argument == "--" && arguments.len() == 0 {
            break;
        }
        let mut value = || match attached {
            Some(value) => Ok(value.to_owned()),
            None => arguments.next().with_context(|| format!("{flag} needs a value")),
        };
        let switch = || switch(flag, attached);
        match meaning(flag)? {
            Meaning::Key(key) => settings.loader = settings.loader.flag(flag, key, &value()?),
            Meaning::Switch(keys) => {
                for key in keys {
                    settings.loader = settings.loader.flag(flag, key, &switch()?.to_string());
                }
            }
            Meaning::Refused(_) if value().is_ok_and(|value| value.is_empty()) => {}
            Meaning::RefusedSwitch(_) if !switch()? => {}
            Meaning::Refused(feature) | Meaning::RefusedSwitch(feature) => {
                bail!("{flag} is not supported: gnatwire has no {feature}");
            }
            Meaning::Config => {
                settings.file = Some(value()?).filter(|f| !f.is_empty()).map(Into::into);
            }
            Meaning::Threads => threads = Some(thread_count(&value()?)?),
            Meaning::Signal => signal = Some(value()?),
            Meaning::Check => check = switch()?,
            Meaning::Help if switch()? => return Ok(Command::Help),
            Meaning::Version if switch()? => return Ok(Command::Version),
            Meaning::Help | Meaning::Version => {}
        }
    }
    Ok(match signal {
        Some(request) => Command::Signal(request),
        None if check => Command::Check(settings),
        None => Command::Serve { settings, threads },
    })
}

fn meaning(flag: &str) -> Result<Meaning> {
    let name = match flag.strip_prefix("--").or_else(|| flag.strip_prefix('-')) {
        Some(name) => name,
        None if matches!(flag, "help" | "version") => flag,
        None if matches!(flag, "true" | "false") => bail!("write a switch's value as -x={flag}"),
        None => bail!("unexpected argument {flag:?}; a configuration file is given with -c"),
    };
    if let Some((_, meaning)) = FLAGS.iter().find(|(names, _)| names.contains(&name)) {
        return Ok(*meaning);
    }
    let names = FLAGS.iter().flat_map(|(names, _)| *names).filter(|known| known.len() > 2);
    match names.map(|known| (strsim::osa_distance(name, known), known)).min() {
        Some((distance, near)) if distance <= name.len() / 3 => {
            bail!("unknown flag {flag}; did you mean --{near}?")
        }
        _ => bail!("unknown flag {flag}; -h lists the flags"),
    }
}

fn switch(flag: &str, value: Option<&str>) -> Result<bool> {
    match value.map(str::to_ascii_lowercase).as_deref() {
        None | Some("true" | "t" | "1") => Ok(true),
        Some("false" | "f" | "0") => Ok(false),
        Some(_) => bail!("{flag} must be true or false"),
    }
}

fn thread_count(value: &str) -> Result<NonZeroUsize> {
    let count = value.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_THREADS);
    count.with_context(|| format!("--threads must be from 1 to {MOST_THREADS}"))
}

#[cfg(test)]
mod tests {
    use gnatwire_config::Config;

    use super::*;

    fn config(line: &str) -> Config {
        match parse(line.split(' ').map(OsString::from)).unwrap() {
            Command::Serve { settings, .. } => settings.load().unwrap(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn every_spelling_of_a_flag_means_the_same() {
        for line in ["-p -1", "--p -1", "-port=-1", "--port -1", "-p 1 -p -1 --"] {
            assert_eq!(config(line), Config::parse("port: -1").unwrap(), "{line}");
        }
    }

    #[test]
    fn each_flag_sets_its_key() {
        for (line, file) in [
            ("-a ::1 -m 8 -n a=b", "host: '::1', http_port: 8, server_name: a=b"),
            ("--client_advertise=a:1 -P b", "client_advertise: a:1, pid_file: b"),
            (
                "--ports_file_dir a --max_traced_msg_len 9",
                "ports_file_dir: a, max_traced_msg_len: 9",
            ),
            ("-l a --log_size_limit 9", "log_file: a, log_size_limit: 9"),
            ("-T=false --logtime_utc -D", "logtime: off, logtime_utc: on, debug: on"),
            ("-V", "trace: on"),
            ("-DVV -V=0", "debug: on"),
            ("-js=false --user= -ms 0 -t=false", ""),
        ] {
            assert_eq!(config(line), Config::parse(file).unwrap(), "{line}");
        }
    }

    #[test]
    fn the_usage_names_every_flag_that_is_served() {
        let words: Vec<&str> = include_str!("usage.txt").split([' ', ',', '\n']).collect();
        for (names, meaning) in FLAGS {
            let listed = |name: &&str| words.iter().any(|w| w.trim_start_matches('-') == *name);
            let served = !matches!(
                meaning,
                Meaning::Refused(_)
                    | Meaning::RefusedSwitch(_)
                    | Meaning::Key("prof_port" | "https_port")
            );
            assert!(!served || names.iter().all(listed), "{names:?}");
        }
    }
}
