//! The HTTP upgrade, and the frames that follow it.

mod frame;
mod head;
mod receiver;
mod request;
mod response;
mod sender;

use std::io;

pub(crate) use receiver::Receiver;
pub(super) use request::request;
pub(super) use response::{check, respond};
use ring::rand::{SecureRandom, SystemRandom};
pub(crate) use sender::Sender;

use crate::stream::{ReadLayer, WriteLayer};
use crate::{Reader, Stream, Writer};

/// nats-server's extension for links between servers, asked for and granted with this header.
const NO_MASKING: &str = "Nats-No-Masking";

/// Which frames are masked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Masked {
    Ours,
    Theirs,
    Neither,
}

/// Puts frames on `stream`, from which `unread` was read behind the HTTP head.
fn framed(stream: Stream, unread: Vec<u8>, masked: Masked) -> Stream {
    let sender = Sender::new(stream.writer, masked == Masked::Ours);
    let receiver = Receiver::new(stream.reader, unread, masked == Masked::Theirs, sender.replies());
    Stream {
        reader: Reader(ReadLayer::WebSocket(Box::new(receiver))),
        writer: Writer(WriteLayer::WebSocket(sender)),
        tls: stream.tls,
    }
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| io::Error::other("the system gave no random bytes"))
}
