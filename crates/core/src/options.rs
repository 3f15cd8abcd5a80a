use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use crate::accounts::{AccountOptions, Blueprint, Mapping, SYSTEM};

/// A broker's settings. The names and defaults are nats-server's, unless a field says otherwise.
///
/// ```
/// let mut options = gnatwire_core::Options::default();
/// options.max_payload = 8 << 20;
/// assert!(options.validate().is_ok());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The name shown to clients and in monitoring. Without one, the server's random id is used.
    pub server_name: Option<String>,
    /// Labels for the server, shown in monitoring.
    pub server_tags: Vec<String>,
    /// Key and value pairs that describe the server, shown in monitoring.
    pub server_metadata: BTreeMap<String, String>,
    /// The most bytes in a message, headers included. 1 MiB.
    pub max_payload: usize,
    /// The most bytes in the arguments of a protocol line. 4,096.
    pub max_control_line: usize,
    /// The most bytes queued for one subscriber before it is dropped as slow. 64 MiB.
    pub max_pending: usize,
    /// The most connections at once. In-process clients do not count. 65,536.
    pub max_connections: usize,
    /// The most subscriptions on one connection. 1,048,576; nats-server's default is `None`. Together
    /// they may take 1 KiB of memory for each that is allowed, or 64 MiB if that is more.
    pub max_subscriptions: Option<NonZeroUsize>,
    /// The most tokens in a subscription's filter. Without it, `max_control_line` is the bound.
    pub max_subscription_tokens: Option<NonZeroUsize>,
    /// How many closed connections monitoring remembers. 10,000.
    pub max_closed_clients: usize,
    /// How long a connection may be silent before it is pinged. 2 minutes.
    pub ping_interval: Duration,
    /// How many pings may go unanswered before the connection is stale. 2.
    pub ping_max: u32,
    /// How long a connection may accept no bytes before it is dropped as slow. 10 seconds.
    pub write_deadline: Duration,
    /// How long a subscriber that is falling behind may slow its publishers; zero for never.
    /// 2 seconds. nats-server has only the switch `no_fast_producer_stall`.
    pub max_stall: Duration,
    /// How long lame duck mode takes to close every connection. 2 minutes.
    pub lame_duck_duration: Duration,
    /// How long lame duck mode waits before it closes the first one. 10 seconds.
    pub lame_duck_grace_period: Duration,
    /// Whether connections may use message headers. On.
    pub headers: bool,
    /// The most bytes of a payload shown in a protocol trace. All of them.
    pub max_traced_msg_len: Option<NonZeroUsize>,
    /// The accounts beside the default one, by name.
    pub accounts: BTreeMap<String, AccountOptions>,
    /// The mappings of the default account.
    pub mappings: Vec<Mapping>,
    /// The account in which servers talk about themselves. It need not be among `accounts`. `$SYS`.
    pub system_account: Option<String>,
    /// The name by which other sites reach this server's JetStream: in every account,
    /// `$JS.NAME.API` stands for `$JS.API`. The server's builder takes it from JetStream's options.
    #[doc(hidden)]
    pub jetstream_domain: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            server_name: None,
            jetstream_domain: None,
            server_tags: Vec::new(),
            server_metadata: Default::default(),
            max_payload: 1 << 20,
            max_control_line: 4096,
            max_pending: 64 << 20,
            max_connections: 65_536,
            max_subscriptions: NonZeroUsize::new(1 << 20),
            max_subscription_tokens: None,
            max_closed_clients: 10_000,
            ping_interval: Duration::from_secs(120),
            ping_max: 2,
            write_deadline: Duration::from_secs(10),
            max_stall: Duration::from_secs(2),
            lame_duck_duration: Duration::from_secs(120),
            lame_duck_grace_period: Duration::from_secs(10),
            headers: true,
            max_traced_msg_len: None,
            accounts: BTreeMap::new(),
            mappings: Vec::new(),
            system_account: Some(SYSTEM.to_owned()),
        }
    }
}

/// A setting that cannot work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{option} {problem}")]
pub struct OptionsError {
    option: &'static str,
    problem: String,
    account: Option<String>,
    subject: Option<String>,
}

impl OptionsError {
    fn new(option: &'static str, problem: impl Into<String>) -> Self {
        Self { option, problem: problem.into(), account: None, subject: None }
    }

    /// For a fault in `account`, or in its import, export or mapping of `subject`.
    pub(crate) fn of_account(account: &str, subject: Option<&str>, problem: &str) -> Self {
        let error = match (account, subject) {
            (crate::accounts::DEFAULT, Some(_)) => Self::new("mappings", problem),
            _ => Self::new("accounts", format!("has {account:?}, which {problem}")),
        };
        Self { account: Some(account.to_owned()), subject: subject.map(str::to_owned), ..error }
    }

    /// The account at fault, if one is.
    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    /// The subject of that account's import, export or mapping that is at fault, if one is.
    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    /// The name of the field at fault.
    pub fn option(&self) -> &'static str {
        self.option
    }
}

/// Clients hold sizes in 32 signed bits.
const LARGEST_SIZE: usize = i32::MAX as usize;
/// Far enough to mean "never", and near enough to add to any clock reading.
pub(crate) const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

impl Options {
    /// Checks each setting, and the ones that depend on each other. Starting a broker does this too.
    pub fn validate(&self) -> Result<(), OptionsError> {
        let refuse = |option, problem: String| Err(OptionsError::new(option, problem));
        if let Some(name) = &self.server_name
            && (name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()))
        {
            return refuse("server_name", format!("{name:?} must be one word, without spaces"));
        }
        for (option, size) in
            [("max_payload", self.max_payload), ("max_control_line", self.max_control_line)]
        {
            if !(1..=LARGEST_SIZE).contains(&size) {
                return refuse(option, format!("({size}) must be from 1 to {LARGEST_SIZE}"));
            }
        }
        if self.max_payload > self.max_pending {
            let (payload, pending) = (self.max_payload, self.max_pending);
            let problem = format!("({payload}) cannot be higher than max_pending ({pending})");
            return refuse("max_payload", problem);
        }
        for (option, time, may_be_zero) in [
            ("ping_interval", self.ping_interval, false),
            ("write_deadline", self.write_deadline, false),
            ("max_stall", self.max_stall, true),
            ("lame_duck_duration", self.lame_duck_duration, false),
        ] {
            if time.is_zero() && !may_be_zero {
                return refuse(option, "must be longer than zero".to_owned());
            }
            if time > LONGEST_TIME {
                return refuse(option, "must be at most 100 years".to_owned());
            }
        }
        if self.ping_max == 0 {
            return refuse("ping_max", "must be at least 1".to_owned());
        }
        if self.lame_duck_grace_period >= self.lame_duck_duration {
            let (grace, whole) = (self.lame_duck_grace_period, self.lame_duck_duration);
            let problem =
                format!("({grace:?}) must be shorter than lame_duck_duration ({whole:?})");
            return refuse("lame_duck_grace_period", problem);
        }
        Blueprint::new(self, &BTreeMap::new(), "").problems.into_iter().next().map_or(Ok(()), Err)
    }

    /// Checks that a running broker can go from these settings to `next`.
    #[doc(hidden)]
    pub fn validate_reload(&self, next: &Self) -> Result<(), OptionsError> {
        next.validate()?;
        // Connected clients have been told these, and do not expect them to change.
        for (option, changed) in [
            ("server_name", self.server_name != next.server_name),
            ("system_account", self.system_account != next.system_account),
            ("headers", self.headers != next.headers),
        ] {
            if changed {
                return Err(OptionsError::new(option, "cannot change without a restart"));
            }
        }
        Ok(())
    }
}
