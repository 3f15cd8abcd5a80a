//! Publishing several messages that are stored together or not at all.

use gnatwire_core::ToSubject;

use super::{Context, Error, Publish};
use crate::{PubAck, header, read_response};

impl Context {
    /// Stores all of `messages`, one after the other, or none. They must be for one stream, which
    /// needs `allow_atomic`. The answer has the sequence of the last.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::Publish;
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    ///
    /// jetstream.create_stream(StreamConfig::new("BOOKS").subjects(["books.*"]).allow_atomic(true)).await?;
    /// let transfer = [("books.cash", Publish::new("-20")), ("books.stock", Publish::new("+20"))];
    /// assert_eq!(jetstream.publish_atomic(transfer).await?.count, 2);
    /// # }) }
    /// ```
    pub async fn publish_atomic(
        &self,
        messages: impl IntoIterator<Item = (impl ToSubject, Publish)>,
    ) -> Result<PubAck, Error> {
        let checked = messages.into_iter().map(|(subject, it)| Ok((subject.to_subject()?, it)));
        let mut messages = checked.collect::<Result<Vec<_>, Error>>()?;
        let (subject, last) =
            messages.pop().ok_or(Error::InvalidRequest("a batch needs a message"))?;
        let id = self.batch_id();
        let placed = |publish: Publish, place: usize| {
            publish
                .instruct(header::BATCH_ID, id.clone())
                .instruct(header::BATCH_SEQUENCE, place.to_string())
        };
        let last = placed(last, messages.len() + 1).instruct(header::BATCH_COMMIT, "1".to_owned());
        let mut answers = Vec::new();
        for (place, (subject, publish)) in (1..).zip(messages) {
            answers.push(self.send_publish(subject, placed(publish, place)).await?.0);
        }
        // A message that no stream took must not be taken for a reason to commit the others.
        for answer in answers {
            let body = answer.await?;
            if !body.is_empty() {
                read_response::<PubAck>(&body)?;
                return Err(Error::BadAnswer("the server knows nothing of atomic batches"));
            }
        }
        self.send_publish(subject, last).await?.await
    }

    /// An id that no other client's batch has.
    pub(super) fn batch_id(&self) -> String {
        let inbox = self.client().new_inbox();
        inbox.tokens().skip(1).collect::<Vec<_>>().join("-")
    }
}
