//! Counters: the subjects of a stream that has `allow_msg_counter`.

use gnatwire_core::ToSubject;
use serde::Deserialize;

use super::{Context, Error, Publish, Stream};
use crate::header;

const NOT_A_NUMBER: Error = Error::BadAnswer("not a counter's value of at most 128 bits");

impl Publish {
    /// A message that adds to a counter. With a [message id](Self::message_id), it can be sent again.
    pub fn increment(by: i128) -> Self {
        Self::default().instruct(header::INCR, format!("{by:+}"))
    }
}

impl Context {
    /// Adds to the counter `subject`, and returns its new value.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// let hits = StreamConfig::new("HITS").subjects(["hits.*"]).allow_msg_counter(true);
    /// let hits = jetstream.create_stream(hits).await?;
    /// assert_eq!(jetstream.increment("hits.home", 5).await?, 5);
    /// assert_eq!(jetstream.increment("hits.home", -2).await?, 3);
    /// assert_eq!(hits.counter("hits.home").await?, Some(3));
    /// # }) }
    /// ```
    pub async fn increment(&self, subject: impl ToSubject, by: i128) -> Result<i128, Error> {
        let ack = self.send_publish(subject, Publish::increment(by)).await?.await?;
        ack.val.and_then(|value| value.parse().ok()).ok_or(NOT_A_NUMBER)
    }
}

impl Stream {
    /// The value of the counter `subject`, if it has one.
    pub async fn counter(&self, subject: impl ToSubject) -> Result<Option<i128>, Error> {
        #[derive(Deserialize)]
        struct Body<'a> {
            val: &'a str,
        }
        let message = self.get_last_message(subject.to_subject()?.as_str()).await?;
        let value =
            |payload: &[u8]| serde_json::from_slice::<Body<'_>>(payload).ok()?.val.parse().ok();
        message.map(|message| value(&message.payload).ok_or(NOT_A_NUMBER)).transpose()
    }
}
