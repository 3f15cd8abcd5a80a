use std::fmt;

use super::Pem;

/// [`TlsOptions`](super::TlsOptions) that cannot work. The message names the file and the cause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsError {
    culprit: Option<(PemRole, Pem)>,
    cause: String,
}

/// What a [`Pem`] is meant to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PemRole {
    /// `cert_file`
    Certificate,
    /// `key_file`
    Key,
    /// `ca_file`
    Ca,
}

impl TlsError {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self { culprit: None, cause: cause.into() }
    }

    #[cfg(feature = "tls")]
    pub(super) fn of(role: PemRole, pem: &Pem, cause: impl Into<String>) -> Self {
        Self { culprit: Some((role, pem.clone())), cause: cause.into() }
    }

    /// The file or text that is at fault, if one is.
    pub fn culprit(&self) -> Option<(PemRole, &Pem)> {
        self.culprit.as_ref().map(|(role, pem)| (*role, pem))
    }
}

impl fmt::Display for TlsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((role, pem)) = &self.culprit else { return f.write_str(&self.cause) };
        let role = match role {
            PemRole::Certificate => "certificate",
            PemRole::Key => "key",
            PemRole::Ca => "CA",
        };
        write!(f, "the TLS {role} {pem:?} {}", self.cause)
    }
}

impl std::error::Error for TlsError {}
