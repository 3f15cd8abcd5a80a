//! Receives what is sent to this server in the system account, and queues it.

use std::sync::Arc;

use gnatwire_core::routing::{
    Account, Attachment, Delivery, Handover, Kind, Receiver, Stage, Token,
};
use gnatwire_core::{Filter, Message};
use tokio::sync::mpsc::{self, error::TrySendError};

/// How many messages wait in each queue, and the size of the largest. Others are dropped.
const QUEUE: usize = 512;
const LARGEST_REQUEST: usize = 32 << 10;
const LARGEST_NEWS: usize = 128 << 10;

const OF_ACCOUNTS: [&str; 7] = ["CONNZ", "SUBSZ", "LEAFZ", "JSZ", "INFO", "STATZ", "CONNS"];

/// Any account can fill `accounts`, so an operator's requests to `servers` do not wait there.
pub(super) struct Queues {
    pub servers: mpsc::Receiver<Message>,
    pub accounts: mpsc::Receiver<Message>,
    /// What other servers say of themselves.
    pub news: mpsc::Receiver<Message>,
}

struct Door {
    servers: mpsc::Sender<Message>,
    accounts: mpsc::Sender<Message>,
    news: mpsc::Sender<Message>,
}

pub(super) fn open(account: &Arc<Account>, server: &str) -> (Attachment, Queues) {
    let [servers, accounts, news] = [(); 3].map(|()| mpsc::channel(QUEUE));
    let attachment = account.attach(
        Arc::new(Door { servers: servers.0, accounts: accounts.0, news: news.0 }),
        Kind::Internal,
    );
    let own = format!("REQ.SERVER.{server}.*");
    let fixed = [
        "REQ.SERVER.PING",
        "REQ.SERVER.PING.*",
        &own,
        "REQ.USER.*.INFO",
        "SERVER.*.STATSZ",
        "SERVER.*.SHUTDOWN",
    ];
    let filters = fixed
        .map(str::to_owned)
        .into_iter()
        .chain(OF_ACCOUNTS.map(|name| format!("REQ.ACCOUNT.*.{name}")));
    let mut edit = attachment.edit();
    for (sid, filter) in filters.enumerate() {
        if let (Some(sid), Ok(filter)) =
            (Token::new(sid.to_string().as_bytes()), Filter::new(&format!("$SYS.{filter}")))
        {
            edit.subscribe(sid, filter, None);
        }
    }
    drop(edit);
    (attachment, Queues { servers: servers.1, accounts: accounts.1, news: news.1 })
}

impl Receiver for Door {
    /// Clients choose where the server's own messages go. If those counted as requests, they would get
    /// round permissions.
    fn admits(&self, origin: Kind) -> bool {
        origin != Kind::Internal
    }

    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let (shown, subject) = (delivery.envelope.shown(), delivery.envelope.route());
        let is_request = subject.starts_with(b"$SYS.REQ.");
        // Only an import of this server vouches for who asks.
        let is_foreign = subject.starts_with(b"$SYS.REQ.USER.")
            && (delivery.origin != Kind::Service || delivery.over_link);
        let largest = if is_request { LARGEST_REQUEST } else { LARGEST_NEWS };
        if !is_foreign
            && !delivery.envelope.is_rerouted()
            && shown.headers.len() + shown.payload.len() <= largest
        {
            stage.messages().push(delivery.envelope.message().clone());
        }
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        for message in stage.messages().drain(..) {
            let queue = match message.subject.strip_prefix("$SYS.REQ.") {
                Some(rest) if rest.starts_with("SERVER.") => &self.servers,
                Some(_) => &self.accounts,
                None => &self.news,
            };
            if let Err(TrySendError::Full(message)) = queue.try_send(message) {
                tracing::debug!(
                    "Too many system messages wait; dropped one on {}",
                    message.subject
                );
            }
        }
        Handover::Done
    }

    fn close(&self) {}
}
