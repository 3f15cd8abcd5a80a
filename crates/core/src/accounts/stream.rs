//! A stream import. Each subscription that the importer has for it casts a shadow in the exporter's
//! account, under the exporter's name for those subjects. Shadows are interest like any other, so
//! links hear of them, and a queue group gets a message once however many servers it spans.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use super::rename::Rename;
use crate::Message;
use crate::routing::{
    Account, Attachment, Batch, Bridge, Caller, Chores, Envelope, Follower, Following, Interest,
    Kind, Membership, Parcel,
};

pub(super) struct StreamImport {
    _following: Following,
    _shadows: Arc<Shadows>,
}

impl StreamImport {
    /// `rename` goes from the exporter's subjects to the importer's.
    pub(super) fn start(
        exporter: &Arc<Account>,
        importer: &Arc<Account>,
        rename: Rename,
        chores: &Arc<Chores>,
    ) -> Self {
        let back = rename.reversed();
        let bridge = Arc::new(Crossing { importer: Arc::clone(importer), rename });
        let attachment = exporter.attach_bridge(bridge, Kind::Import);
        let shadows = Arc::new(Shadows { attachment, cast: Mutex::default() });
        importer.share_chores(chores);
        let watcher =
            Watcher { back, shadows: Arc::downgrade(&shadows), chores: Arc::clone(chores) };
        Self { _following: importer.follow(Arc::new(watcher)), _shadows: shadows }
    }
}

/// Hears of the importer's subscriptions.
struct Watcher {
    back: Rename,
    shadows: Weak<Shadows>,
    chores: Arc<Chores>,
}

impl Watcher {
    /// The importer's index is held, so the exporter's cannot be: the change is left as a chore.
    fn note(&self, interest: Interest<'_>, sign: i64) {
        if Kind::Import.passes_to(interest.kind)
            && let Some(filter) = self.back.filter(interest.filter)
        {
            let change = sign * interest.queue.map_or(1, |queue| i64::from(queue.weight().get()));
            let queue = interest.queue.map(|queue| queue.clone().with_weight(NonZeroU32::MIN));
            let shadows = Weak::clone(&self.shadows);
            self.chores.add(move || {
                shadows.upgrade().inspect(|shadows| shadows.change(filter, queue, change));
            });
        }
    }
}

impl Follower for Watcher {
    fn added(&self, interest: Interest<'_>) {
        self.note(interest, 1);
    }

    fn removed(&self, interest: Interest<'_>) {
        self.note(interest, -1);
    }
}

/// The import's subscriptions in the exporter's account.
struct Shadows {
    attachment: Attachment,
    cast: Mutex<Cast>,
}

#[derive(Default)]
struct Cast {
    /// Each shadow's sid, and the weight of the subscriptions that cast it.
    all: HashMap<(Filter, Option<Membership>), (u64, i64)>,
    last_sid: u64,
}

impl Shadows {
    fn change(&self, filter: Filter, queue: Option<Membership>, change: i64) {
        let Cast { all, last_sid } = &mut *self.cast.lock();
        let key = (filter, queue);
        let (number, before) = all.remove(&key).unwrap_or((*last_sid + 1, 0));
        *last_sid = number.max(*last_sid);
        let (sid, weight) = (TokenBuf::from(number), before + change);
        if key.1.is_some() || before == 0 || weight == 0 {
            let mut edit = self.attachment.edit();
            edit.unsubscribe(sid.as_token(), 0);
            if let Some(weight) = NonZeroU32::new(u32::try_from(weight).unwrap_or(u32::MAX)) {
                let queue = key.1.clone().map(|queue| queue.with_weight(weight));
                edit.subscribe(sid.as_token(), key.0.clone(), queue);
            }
        }
        if weight > 0 {
            all.insert(key, (number, weight));
        }
    }
}

/// Takes what the shadows match into the importer's account.
struct Crossing {
    importer: Arc<Account>,
    rename: Rename,
}

impl Bridge for Crossing {
    fn target(&self) -> (&Arc<Account>, Kind) {
        (&self.importer, Kind::Import)
    }

    fn carry(&self, parcel: Parcel, _caller: &Caller<'_>, batch: &mut Batch<'_>) -> bool {
        let Parcel { mut message, route, queues } = parcel;
        let to = self.rename.subject(route.as_ref().unwrap_or(&message.subject));
        batch.ingress().inspect(|ingress| ingress.disarm(&mut message.headers));
        let message = Message { subject: route.map_or(to.clone(), |_| message.subject), ..message };
        let queues: Vec<_> = queues.iter().filter_map(|name| Token::new(name.as_bytes())).collect();
        batch.publish(&Envelope::owned(&message).routed_to(Token::from(&to)).only_queues(&queues))
    }
}
