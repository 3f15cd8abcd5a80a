//! The settings of all links, and the parts that their kinds have in common.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use gnatwire_proto::Secret;

use crate::gateway::GatewayOptions;
use crate::leaf::LeafOptions;
use crate::route::RouteOptions;

/// Far enough to mean "never", and near enough to add to any clock reading.
const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Which links a server has. The default is none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The name of its cluster, where neither routes nor gateways give one. Even without them it is
    /// shown to clients, picks mappings, and tells a hub where this leaf belongs.
    pub name: Option<String>,
    /// Routes to the other servers of its cluster.
    pub cluster: Option<RouteOptions>,
    /// Gateways to other clusters.
    pub gateway: Option<GatewayOptions>,
    /// Leaf connections, accepted and dialled.
    pub leaf: LeafOptions,
}

impl Options {
    /// Whether they ask for any link or listener.
    #[doc(hidden)]
    pub fn is_enabled(&self) -> bool {
        *self != Self::default()
    }

    /// Checks all that can be checked without reading a file or opening a port.
    pub fn validate(&self) -> Result<(), OptionsError> {
        self.name.as_ref().map_or(Ok(()), |name| check_name("cluster.name", name))?;
        self.cluster.as_ref().map_or(Ok(()), RouteOptions::validate)?;
        self.gateway.as_ref().map_or(Ok(()), GatewayOptions::validate)?;
        self.leaf.validate()?;
        let cluster = self.cluster.as_ref().and_then(|cluster| cluster.name.as_ref());
        let cluster = cluster.or(self.name.as_ref());
        match (cluster, &self.gateway) {
            (Some(cluster), Some(gateway)) if *cluster != gateway.name => {
                let problem = format!("({:?}) must be cluster.name ({cluster:?})", gateway.name);
                Err(OptionsError::new("gateway.name", problem))
            }
            _ => Ok(()),
        }
    }

    /// The name that the cluster is given, by its routes, its gateways or [`name`](Self::name).
    pub fn cluster_name(&self) -> Option<&str> {
        let own = self.cluster.as_ref().and_then(|cluster| cluster.name.as_deref());
        own.or(self.gateway.as_ref().map(|gateway| gateway.name.as_str())).or(self.name.as_deref())
    }
}

/// A setting that cannot work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{option} {problem}")]
pub struct OptionsError {
    option: String,
    problem: String,
}

impl OptionsError {
    pub(crate) fn new(option: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { option: option.into(), problem: problem.into() }
    }

    /// Refuses a change to `option` in a running server.
    pub(crate) fn unless_same<T: PartialEq>(option: &str, old: T, new: T) -> Result<(), Self> {
        if old == new { Ok(()) } else { Err(Self::new(option, "cannot change without a restart")) }
    }

    /// The setting at fault, as a config file names it: `cluster.name`, say.
    pub fn option(&self) -> &str {
        &self.option
    }
}

/// Checks a name that stands as one argument in protocol lines.
pub(crate) fn check_name(option: &str, name: &str) -> Result<(), OptionsError> {
    if is_name(name) {
        return Ok(());
    }
    Err(OptionsError::new(option, format!("({name:?}) must be one word, without spaces")))
}

/// Whether `name` can stand as one argument in a protocol line, and in a log as it is.
pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control())
}

/// Checks a time that is waited for.
pub(crate) fn check_time(option: &str, time: Duration) -> Result<(), OptionsError> {
    if time.is_zero() || time > LONGEST_TIME {
        return Err(OptionsError::new(option, "must be longer than zero, and at most 100 years"));
    }
    Ok(())
}

/// What a route or gateway must present to be let in. It is also what this server presents to the
/// servers that it learns of by gossip, so there the password cannot be a hash.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Authorization {
    /// The user name.
    pub user: String,
    /// Its password, plain or as a bcrypt hash.
    pub password: Secret,
}

impl Authorization {
    /// Joins a user name and a password.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret::new(password) }
    }
}

/// The times of one kind of link. What is `None` follows the broker's option of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// How long a peer has to finish the handshake, not counting TLS: `authorization.timeout` in a
    /// config file. 2 seconds.
    pub handshake_timeout: Duration,
    /// How long a link may be silent before it is pinged. The broker's is cut to 30 seconds.
    pub ping_interval: Option<Duration>,
    /// How many pings may go unanswered.
    pub ping_max: Option<u32>,
    /// How long a link may accept no bytes before it is dropped.
    pub write_deadline: Option<Duration>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            handshake_timeout: Duration::from_secs(2),
            ping_interval: None,
            ping_max: None,
            write_deadline: None,
        }
    }
}

impl Tuning {
    /// `block` is the config file's name for the kind of link.
    pub(crate) fn validate(&self, block: &str) -> Result<(), OptionsError> {
        for (option, time) in [
            ("authorization.timeout", Some(self.handshake_timeout)),
            ("ping_interval", self.ping_interval),
            ("write_deadline", self.write_deadline),
        ] {
            time.map_or(Ok(()), |time| check_time(&format!("{block}.{option}"), time))?;
        }
        if self.ping_max == Some(0) {
            return Err(OptionsError::new(format!("{block}.ping_max"), "must be at least 1"));
        }
        Ok(())
    }
}

/// Whether a route or leaf link is compressed with S2. It is if neither side says `Off` and one
/// says more than `Accept`. Each side then writes at its own level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Never.
    Off,
    /// If the peer asks for it, and then at the peer's level.
    Accept,
    /// At a level that suits the link: `s2_auto`.
    Auto,
    /// S2 framing around bytes that are left as they are: `s2_uncompressed`.
    Uncompressed,
    /// `s2_fast`.
    Fast,
    /// `s2_better`.
    Better,
    /// `s2_best`.
    Best,
}

impl Compression {
    /// Its name in config files and on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Accept => "accept",
            Self::Auto => "s2_auto",
            Self::Uncompressed => "s2_uncompressed",
            Self::Fast => "s2_fast",
            Self::Better => "s2_better",
            Self::Best => "s2_best",
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Compression {
    type Err = OptionsError;

    /// Reads a mode in any case, with or without `s2_`. What "on" means depends on the kind of
    /// link, so it is not among them.
    fn from_str(text: &str) -> Result<Self, OptionsError> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "off" | "disabled" | "false" => Self::Off,
            "accept" => Self::Accept,
            "auto" | "s2_auto" => Self::Auto,
            "uncompressed" | "s2_uncompressed" => Self::Uncompressed,
            "fast" | "s2_fast" => Self::Fast,
            "better" | "s2_better" => Self::Better,
            "best" | "s2_best" => Self::Best,
            _ => {
                let modes = "off, accept, s2_auto, s2_fast, s2_better or s2_best";
                return Err(OptionsError::new(
                    "compression",
                    format!("({text:?}) must be {modes}"),
                ));
            }
        })
    }
}
