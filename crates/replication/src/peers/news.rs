//! What the catalog hears of other servers.

use std::collections::VecDeque;

use bytes::Bytes;
use gnatwire_store::Time;

/// Messages are dropped while this much waits. Other news has room for as many items again.
const MAX_BYTES: usize = 128 << 20;
const MAX_MESSAGES: usize = 1 << 16;

/// Something that has happened. Servers are given by name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum News {
    /// A server has been heard for the first time, or after it was down.
    Up(String),
    /// It has fallen silent, or its route has gone. A restart is this, and then `Up`.
    Down(String),
    /// Its [status](Server::status) has changed.
    Status(String),
    /// It has [sent](super::Peers::send) something.
    Message {
        /// The sender.
        from: String,
        /// What it sent.
        bytes: Bytes,
    },
}

/// Another server.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// Its `server_name`.
    pub name: String,
    /// The [hash](super::server_id) of that.
    pub id: u64,
    /// Whether it has been heard lately.
    pub is_alive: bool,
    /// When it was last heard.
    pub last_heard: Time,
    /// What its last beat carried; empty until there has been one.
    pub status: Bytes,
}

#[derive(Default)]
pub(super) struct Queue {
    items: VecDeque<News>,
    bytes: usize,
}

impl Queue {
    pub(super) fn push(&mut self, news: News) {
        let has_room = match news {
            News::Message { .. } => self.bytes < MAX_BYTES && self.items.len() < MAX_MESSAGES,
            _ => self.items.len() < 2 * MAX_MESSAGES,
        };
        if has_room {
            self.bytes += size(&news);
            self.items.push_back(news);
        }
    }

    pub(super) fn pop(&mut self) -> Option<News> {
        self.items.pop_front().inspect(|news| self.bytes -= size(news))
    }
}

fn size(news: &News) -> usize {
    if let News::Message { bytes, .. } = news { bytes.len() } else { 0 }
}
