//! What decoding takes and gives.

/// The most that a peer may send in one frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes in the arguments of a protocol line.
    pub max_control_line: usize,
    /// The most bytes in a message, headers included.
    pub max_payload: usize,
}

impl Limits {
    /// Joins the two limits.
    pub const fn new(max_control_line: usize, max_payload: usize) -> Self {
        Self { max_control_line, max_payload }
    }
}

impl Default for Limits {
    /// nats-server's defaults: 4,096 bytes and 1 MiB.
    fn default() -> Self {
        Self::new(4096, 1 << 20)
    }
}

/// What the start of some input holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decoded<F> {
    /// A whole frame, and how many bytes it took.
    Frame(F, usize),
    /// The start of a frame. Its whole length is given once a size has announced it; that is the
    /// peer's word, and no reason to allocate yet.
    Incomplete(Option<usize>),
}

/// Input that no further bytes can turn into a frame. The stream cannot be resumed after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The line starts with no operation that this side may send.
    #[error("unknown protocol operation")]
    UnknownOperation,
    /// The line is longer than [`Limits::max_control_line`].
    #[error("maximum control line exceeded")]
    ControlLineTooLong,
    /// The operation has too few or too many arguments, or a size that is no number.
    #[error("malformed arguments")]
    BadArguments,
    /// The announced size is above [`Limits::max_payload`].
    #[error("maximum payload exceeded: {size} vs {max}")]
    #[non_exhaustive]
    PayloadTooLarge {
        /// The size that was announced.
        size: usize,
        /// The limit.
        max: usize,
    },
    /// The payload does not end where its size said.
    #[error("the payload does not have the announced size")]
    BadPayloadEnd,
}

/// Why there is no frame yet. Inside the crate it lets `?` pass on both reasons.
pub(crate) enum Halt {
    Incomplete(Option<usize>),
    Error(DecodeError),
}

impl From<DecodeError> for Halt {
    fn from(error: DecodeError) -> Self {
        Self::Error(error)
    }
}

pub(crate) fn finish<F>(parsed: Result<(F, usize), Halt>) -> Result<Decoded<F>, DecodeError> {
    match parsed {
        Ok((frame, len)) => Ok(Decoded::Frame(frame, len)),
        Err(Halt::Incomplete(len)) => Ok(Decoded::Incomplete(len)),
        Err(Halt::Error(error)) => Err(error),
    }
}
