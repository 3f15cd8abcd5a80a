//! The way in: requests to the API, and the account's streams.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::{Client, Request, Subject, ToSubject};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::window::Window;
use super::{Error, Stream};
use crate::json::write::append;
use crate::{
    AccountInfo, ErrorCode, StreamConfig, StreamInfo, StreamList, StreamListRequest, StreamNames,
    Success, read_response,
};

const DEFAULT_PREFIX: &str = "$JS.API";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAME_BYTES: usize = 255;

/// Manages an account's streams, and publishes to them. Clones are cheap, and share one limit on
/// [publishes in flight](Self::with_max_in_flight).
///
/// ```
/// use std::time::Duration;
///
/// use gnatwire_jetstream_api::StreamConfig;
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
/// # fn main() { with_jetstream!(jetstream, {
/// let config = StreamConfig::new("EVENTS").subjects(["events.>"]).max_age(Duration::from_secs(3600));
/// jetstream.get_or_create_stream(config).await?;
/// assert_eq!(jetstream.stream_names().await?, ["EVENTS"]);
/// # }) }
/// ```
#[derive(Clone)]
pub struct Context {
    client: Client,
    prefix: Arc<str>,
    /// Whether the prefix is a domain's, under which no object can be written.
    is_domain: bool,
    timeout: Duration,
    pub(super) window: Arc<Window>,
}

impl Context {
    /// JetStream as `client` sees it.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            prefix: DEFAULT_PREFIX.into(),
            is_domain: false,
            timeout: DEFAULT_TIMEOUT,
            window: Arc::default(),
        }
    }

    /// Sends API requests under `prefix`, in place of `$JS.API`. Writes to buckets go
    /// [under it](Self::bucket_subject) too.
    pub fn with_prefix(self, prefix: impl ToSubject) -> Result<Self, Error> {
        Ok(Self { prefix: prefix.to_subject()?.as_str().into(), is_domain: false, ..self })
    }

    /// Uses the JetStream of the domain `name`, across a leaf link.
    pub fn with_domain(self, name: &str) -> Result<Self, Error> {
        Ok(Self { is_domain: true, ..self.with_prefix(format!("$JS.{}.API", checked(name)?))? })
    }

    /// Waits this long for each answer, in place of 10 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Lets publishing run this far ahead of the oldest message that has had no answer, in place
    /// of 4,096 messages and 32 MiB. Each task that is publishing can add one message to that.
    #[must_use]
    pub fn with_max_in_flight(self, messages: usize, bytes: usize) -> Self {
        Self { window: Arc::new(Window::new(messages, bytes)), ..self }
    }

    /// The client that it speaks through.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// How long it waits for each answer.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Where to publish what a bucket stores as `subject`: under the [prefix](Self::with_prefix),
    /// if one is set, so that it reaches the same JetStream as the requests do.
    #[doc(hidden)]
    pub fn bucket_subject(&self, subject: impl ToSubject) -> Result<Subject, Error> {
        let subject = subject.to_subject()?;
        match &*self.prefix {
            DEFAULT_PREFIX => Ok(subject),
            _ if self.is_domain && !subject.starts_with("$KV.") => Ok(subject),
            _ => self.subject(subject),
        }
    }

    /// The account's limits and use.
    pub async fn account_info(&self) -> Result<AccountInfo, Error> {
        self.ask("INFO").await
    }

    /// Creates a stream. It is no error if one with the same settings exists.
    pub async fn create_stream(&self, config: StreamConfig) -> Result<Stream, Error> {
        let subject = format!("STREAM.CREATE.{}", checked(&config.name)?);
        Ok(Stream::new(self.clone(), self.request(subject, &config).await?))
    }

    /// The stream of this name, whatever its settings, or else a new one.
    pub async fn get_or_create_stream(&self, config: StreamConfig) -> Result<Stream, Error> {
        let name = config.name.clone();
        match self.get_stream(&name).await {
            Err(error) if error.code() == Some(ErrorCode::StreamNotFound) => {}
            found => return found,
        }
        match self.create_stream(config).await {
            Err(error) if error.code() == Some(ErrorCode::StreamNameExist) => {
                self.get_stream(name).await
            }
            created => created,
        }
    }

    /// Replaces the settings of the stream that `config` names.
    pub async fn update_stream(&self, config: StreamConfig) -> Result<Stream, Error> {
        let subject = format!("STREAM.UPDATE.{}", checked(&config.name)?);
        Ok(Stream::new(self.clone(), self.request(subject, &config).await?))
    }

    /// An existing stream.
    pub async fn get_stream(&self, name: impl AsRef<str>) -> Result<Stream, Error> {
        let info = self.ask(format!("STREAM.INFO.{}", checked(name.as_ref())?)).await?;
        Ok(Stream::new(self.clone(), info))
    }

    /// Deletes a stream, with its messages and consumers.
    pub async fn delete_stream(&self, name: impl AsRef<str>) -> Result<(), Error> {
        self.ask::<Success>(format!("STREAM.DELETE.{}", checked(name.as_ref())?)).await.map(drop)
    }

    /// The names of all streams, sorted.
    pub async fn stream_names(&self) -> Result<Vec<String>, Error> {
        let open = |list: StreamNames| (list.page, list.streams);
        self.pages("STREAM.NAMES", |offset| StreamListRequest { offset, subject: None }, open).await
    }

    /// The settings and state of all running streams, sorted by name.
    pub async fn streams(&self) -> Result<Vec<StreamInfo>, Error> {
        let open = |list: StreamList| (list.page, list.streams);
        self.pages("STREAM.LIST", |offset| StreamListRequest { offset, subject: None }, open).await
    }

    /// The name of the stream that captures `subject`.
    pub async fn stream_by_subject(
        &self,
        subject: impl ToSubject,
    ) -> Result<Option<String>, Error> {
        let subject = Some(subject.to_subject()?.to_string());
        let request = StreamListRequest { offset: 0, subject };
        let names: StreamNames = self.request("STREAM.NAMES", &request).await?;
        Ok(names.streams.into_iter().next())
    }

    pub(super) fn subject(&self, operation: impl Display) -> Result<Subject, Error> {
        Ok(Subject::new(&format!("{}.{operation}", self.prefix))?)
    }

    /// A request without a body.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        operation: impl AsRef<str>,
    ) -> Result<T, Error> {
        Ok(read_response(&self.exchange(operation.as_ref(), Vec::new()).await?.payload)?)
    }

    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        operation: impl AsRef<str>,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        Ok(read_response(&self.exchange(operation.as_ref(), json(body)).await?.payload)?)
    }

    pub(super) async fn exchange(
        &self,
        operation: &str,
        body: Vec<u8>,
    ) -> Result<gnatwire_core::Message, Error> {
        let request = Request::new(body).timeout(self.timeout);
        let answer = self.client.send_request(self.subject(operation)?, request).await;
        answer.map_err(|error| Error::of_request(error, Error::Unavailable))
    }

    /// Gathers a list, page by page.
    pub(super) async fn pages<B: Serialize, A: DeserializeOwned, T>(
        &self,
        operation: &str,
        body_at: impl Fn(usize) -> B,
        open: impl Fn(A) -> (crate::Page, Vec<T>),
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut offset) = (Vec::new(), 0_usize);
        loop {
            let (page, entries) = open(self.request(operation, &body_at(offset)).await?);
            all.extend(entries);
            // A page may be short of what has stopped, so its length does not say where the next is.
            offset = offset.saturating_add(page.limit);
            if page.limit == 0 || offset >= page.total {
                return Ok(all);
            }
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut context = f.debug_struct("Context");
        context.field("client", &self.client).field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

pub(super) fn json(body: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(&mut bytes, body);
    bytes
}

/// `name`, if it is one literal token, and so cannot change what a subject asks for.
pub(super) fn checked(name: &str) -> Result<&str, Error> {
    let is_reserved = |c: char| matches!(c, '.' | '*' | '>' | '/' | '\\' | ' ') || c.is_control();
    match (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_reserved) {
        true => Ok(name),
        false => Err(Error::InvalidName(name.to_owned())),
    }
}
