//! `SUB` and `UNSUB`.

use gnatwire_proto::{ClientFrame, Token};
use gnatwire_subject::Filter;
use tokio::time::Instant;

use super::{Frames, Session, Turn};
use crate::Violation;
use crate::routing::{Attachment, Edit, Membership};

/// The most changes in one hold of the index, during which no message of the account is routed.
const MOST_CHANGES: usize = 256;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("Invalid Subject")]
    InvalidSubject,
    #[error("maximum subscriptions exceeded")]
    TooMany,
    #[error(transparent)]
    Denied(#[from] Violation),
}

impl Session {
    /// Applies the subscribes and unsubscribes at the start of `frames` in one hold of the index.
    pub(super) fn subscribe_run(
        &mut self,
        attachment: &Attachment,
        frames: &mut Frames<'_>,
        now: Instant,
    ) -> Turn {
        let mut edit = attachment.edit();
        for _ in 0..MOST_CHANGES {
            let applied = frames.next_if(|frame| {
                let outcome = match frame {
                    ClientFrame::Subscribe { filter, queue, sid } => {
                        self.subscribe(&mut edit, filter, queue, sid)
                    }
                    ClientFrame::Unsubscribe { sid, max } => {
                        edit.unsubscribe(sid, max.unwrap_or(0));
                        Ok(())
                    }
                    _ => return None,
                };
                self.trace(frame);
                Some(outcome)
            });
            match applied {
                Some(Ok(())) => self.acknowledge(),
                Some(Err(refusal)) => {
                    drop(edit);
                    self.refuse(&refusal, now);
                    return Turn::GoesOn;
                }
                None => return Turn::GoesOn,
            }
        }
        Turn::Spent
    }

    fn subscribe(
        &self,
        edit: &mut Edit<'_>,
        filter: Token<'_>,
        queue: Option<Token<'_>>,
        sid: Token<'_>,
    ) -> Result<(), Refusal> {
        let filter = Filter::new(text(filter)?).map_err(|_| Refusal::InvalidSubject)?;
        let queue = queue.map(text).transpose()?.and_then(Membership::new);
        self.guard.check_subscribe(&filter, queue.as_ref().map(Membership::name), &self.options)?;
        if !edit.has_room(self.admission.max_subscriptions) {
            return Err(Refusal::TooMany);
        }
        edit.subscribe(sid, filter, queue);
        Ok(())
    }
}

fn text(token: Token<'_>) -> Result<&str, Refusal> {
    str::from_utf8(token.as_bytes()).map_err(|_| Refusal::InvalidSubject)
}
