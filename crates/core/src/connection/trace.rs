//! Frames, as the protocol trace shows them.

use std::fmt;

use gnatwire_proto::ClientFrame;

use super::Peer;
use crate::Options;

/// The protocol line of an encoded frame, with whatever could disturb a log escaped.
pub(super) struct FirstLine<'a>(pub(super) &'a [u8]);

impl fmt::Display for FirstLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.0.split(|&byte| byte == b'\r').next().unwrap_or_default();
        String::from_utf8_lossy(line).chars().try_for_each(|character| match character {
            _ if character.is_control() => write!(f, "{}", character.escape_debug()),
            _ => write!(f, "{character}"),
        })
    }
}

/// Not for `CONNECT`, which has credentials.
#[cold]
pub(super) fn inbound(peer: &Peer, frame: ClientFrame<'_>, options: &Options) {
    if !tracing::enabled!(tracing::Level::TRACE) {
        return;
    }
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    tracing::trace!("{peer} - <<- [{}]", FirstLine(&bytes));
    if let ClientFrame::Publish(message) = frame {
        let most = options.max_traced_msg_len.map_or(usize::MAX, usize::from);
        let shown = message.payload.get(..most).unwrap_or(message.payload);
        let cut = if shown.len() < message.payload.len() { "..." } else { "" };
        tracing::trace!("{peer} - <<- MSG_PAYLOAD: [\"{}{cut}\"]", shown.escape_ascii());
    }
}
