use std::io;

/// A setting that cannot work. It never quotes a key, password or JWT that it finds fault with.
#[derive(Debug, thiserror::Error)]
#[error("{option}: {problem}")]
pub struct Error {
    option: &'static str,
    problem: String,
    #[source]
    cause: Option<io::Error>,
}

impl Error {
    pub(crate) fn new(option: &'static str, problem: impl Into<String>) -> Self {
        Self { option, problem: problem.into(), cause: None }
    }

    pub(crate) fn io(option: &'static str, problem: String, cause: io::Error) -> Self {
        Self { option, problem, cause: Some(cause) }
    }

    /// The same problem, under another option.
    pub(crate) fn of(self, option: &'static str) -> Self {
        Self { option, ..self }
    }

    /// The key at fault, as a configuration file spells it: `token`, `users`, `no_auth_user`,
    /// `timeout`, `websocket`, `auth_callout`, `operator`, `trusted_keys`, `resolver`,
    /// `resolver_preload`, `resolver_pinned_accounts`, `default_sentinel` or `system_account`.
    pub fn option(&self) -> &'static str {
        self.option
    }
}
