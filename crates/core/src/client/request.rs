use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_core::Stream;
use gnatwire_proto::Headers;
use gnatwire_subject::ToSubject;
use tokio::time::{Instant, Sleep, sleep};

use super::inbox::{Inbox, Ticket};
use super::mailbox::Mailbox;
use super::{Client, PublishError, RequestError};
use crate::Message;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const NO_RESPONDERS: u16 = 503;

/// A request's content, and how long to wait for its answers.
///
/// ```
/// use std::time::Duration;
///
/// let request = gnatwire_core::Request::new("ping").timeout(Duration::from_secs(1)).max_replies(3);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    payload: Bytes,
    headers: Headers,
    timeout: Duration,
    until: Until,
}

/// What ends a stream of replies before its timeout.
#[derive(Debug, Clone, Copy)]
struct Until {
    replies: usize,
    idle: Option<Duration>,
    empty_reply: bool,
}

impl Request {
    /// A request with this payload, which waits 10 seconds.
    pub fn new(payload: impl Into<Bytes>) -> Self {
        let until = Until { replies: usize::MAX, idle: None, empty_reply: false };
        Self { payload: payload.into(), headers: Headers::new(), timeout: DEFAULT_TIMEOUT, until }
    }

    /// Sends these headers with it.
    pub fn headers(self, headers: Headers) -> Self {
        Self { headers, ..self }
    }

    /// Waits this long in all. `Duration::MAX` waits for ever.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For [`Client::request_many`]: ends after this many replies.
    pub fn max_replies(self, replies: usize) -> Self {
        Self { until: Until { replies, ..self.until }, ..self }
    }

    /// For [`Client::request_many`]: ends when a reply is not followed by another within `idle`.
    pub fn idle_timeout(self, idle: Duration) -> Self {
        Self { until: Until { idle: Some(idle), ..self.until }, ..self }
    }

    /// For [`Client::request_many`]: ends at a reply with an empty payload, which is not yielded.
    pub fn until_empty_reply(self) -> Self {
        Self { until: Until { empty_reply: true, ..self.until }, ..self }
    }
}

impl Client {
    /// Sends a request, and waits up to 10 seconds for the first answer.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = gnatwire_core::Broker::new(Default::default())?.client();
    /// let (mut requests, service) = (client.subscribe("shout").await?, client.clone());
    /// tokio::spawn(async move {
    ///     while let Some(Ok(request)) = requests.next().await {
    ///         service.respond(&request, request.payload.to_ascii_uppercase()).await.ok();
    ///     }
    /// });
    /// assert_eq!(client.request("shout", "hello").await?.payload, "HELLO");
    /// # Ok(()) }
    /// ```
    pub async fn request(
        &self,
        subject: impl ToSubject,
        payload: impl Into<Bytes>,
    ) -> Result<Message, RequestError> {
        self.send_request(subject, Request::new(payload)).await
    }

    /// As [`request`](Self::request), with headers or a timeout of your own.
    pub async fn send_request(
        &self,
        subject: impl ToSubject,
        request: Request,
    ) -> Result<Message, RequestError> {
        let request =
            Request::new(request.payload).headers(request.headers).timeout(request.timeout);
        let mut replies = self.request_many(subject, request).await?;
        match replies.next().await {
            Some(Ok(reply))
                if reply.headers.status() == Some(NO_RESPONDERS) && reply.payload.is_empty() =>
            {
                Err(RequestError::NoResponders)
            }
            outcome => outcome.unwrap_or(Err(RequestError::TimedOut)),
        }
    }

    /// Sends one request, and gathers the answers of everybody who hears it.
    ///
    /// ```
    /// use gnatwire_core::Request;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = gnatwire_core::Broker::new(Default::default())?.client();
    /// # let mut shop = client.subscribe("quotes").await?;
    ///
    /// let mut quotes = client.request_many("quotes", Request::new("tea").max_replies(1)).await?;
    /// # client.respond(&shop.next().await.unwrap()?, "3.50").await?;
    /// while let Some(quote) = quotes.next().await {
    ///     println!("{:?}", quote?.payload);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn request_many(
        &self,
        subject: impl ToSubject,
        request: Request,
    ) -> Result<Replies, RequestError> {
        let subject = subject.to_subject().map_err(PublishError::from)?;
        let inbox =
            self.0.inbox.get_or_init(|| Inbox::open(self)).as_ref().map_err(Clone::clone)?;
        let mailbox = self.new_mailbox();
        let (reply, ticket) = inbox.expect(Arc::clone(&mailbox));

        let Request { payload, headers, timeout, until } = request;
        let timer = Box::pin(sleep(timeout));
        if !self.send(Message { subject, reply: Some(reply), headers, payload }).await? {
            return Err(RequestError::NoResponders);
        }
        let (deadline, _client) = (timer.deadline(), self.clone());
        Ok(Replies { mailbox, ticket: Some(ticket), timer, deadline, until, _client })
    }
}

/// The answers to one request, as a [`Stream`]. It ends as the [`Request`] says. If the server shuts
/// down first, or more than `max_pending` bytes go unread, its last item is an error.
#[must_use = "dropping this discards the answers"]
pub struct Replies {
    mailbox: Arc<Mailbox>,
    /// Given up when no more answers are wanted.
    ticket: Option<Ticket>,
    timer: Pin<Box<Sleep>>,
    deadline: Instant,
    until: Until,
    /// Keeps the inbox subscribed.
    _client: Client,
}

impl Replies {
    /// The next answer, or `None` at the end. It is the same as `StreamExt::next`, and cancel safe.
    pub async fn next(&mut self) -> Option<Result<Message, RequestError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Replies {
    type Item = Result<Message, RequestError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        // When time is up no more answers are taken, but those that came are still read.
        let waited = this.mailbox.len() == 0 || this.timer.deadline() == this.deadline;
        if this.ticket.is_some() && waited && this.timer.as_mut().poll(cx).is_ready() {
            this.ticket = None;
        }
        if this.until.replies == 0 {
            return Poll::Ready(None);
        }
        let error = match ready!(this.mailbox.poll_next(cx)) {
            Some(Ok(reply)) if !(this.until.empty_reply && reply.payload.is_empty()) => {
                this.until.replies -= 1;
                if let Some(idle) = this.until.idle {
                    let due = Instant::now().checked_add(idle).unwrap_or(this.deadline);
                    this.timer.as_mut().reset(due.min(this.deadline));
                }
                return Poll::Ready(Some(Ok(reply)));
            }
            Some(Ok(_)) => None,
            Some(Err(_)) => Some(RequestError::SlowConsumer),
            // Only giving up the ticket, or the server's end, closes the mailbox.
            None => this.ticket.is_some().then_some(RequestError::Closed),
        };
        (this.until.replies, this.ticket) = (0, None);
        Poll::Ready(error.map(Err))
    }
}

impl fmt::Debug for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replies").field("until", &self.until).finish_non_exhaustive()
    }
}
