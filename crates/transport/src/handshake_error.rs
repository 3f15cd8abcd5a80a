use std::io::{self, ErrorKind};

/// A TLS or WebSocket handshake failed. The message is one line, with a peer's text escaped.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct HandshakeError {
    kind: HandshakeErrorKind,
    message: String,
}

/// Why a handshake failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum HandshakeErrorKind {
    /// It took too long.
    TimedOut,
    /// The peer hung up, as a health check does.
    Closed,
    /// One side did not accept what the other sent.
    Refused,
}

impl HandshakeError {
    /// Why it failed.
    pub fn kind(&self) -> HandshakeErrorKind {
        self.kind
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self { kind: HandshakeErrorKind::Refused, message: message.into() }
    }
}

impl From<io::Error> for HandshakeError {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        let (kind, message) = match error.kind() {
            TimedOut => (HandshakeErrorKind::TimedOut, "timed out"),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                (HandshakeErrorKind::Closed, "the peer closed the connection")
            }
            _ => return Self::refused(error.to_string()),
        };
        Self { kind, message: message.to_owned() }
    }
}

impl From<tokio::time::error::Elapsed> for HandshakeError {
    fn from(elapsed: tokio::time::error::Elapsed) -> Self {
        io::Error::from(elapsed).into()
    }
}
