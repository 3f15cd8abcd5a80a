//! The system account: answers on `$SYS.REQ`, and events on `$SYS.SERVER` and `$SYS.ACCOUNT`.
//!
//! `door` queues what arrives, `requests` answers it, `events` speaks unasked, and all of them send
//! through the `voice`.

mod door;
mod events;
mod reload;
mod requests;
mod roll;
mod statsz;
mod voice;

use std::sync::Arc;

use gnatwire_core::routing::Attachment;
use parking_lot::Mutex;
pub use reload::{ReloadRequest, ReloadRequests};
pub(crate) use roll::{Fellow, Roll};
use tokio_util::sync::CancellationToken;

use self::reload::Reloader;
use self::voice::Voice;
use crate::Monitor;

/// One server's part in the system account. Dropping it [closes](Self::close) it.
#[derive(Debug)]
pub struct System {
    /// Absent on a server without a system account.
    voice: Option<Arc<Voice>>,
    door: Mutex<Option<Attachment>>,
    reloader: Reloader,
    closed: CancellationToken,
}

impl System {
    /// Subscribes to the requests for `monitor`'s server. The future answers them and sends the events;
    /// it wants a task of its own, and ends when this is closed.
    pub fn start(monitor: &Monitor) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (broker, reloader, closed) =
            (monitor.broker(), Reloader::default(), CancellationToken::new());
        let voice =
            broker.system_account().map(|account| Arc::new(Voice::new(monitor.clone(), account)));
        let (door, work) = voice
            .clone()
            .map(|voice| {
                let (door, queues) = door::open(&voice.account, broker.id());
                let (events, reloader) =
                    (events::run(Arc::clone(&voice), queues.news), reloader.clone());
                broker.offer_system_services();
                (door, async move {
                    tokio::join!(
                        requests::serve(&voice, queues.servers, &reloader),
                        requests::serve(&voice, queues.accounts, &reloader),
                        events
                    );
                })
            })
            .unzip();
        let work = closed.clone().run_until_cancelled_owned(async {
            if let Some(work) = work {
                work.await;
            }
        });
        (Self { voice, door: Mutex::new(door), reloader, closed }, async {
            work.await;
        })
    }

    /// The requests to reload that come from now on. While nobody takes them, they are refused. There
    /// is one taker at a time: an earlier one gets no more.
    pub fn reload_requests(&self) -> ReloadRequests {
        self.reloader.open()
    }

    /// Says that the server has entered lame duck mode.
    pub fn announce_lame_duck(&self) {
        self.announce("LAMEDUCK");
    }

    /// Says that the server is shutting down, and answers no more. Call it before the links close.
    pub fn close(&self) {
        self.closed.cancel();
        self.reloader.close();
        if self.door.lock().take().is_some() {
            self.announce("SHUTDOWN");
        }
    }

    fn announce(&self, what: &str) {
        if let Some(voice) = &self.voice {
            voice.tell(&format!("$SYS.SERVER.{}.{what}", voice.monitor.broker().id()), || {
                voice.server()
            });
        }
    }
}

impl Drop for System {
    fn drop(&mut self) {
        self.close();
    }
}
