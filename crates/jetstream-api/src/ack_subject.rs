//! The reply subject of a delivery, which says what was delivered.

const PREFIX: &[u8] = b"$JS.ACK.";

/// The reply subject of a delivery. Neither reading nor writing one allocates.
///
/// - Version 1 is `$JS.ACK.stream.consumer.deliveries.stream_seq.consumer_seq.time.pending`.
/// - Version 2 has a domain (`_` for none) and an account's hash before the stream, and may have
///   more tokens at the end.
///
/// ```
/// use gnatwire_jetstream_api::AckSubject;
///
/// let ack = AckSubject::parse(b"$JS.ACK.ORDERS.billing.1.42.7.1700000000000000000.3").unwrap();
/// assert_eq!((ack.consumer, ack.stream_seq), (&b"billing"[..], 42));
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AckSubject<'a> {
    /// The JetStream domain, in version 2.
    pub domain: Option<&'a [u8]>,
    /// The hash of the account's name. Version 2 has one, and version 1 does not.
    pub account_hash: Option<&'a [u8]>,
    /// The stream's name.
    pub stream: &'a [u8],
    /// The consumer's name.
    pub consumer: &'a [u8],
    /// How often the message has been delivered, this time included.
    pub deliveries: u64,
    /// The message's sequence.
    pub stream_seq: u64,
    /// The delivery's sequence.
    pub consumer_seq: u64,
    /// When the message was stored, in nanoseconds since the Unix epoch.
    pub time: u64,
    /// How many matching messages were still undelivered.
    pub pending: u64,
}

impl<'a> AckSubject<'a> {
    /// Reads either version.
    #[inline]
    pub fn parse(subject: &'a [u8]) -> Option<Self> {
        let mut rest = subject.strip_prefix(PREFIX)?;
        let (first, second) = (name(&mut rest)?, name(&mut rest)?);
        if let Some((ack, [])) = Self::with_numbers(first, second, rest) {
            return Some(ack);
        }
        let (stream, consumer) = (name(&mut rest)?, name(&mut rest)?);
        let (ack, _) = Self::with_numbers(stream, consumer, rest)?;
        Some(Self {
            domain: Some(first).filter(|&domain| domain != b"_"),
            account_hash: Some(second),
            ..ack
        })
    }

    /// Reads the five numbers, and returns what follows their last dot.
    #[inline]
    fn with_numbers(
        stream: &'a [u8],
        consumer: &'a [u8],
        mut rest: &'a [u8],
    ) -> Option<(Self, &'a [u8])> {
        let ack = Self {
            domain: None,
            account_hash: None,
            stream,
            consumer,
            deliveries: number(&mut rest)?,
            stream_seq: number(&mut rest)?,
            consumer_seq: number(&mut rest)?,
            time: number(&mut rest)?,
            pending: number(&mut rest)?,
        };
        Some((ack, rest))
    }

    /// Appends the subject: version 2 if there is an account hash, and version 1 otherwise.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(PREFIX);
        if let Some(hash) = self.account_hash {
            for token in [self.domain.unwrap_or(b"_"), hash] {
                out.extend_from_slice(token);
                out.push(b'.');
            }
        }
        out.extend_from_slice(self.stream);
        out.push(b'.');
        out.extend_from_slice(self.consumer);
        let mut digits = itoa::Buffer::new();
        for number in [self.deliveries, self.stream_seq, self.consumer_seq, self.time, self.pending]
        {
            out.push(b'.');
            out.extend_from_slice(digits.format(number).as_bytes());
        }
    }
}

/// Takes a token and the dot after it.
#[inline]
fn name<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (token, after) = rest.split_at(rest.iter().position(|&byte| byte == b'.')?);
    *rest = after.get(1..)?;
    (!token.is_empty()).then_some(token)
}

/// Takes a token of digits, and the dot after it if another token follows.
#[inline]
fn number(rest: &mut &[u8]) -> Option<u64> {
    let [first @ b'0'..=b'9', tail @ ..] = *rest else { return None };
    let mut value = u64::from(first - b'0');
    *rest = tail;
    while let [digit @ b'0'..=b'9', tail @ ..] = *rest {
        value = value.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
        *rest = tail;
    }
    match *rest {
        [] => {}
        [b'.', tail @ ..] if !tail.is_empty() => *rest = tail,
        _ => return None,
    }
    Some(value)
}
