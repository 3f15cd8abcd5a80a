//! The kinds of message that a stream takes, and which part of it acts on each.

use gnatwire_jetstream_api::Status;
use gnatwire_store::StoreError;

use super::{Context, Stream, requires_newer_api};
use crate::outbox::Purpose;
use crate::packet::Packet;

/// What a message to a stream is. This is its [`Packet::tag`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Input {
    Publish = b'p',
    Ack = b'a',
    Pull = b'n',
    FlowControl = b'f',
    Direct = b'd',
    Request = b'r',
    /// A publish that is a consumer's dead letter.
    Letter = b'l',
    /// What a stream has to say about a dead letter of this one.
    LetterAnswer = b'w',
    /// What comes from the origin of a mirror or source.
    Feed = b's',
}

impl Input {
    #[inline]
    pub(crate) fn of(packet: &Packet<'_>) -> Self {
        [
            Self::Publish,
            Self::Ack,
            Self::Pull,
            Self::Feed,
            Self::FlowControl,
            Self::Direct,
            Self::Letter,
            Self::LetterAnswer,
        ]
        .into_iter()
        .find(|&input| input as u8 == packet.tag)
        .unwrap_or(Self::Request)
    }
}

impl Stream {
    /// Acts on one message. After an error the state may hold half a decision, and must be dropped.
    #[inline]
    pub(crate) fn input(
        &mut self,
        packet: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let Packet { subject, payload, .. } = *packet;
        match Input::of(packet) {
            Input::Publish => return self.take_publish(packet, cx),
            Input::Feed => return self.take_fed(packet, cx),
            Input::Ack => {
                self.with_consumers(cx, |all, turn| {
                    all.ack(subject, packet.reply(), payload, turn);
                });
            }
            Input::FlowControl => {
                self.with_consumers(cx, |all, turn| all.flow_control(packet, turn));
            }
            Input::Letter => return self.take_letter(packet, cx),
            Input::LetterAnswer => {
                self.with_consumers(cx, |all, turn| all.letter_answered(packet, turn));
            }
            // Its replica sees to that, as it may concern the log.
            Input::Request => {}
            Input::Pull | Input::Direct if packet.reply.is_empty() => {}
            Input::Pull | Input::Direct if requires_newer_api(packet.headers) => {
                self.send_status(packet.reply, Status::REQUIRED_API_LEVEL, &[]);
            }
            Input::Pull => {
                let name = subject.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
                let name = str::from_utf8(name).unwrap_or_default();
                self.with_consumers(cx, |all, turn| all.pull(name, packet.reply, payload, turn));
            }
            Input::Direct => self.direct_get(packet),
        }
        Ok(())
    }

    pub(super) fn send_status(&mut self, to: &[u8], status: Status, fields: &[(&str, u64)]) {
        self.scratch.text.clear();
        status.write(fields, &mut self.scratch.text);
        self.out.answer(Purpose::DirectReply, to, &self.scratch.text, &[]);
    }
}
