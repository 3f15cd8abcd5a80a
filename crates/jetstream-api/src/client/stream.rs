//! One stream: its state, removals and consumers.

use std::collections::BTreeMap;
use std::sync::Arc;

use gnatwire_core::ToFilter;
use jiff::Timestamp;

use super::context::checked;
use super::{Consumer, Context, Error};
use crate::{
    ConsumerAction, ConsumerConfig, ConsumerInfo, ConsumerList, ConsumerListRequest, ConsumerNames,
    ConsumerRequest, ConsumerReset, DeleteMessageRequest, ErrorCode, PauseRequest, Paused,
    PurgeRequest, Purged, ResetRequest, StreamInfo, StreamInfoPage, StreamInfoRequest, Success,
    UnpinRequest,
};

/// A handle on a stream. Clones are cheap, and dropping it changes nothing.
#[derive(Debug, Clone)]
pub struct Stream {
    context: Context,
    info: Arc<StreamInfo>,
}

impl Stream {
    pub(super) fn new(context: Context, info: StreamInfo) -> Self {
        Self { context, info: Arc::new(info) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.info.config.name
    }

    /// The context that it came from.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its settings and state when this handle was made.
    pub fn cached_info(&self) -> &StreamInfo {
        &self.info
    }

    /// Its settings and state now.
    pub async fn info(&self) -> Result<StreamInfo, Error> {
        self.context.ask(self.operation("STREAM.INFO")).await
    }

    /// How many messages each subject has that matches `filter`.
    pub async fn subjects(&self, filter: impl ToFilter) -> Result<BTreeMap<String, u64>, Error> {
        let filter = filter.to_filter()?;
        let body_at = |offset| StreamInfoRequest {
            offset,
            deleted_details: false,
            subjects_filter: Some(filter.to_string()),
        };
        let open = |it: StreamInfoPage| (it.page, it.info.state.subjects.into_iter().collect());
        let counts = self.context.pages(&self.operation("STREAM.INFO"), body_at, open).await?;
        Ok(counts.into_iter().collect())
    }

    /// Removes many messages at once, and returns how many.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::{PurgeRequest, StreamConfig};
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # let orders = jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
    /// # for _ in 0..3 { jetstream.publish("orders.test", "").await?.await?; }
    /// assert_eq!(orders.purge(PurgeRequest::all().filter("orders.test").keep(1)).await?, 2);
    /// # }) }
    /// ```
    pub async fn purge(&self, request: PurgeRequest) -> Result<u64, Error> {
        // On the wire an empty filter and sequence 0 both mean "everything".
        request.filter.as_ref().map(ToFilter::to_filter).transpose()?;
        if request.seq == Some(0) {
            return Ok(0);
        }
        let purged: Purged = self.context.request(self.operation("STREAM.PURGE"), &request).await?;
        Ok(purged.purged)
    }

    /// Removes a message. Its bytes may stay on disk until their space is reclaimed.
    pub async fn delete_message(&self, sequence: u64) -> Result<(), Error> {
        self.remove(DeleteMessageRequest { seq: sequence, no_erase: true }).await
    }

    /// Removes a message, and its bytes from the disk.
    pub async fn erase_message(&self, sequence: u64) -> Result<(), Error> {
        self.remove(DeleteMessageRequest { seq: sequence, no_erase: false }).await
    }

    async fn remove(&self, request: DeleteMessageRequest) -> Result<(), Error> {
        let operation = self.operation("STREAM.MSG.DELETE");
        self.context.request::<Success>(operation, &request).await.map(drop)
    }

    /// Creates a consumer, or updates the one of that name.
    pub async fn create_consumer(&self, config: ConsumerConfig) -> Result<Consumer, Error> {
        self.put_consumer(config, ConsumerAction::CreateOrUpdate).await
    }

    /// Creates a consumer. It is an error if one of that name has other settings.
    pub async fn create_consumer_strict(&self, config: ConsumerConfig) -> Result<Consumer, Error> {
        self.put_consumer(config, ConsumerAction::Create).await
    }

    /// Replaces the settings of the consumer that `config` names.
    pub async fn update_consumer(&self, config: ConsumerConfig) -> Result<Consumer, Error> {
        self.put_consumer(config, ConsumerAction::Update).await
    }

    /// The consumer that `config` names, whatever its settings, or else a new one.
    pub async fn get_or_create_consumer(&self, config: ConsumerConfig) -> Result<Consumer, Error> {
        let Some(name) = name_in(&config).map(str::to_owned) else {
            return self.create_consumer(config).await;
        };
        match self.get_consumer(&name).await {
            Err(error) if error.code() == Some(ErrorCode::ConsumerNotFound) => {}
            found => return found,
        }
        match self.create_consumer_strict(config).await {
            Err(error) if error.code() == Some(ErrorCode::ConsumerAlreadyExists) => {
                self.get_consumer(name).await
            }
            created => created,
        }
    }

    async fn put_consumer(
        &self,
        config: ConsumerConfig,
        action: ConsumerAction,
    ) -> Result<Consumer, Error> {
        // An empty filter would be left out on the wire, and so match everything.
        config.filters().try_for_each(|filter| filter.to_filter().map(drop))?;
        let operation = match name_in(&config) {
            Some(name) => self.consumer_operation("CREATE", name)?,
            None => self.operation("CONSUMER.CREATE"),
        };
        let stream_name = self.name().to_owned();
        let request = ConsumerRequest { stream_name, config, action, pedantic: false };
        Ok(Consumer::new(self.context.clone(), self.context.request(operation, &request).await?))
    }

    /// An existing consumer.
    pub async fn get_consumer(&self, name: impl AsRef<str>) -> Result<Consumer, Error> {
        let info = self.context.ask(self.consumer_operation("INFO", name.as_ref())?).await?;
        Ok(Consumer::new(self.context.clone(), info))
    }

    /// Deletes a consumer.
    pub async fn delete_consumer(&self, name: impl AsRef<str>) -> Result<(), Error> {
        let operation = self.consumer_operation("DELETE", name.as_ref())?;
        self.context.ask::<Success>(operation).await.map(drop)
    }

    /// The names of its consumers, sorted.
    pub async fn consumer_names(&self) -> Result<Vec<String>, Error> {
        let open = |list: ConsumerNames| (list.page, list.consumers);
        let operation = self.operation("CONSUMER.NAMES");
        self.context.pages(&operation, |offset| ConsumerListRequest { offset }, open).await
    }

    /// The settings and progress of its consumers, sorted by name.
    pub async fn consumers(&self) -> Result<Vec<ConsumerInfo>, Error> {
        let open = |list: ConsumerList| (list.page, list.consumers);
        let operation = self.operation("CONSUMER.LIST");
        self.context.pages(&operation, |offset| ConsumerListRequest { offset }, open).await
    }

    /// Holds back a consumer's deliveries until a time.
    pub async fn pause_consumer(
        &self,
        name: impl AsRef<str>,
        until: Timestamp,
    ) -> Result<Paused, Error> {
        let operation = self.consumer_operation("PAUSE", name.as_ref())?;
        self.context.request(operation, &PauseRequest { pause_until: Some(until) }).await
    }

    /// Ends a consumer's pause.
    pub async fn resume_consumer(&self, name: impl AsRef<str>) -> Result<(), Error> {
        let operation = self.consumer_operation("PAUSE", name.as_ref())?;
        self.context.ask::<Paused>(operation).await.map(drop)
    }

    /// Makes a consumer forget its deliveries and go on from `sequence`, or else from its first
    /// unacknowledged message.
    pub async fn reset_consumer(
        &self,
        name: impl AsRef<str>,
        sequence: Option<u64>,
    ) -> Result<ConsumerReset, Error> {
        let operation = self.consumer_operation("RESET", name.as_ref())?;
        self.context.request(operation, &ResetRequest { seq: sequence }).await
    }

    /// Takes the pin from whichever client has it in a consumer's priority `group`.
    pub async fn unpin_consumer(&self, name: impl AsRef<str>, group: &str) -> Result<(), Error> {
        let operation = self.consumer_operation("UNPIN", name.as_ref())?;
        let request = UnpinRequest { group: group.to_owned() };
        self.context.request::<serde::de::IgnoredAny>(operation, &request).await.map(drop)
    }

    pub(super) fn operation(&self, verb: &str) -> String {
        format!("{verb}.{}", self.name())
    }

    fn consumer_operation(&self, verb: &str, consumer: &str) -> Result<String, Error> {
        Ok(format!("CONSUMER.{verb}.{}.{}", self.name(), checked(consumer)?))
    }
}

fn name_in(config: &ConsumerConfig) -> Option<&str> {
    config.name.as_deref().or(config.durable_name.as_deref())
}
