//! Messages whose frames vary in length: JetStream's acknowledgements and deliveries.

use anyhow::{Context, Result, ensure};
use memchr::{memchr, memmem, memrchr};

use super::frame::{MessageId, NUMBER, Template};

/// The stream that the workloads use.
pub(crate) const STREAM: &str = "BENCH";
const PUB_ACK_START: &[u8] = br#"{"stream":"BENCH","#;

/// A `MSG` or `HMSG` frame, in the buffer that it arrived in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery<'a> {
    frame: &'a [u8],
    /// The control line between the operation and the space before the last size.
    route: &'a [u8],
    /// With any headers.
    pub(crate) payload: &'a [u8],
}

impl<'a> Delivery<'a> {
    /// The frame at the start of `bytes`, which begin with `MSG ` or `HMSG `, if all of it is there.
    #[inline]
    pub(crate) fn cut(bytes: &'a [u8]) -> Result<Option<Self>> {
        let Some(end) = memchr(b'\n', bytes) else { return Ok(None) };
        let line = bytes[usize::from(bytes[0] == b'H')..end]
            .strip_prefix(b"MSG ")
            .and_then(|line| line.strip_suffix(b"\r"));
        let parts = line.and_then(|line| {
            let space = line.iter().rposition(|byte| *byte == b' ')?;
            Some((&line[..space], u32::try_from(decimal(&line[space + 1..])?).ok()?))
        });
        let (route, size) = parts.with_context(|| unexpected("line", &bytes[..end]))?;
        let Some(frame) = bytes.get(..end + 1 + size as usize + 2) else { return Ok(None) };
        let payload = frame[end + 1..].strip_suffix(b"\r\n");
        let payload = payload.with_context(|| unexpected("frame", frame))?;
        Ok(Some(Self { frame, route, payload }))
    }

    pub(crate) fn len(&self) -> usize {
        self.frame.len()
    }

    /// The number that its subject ends with.
    pub(crate) fn number(&self) -> Result<u64> {
        let subject = self.route.split(|byte| *byte == b' ').next();
        subject
            .and_then(|it| decimal(it.rsplit(|byte| *byte == b'.').next()?))
            .with_context(|| unexpected("subject", self.frame))
    }

    /// Its reply subject.
    pub(crate) fn reply(&self) -> Option<&'a [u8]> {
        self.route.split(|byte| *byte == b' ').nth(2).filter(|it| it.starts_with(b"$JS."))
    }

    /// Fails unless its headers or its payload hold `part`.
    pub(crate) fn expect(&self, part: &str) -> Result<()> {
        ensure!(
            memmem::find(self.payload, part.as_bytes()).is_some(),
            unexpected(&format!("answer, with no {part}"), self.frame)
        );
        Ok(())
    }

    /// Fails if it is a refusal of JetStream's.
    pub(crate) fn expect_success(&self) -> Result<()> {
        let is_good =
            self.payload.starts_with(b"{") && memmem::find(self.payload, b"\"error\"").is_none();
        ensure!(is_good, unexpected("answer", self.frame));
        Ok(())
    }

    /// Reads a successful PubAck on a subject of `inbox` and a [`NUMBER`]. Returns that number,
    /// and the stream's sequence.
    #[inline]
    pub(crate) fn pub_ack(&self, inbox: &[u8]) -> Result<(u64, u64)> {
        let read = || {
            let number = self.route.strip_prefix(inbox)?.strip_suffix(b" 1")?;
            let rest = self.payload.strip_prefix(PUB_ACK_START)?.trim_ascii_start();
            let sequence = rest.strip_prefix(br#""seq":"#)?.strip_suffix(b"}")?;
            (number.len() == NUMBER.len()).then_some((decimal(number)?, decimal(sequence)?))
        };
        read().with_context(|| unexpected("PubAck", self.frame))
    }

    /// Checks every byte of the first delivery of the message at `sequence`, in a stream that
    /// publisher 0 filled on `bench`. `content` has an empty line. Returns the subject to ack on.
    #[inline]
    pub(crate) fn stored(&self, sequence: u64, content: &mut Template) -> Result<&'a [u8]> {
        let read = || {
            let reply = self.route.strip_prefix(b"bench 1 ")?;
            // It ends: deliveries, stream sequence, consumer sequence, time, pending.
            let mut rest = reply.strip_prefix(b"$JS.ACK.")?;
            let mut last = || {
                let token;
                (rest, token) = rest.split_at(memrchr(b'.', rest)?);
                Some(&token[1..])
            };
            let (_, _) = (last()?, last()?);
            let counts = [decimal(last()?)?, decimal(last()?)?, decimal(last()?)?];
            let tail = self.frame.get(self.frame.len().checked_sub(content.len())?..)?;
            (counts == [sequence, sequence, 1]).then_some((reply, tail))
        };
        let (reply, tail) =
            read().with_context(|| unexpected(&format!("delivery {sequence}"), self.frame))?;
        let id = content.check(tail)?;
        let published = MessageId { publisher: 0, sequence: sequence - 1 };
        ensure!(id == published, "lost or reordered: sequence {sequence} holds {id:?}");
        Ok(reply)
    }
}

#[inline]
fn decimal(digits: &[u8]) -> Option<u64> {
    let sound = (1..20).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    sound.then(|| digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
}

#[cold]
fn unexpected(what: &str, bytes: &[u8]) -> String {
    format!("wrong {what}: \"{}\"", bytes[..bytes.len().min(200)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pub_ack(subject: &str, body: &str) -> Option<(u64, u64)> {
        let frame = format!("MSG {subject} 1 {}\r\n{body}\r\n", body.len());
        Delivery::cut(frame.as_bytes()).unwrap().unwrap().pub_ack(b"in.").ok()
    }

    #[test]
    fn only_a_plain_success_counts_as_a_pub_ack() {
        assert_eq!(pub_ack("in.00007", r#"{"stream":"BENCH","seq":12}"#), Some((7, 12)));
        assert_eq!(pub_ack("on.00007", r#"{"stream":"BENCH","seq":12}"#), None);
        for body in [
            r#"{"stream":"BENCH","seq":12,"duplicate":true}"#,
            r#"{"error":{"code":503},"stream":"BENCH","seq":0}"#,
            r#"{"stream":"OTHER","seq":12}"#,
        ] {
            assert_eq!(pub_ack("in.00007", body), None, "{body}");
        }
    }

    #[test]
    fn a_delivery_must_be_whole_sound_in_order_and_the_first() {
        let mut content = Template::new("", 1, 32);
        let mut frame = |counts: &str, sequence| {
            let line = format!("MSG bench 1 $JS.ACK.BENCH.C.{counts}.99.0");
            [line.as_bytes(), content.frame(MessageId { publisher: 0, sequence })].concat()
        };
        let passes = |frame: &[u8]| {
            let delivery = Delivery::cut(frame).unwrap().unwrap();
            delivery.stored(5, &mut Template::new("", 1, 32)).is_ok()
        };
        let mut sound = frame("1.5.5", 4);
        assert!(passes(&sound));
        assert!((4..sound.len()).all(|end| Delivery::cut(&sound[..end]).unwrap().is_none()));
        for (counts, sequence) in [("2.5.5", 4), ("1.6.5", 4), ("1.5.6", 4), ("1.5.5", 5)] {
            assert!(!passes(&frame(counts, sequence)), "{counts} {sequence}");
        }
        let middle = sound.len() - 16;
        sound[middle] ^= 1;
        assert!(!passes(&sound));
    }
}
