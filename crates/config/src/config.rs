use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use gnatwire_core::Options;
use gnatwire_transport::{Address, TlsOptions, WebSocketOptions};

use crate::{ConfigError, Diagnostic, Loader};

pub(crate) const DEFAULT_HOST: &str = "0.0.0.0";
pub(crate) const DEFAULT_PORT: u16 = 4222;

/// Everything that a configuration says. The default is what an empty file gives.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The broker's settings, with its accounts and mappings, validated.
    pub broker: Options,
    /// Where clients connect. `0.0.0.0:4222`. A file's port -1 is 0 here: any free port.
    pub listen: Address,
    /// The address that clients are told, if not `listen`. Port 0 stands for the listener's own.
    pub client_advertise: Option<Address>,
    /// TLS for clients. Its files have been read once, as a check.
    pub tls: Option<TlsOptions>,
    /// Whether clients may do without `tls`. With no `tls`, they are told that a proxy in front has it.
    pub allow_non_tls: bool,
    /// The WebSocket listener, if there is one.
    pub websocket: Option<WebSocketOptions>,
    /// Who may connect.
    #[cfg(feature = "auth")]
    pub auth: gnatwire_auth::Options,
    /// Routes, gateways and leaf nodes.
    #[cfg(feature = "cluster")]
    pub links: gnatwire_cluster::Options,
    /// Where HTTP monitoring listens, if anywhere.
    pub monitor: Option<Address>,
    /// The TLS of that port, with `https`: the certificates of `tls`, asking none of clients.
    pub monitor_tls: Option<TlsOptions>,
    /// What precedes each monitoring path: empty, or like `/nats`, without a final slash.
    pub monitor_base_path: String,
    /// JetStream's settings, if it is on.
    #[cfg(feature = "jetstream")]
    pub jetstream: Option<gnatwire_jetstream::Options>,
    /// A prefix, such as `az:`. The replicas of a stream differ in their servers' tags that start with it.
    #[cfg(feature = "jetstream")]
    pub unique_tag: Option<String>,
    /// The settings that belong to a whole process. A program that embeds a server may ignore them.
    pub process: Process,
    /// What was accepted but deserves a line in the log, such as a key that has no effect.
    pub warnings: Vec<Diagnostic>,
}

/// The settings of the `gnatwire` program that are not the server's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// What is logged, and where.
    pub log: LogOptions,
    /// The file that gets the process id.
    pub pid_file: Option<PathBuf>,
    /// The folder that gets a file of the URLs being served.
    pub ports_file_dir: Option<PathBuf>,
}

/// What is logged, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogOptions {
    /// Whether debug lines are logged. Off.
    pub debug: bool,
    /// Whether the protocol is traced: `trace` or `trace_verbose`. Off.
    pub trace: bool,
    /// Whether lines carry the time. On.
    pub time: bool,
    /// Whether that time is UTC rather than local. Off.
    pub utc: bool,
    /// Whether each line is a JSON object: `log_format: json`. Off.
    pub json: bool,
    /// The file to append to, in place of standard error.
    pub file: Option<PathBuf>,
    /// The size at which the file is set aside and a new one begun.
    pub size_limit: Option<NonZeroU64>,
    /// How many log files are kept, the current one included. All of them.
    pub max_files: Option<NonZeroUsize>,
}

impl Config {
    /// Reads a file and those that it includes. Variables fall back on the process's environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Loader::new().load(path)
    }

    /// Reads the text of a file. Its includes are relative to the working directory.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Loader::new().parse(text)
    }

    /// Which of the Cargo features `auth`, `cluster` and `jetstream` it has settings for. Another
    /// crate of a build can turn them on here, so a program that lacks one must refuse these.
    #[doc(hidden)]
    pub fn features(&self) -> Vec<&'static str> {
        let features: &[(&str, bool)] = &[
            #[cfg(feature = "auth")]
            ("auth", self.auth != gnatwire_auth::Options::default()),
            #[cfg(feature = "cluster")]
            ("cluster", self.links.is_enabled()),
            #[cfg(feature = "jetstream")]
            ("jetstream", self.jetstream.is_some()),
        ];
        features.iter().filter(|(_, is_used)| *is_used).map(|(name, _)| *name).collect()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            broker: Options::default(),
            listen: Address::new(DEFAULT_HOST, DEFAULT_PORT),
            client_advertise: None,
            tls: None,
            allow_non_tls: false,
            websocket: None,
            #[cfg(feature = "auth")]
            auth: gnatwire_auth::Options::default(),
            #[cfg(feature = "cluster")]
            links: gnatwire_cluster::Options::default(),
            monitor: None,
            monitor_tls: None,
            monitor_base_path: String::new(),
            #[cfg(feature = "jetstream")]
            jetstream: None,
            #[cfg(feature = "jetstream")]
            unique_tag: None,
            process: Process::default(),
            warnings: Vec::new(),
        }
    }
}

impl Default for LogOptions {
    fn default() -> Self {
        Self {
            debug: false,
            trace: false,
            time: true,
            utc: false,
            json: false,
            file: None,
            size_limit: None,
            max_files: None,
        }
    }
}
