use gnatwire_transport::{ListenError, TlsError};

use crate::OptionsError;

/// Links could not be started or reloaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot work, or a file that it names cannot be used.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// A port could not be opened.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// A certificate or key cannot be used.
    #[error("{option}: {cause}")]
    #[non_exhaustive]
    Tls {
        /// The block that it stands in, such as `cluster.tls`.
        option: String,
        /// What is wrong with it.
        cause: TlsError,
    },
}

impl Error {
    /// For `map_err`: blames the TLS block `option`.
    pub(crate) fn tls(option: &str) -> impl Fn(TlsError) -> Self {
        move |cause| Self::Tls { option: option.to_owned(), cause }
    }
}
