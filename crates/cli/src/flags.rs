//! nats-server's command line, which follows Go's rules: any name takes one dash or two, a value
//! follows a space or `=`, and a switch takes a value only after `=`.
//!
//! Most flags stand for a key of the configuration file, and their values are checked there.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow, bail};
use gnatwire_config::Loader;
use gnatwire_transport::Url;

use crate::settings::Settings;

const USAGE: &str = include_str!("usage.txt");
const MOST_THREADS: usize = 1024;

#[derive(Debug)]
pub(crate) enum Command {
    /// Shows this text.
    Help(&'static str),
    Version,
    Signal(String),
    Check(Settings),
    /// `store`, and what follows it.
    Store(Vec<String>),
    Serve {
        settings: Settings,
        threads: Option<NonZeroUsize>,
    },
}

#[derive(Clone, Copy)]
enum Meaning {
    /// Gives this key its value.
    Key(&'static str),
    /// The same, unless the value is empty: an unset shell variable must not undo the file's
    /// protection.
    Guard(&'static str),
    /// Turns these keys on or off.
    Switch(&'static [&'static str]),
    /// Belongs to this missing feature, so it may only be empty.
    Refused(&'static str),
    /// Belongs to this missing feature, so it may only be off.
    RefusedSwitch(&'static str),
    Cluster,
    Routes,
    Config,
    Threads,
    Signal,
    Check,
    Help(&'static str),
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
    (&["log_format"], Meaning::Key("log_format")),
    (&["max_traced_msg_len"], Meaning::Key("max_traced_msg_len")),
    (&["sd", "store_dir"], Meaning::Key("store_dir")),
    (&["profile"], Meaning::Key("prof_port")),
    (&["ms", "https_port"], Meaning::Key("https_port")),
    (&["js", "jetstream"], Meaning::Switch(&["jetstream"])),
    (&["T", "logtime"], Meaning::Switch(&["logtime"])),
    (&["logtime_utc"], Meaning::Switch(&["logtime_utc"])),
    (&["D", "debug"], Meaning::Switch(&["debug"])),
    // Both keys trace the same, so `-V=false` must clear both.
    (&["V", "trace", "VV"], Meaning::Switch(&["trace", "trace_verbose"])),
    (&["DV", "DVV"], Meaning::Switch(&["debug", "trace", "trace_verbose"])),
    (&["c", "config"], Meaning::Config),
    (&["threads"], Meaning::Threads),
    (&["sl", "signal"], Meaning::Signal),
    (&["t"], Meaning::Check),
    (&["h", "help"], Meaning::Help(USAGE)),
    (&["help_tls"], Meaning::Help(include_str!("usage_tls.txt"))),
    (&["v", "version"], Meaning::Version),
    (&["user"], Meaning::Guard("authorization.user")),
    (&["pass"], Meaning::Guard("authorization.password")),
    (&["auth"], Meaning::Guard("authorization.token")),
    (&["tls"], Meaning::Switch(&["tls"])),
    (&["tlscert"], Meaning::Guard("tls.cert_file")),
    (&["tlskey"], Meaning::Guard("tls.key_file")),
    (&["tlscacert"], Meaning::Guard("tls.ca_file")),
    (&["tlsverify"], Meaning::Switch(&["tls.verify"])),
    (&["cluster", "cluster_listen"], Meaning::Cluster),
    (&["routes"], Meaning::Routes),
    (&["cluster_name"], Meaning::Key("cluster.name")),
    (&["cluster_advertise"], Meaning::Key("cluster.advertise")),
    (&["connect_retries"], Meaning::Key("cluster.connect_retries")),
    (&["no_advertise"], Meaning::Switch(&["cluster.no_advertise"])),
    (&["s", "syslog"], Meaning::RefusedSwitch("syslog output")),
    (&["r", "remote_syslog"], Meaning::Refused("syslog output")),
];

pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command> {
    let arguments: Result<Vec<String>, _> = arguments.map(OsString::into_string).collect();
    let mut arguments = arguments.map_err(|_| anyhow!("an argument is not UTF-8"))?.into_iter();
    if let [first, rest @ ..] = arguments.as_slice()
        && first == "store"
    {
        return Ok(Command::Store(rest.to_vec()));
    }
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
            Meaning::Guard(key) => {
                if let Some(value) = Some(value()?).filter(|value| !value.is_empty()) {
                    settings.loader = settings.loader.flag(flag, key, &value);
                }
            }
            Meaning::Cluster => settings.loader = cluster(settings.loader, flag, &value()?)?,
            Meaning::Routes => {
                let list = value()?;
                let urls = list.split(',').map(str::trim).filter(|url| !url.is_empty());
                settings.loader = settings.loader.list_flag(flag, "cluster.routes", urls);
            }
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
            Meaning::Help(text) if switch()? => return Ok(Command::Help(text)),
            Meaning::Version if switch()? => return Ok(Command::Version),
            Meaning::Help(_) | Meaning::Version => {}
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

/// `[SCHEME://][USER[:PASSWORD]@]HOST:PORT` is where routes are accepted and what they must present.
/// An empty URL turns the file's cluster off.
fn cluster(loader: Loader, flag: &str, url: &str) -> Result<Loader> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    let loader = match address.trim_end_matches('/') {
        "" if url.is_empty() => return Ok(loader.flag(flag, "cluster.port", "0")),
        address => loader.flag(flag, "cluster.listen", address),
    };
    if credentials.is_empty() {
        return Ok(loader);
    }
    // The address is left out, as a URL cannot have the port -1.
    let Ok(Url { user, password, .. }) = format!("nats://{credentials}@host").parse() else {
        bail!("{flag}: in a password, write / as %2F and % as %25");
    };
    let loader = loader.flag(flag, "cluster.authorization.user", &user);
    Ok(loader.flag(flag, "cluster.authorization.password", &password))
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
            ("--user a --pass=$b", "authorization { user: a, password: '$b' }"),
            ("--auth t", "authorization { token: t }"),
            (
                "--cluster nats://u:p%40@127.0.0.1:-1 --routes nats://a:1,nats://b:2",
                "cluster { listen: 127.0.0.1:-1, routes: [nats://a:1, nats://b:2]
                           authorization { user: u, password: p@ } }",
            ),
            (
                "--cluster_listen=nats://:1 --cluster_name a --cluster_advertise b:2 \
                 --no_advertise --connect_retries 3 --routes=",
                "cluster { port: 1, name: a, advertise: b:2, no_advertise: on, connect_retries: 3 }",
            ),
            ("-js=false --user= --tls=false --cluster= -ms 0 -t=false", ""),
        ] {
            assert_eq!(config(line), Config::parse(file).unwrap(), "{line}");
        }
    }

    #[test]
    fn the_usage_names_every_flag_that_is_served() {
        let words: Vec<&str> = USAGE.split([' ', ',', '\n']).collect();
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
