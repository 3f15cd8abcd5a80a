//! Storing a consumer's dead letter once, however often it comes.

use gnatwire_jetstream_api::ErrorCode;
use gnatwire_store::StoreError;

use super::publish::Allowance;
use super::{Context, Stream};
use crate::consumer::{MAX_GAINED_BYTES, Postmark};
use crate::outbox::Purpose;
use crate::packet::Packet;

impl Stream {
    /// A letter is a publish with an [`Allowance`], whose PubAck tells its consumer of a refusal.
    /// Only the receipt says that it is stored.
    pub(super) fn take_letter(
        &mut self,
        letter: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let Some(postmark) = Postmark::parse(letter.reply) else { return Ok(()) };
        if !self.consumers.knows_letter(&postmark) {
            if self.consumers.is_overtaken(&postmark) {
                return Ok(());
            }
            let last = self.store.state().last;
            let allowance = Allowance {
                header_bytes: MAX_GAINED_BYTES,
                has_room: self.consumers.letter_frees_room(
                    &postmark,
                    &self.config,
                    &mut self.store,
                )?,
                ..Allowance::default()
            };
            self.publish(letter, &allowance, cx)?;
            if self.store.state().last == last {
                return Ok(());
            }
            if !self.store.contains(last.next()) {
                let why = "no consumer is interested in it, or it alone exceeds the limits";
                self.scratch.text.clear();
                self.pub_acks
                    .refused(&ErrorCode::StreamStoreFailed.with(why), &mut self.scratch.text);
                self.out.answer(Purpose::PubAck, letter.reply, &[], &self.scratch.text);
                return Ok(());
            }
            self.with_consumers(cx, |all, turn| all.remember_letter(&postmark, turn));
        }
        postmark.send_receipt(&mut self.out);
        Ok(())
    }
}
