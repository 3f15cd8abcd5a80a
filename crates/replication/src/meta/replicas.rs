//! Starting, reconfiguring and removing this server's replicas to match the catalog.
//!
//! | The catalog says | This server |
//! |---|---|
//! | It holds the stream | runs a replica |
//! | It is leaving the stream, or the stream's tombstone names it | deletes its replica, and confirms that |
//! | Nothing of a log that it had as a single server | offers it for adoption |
//! | Nothing of any other log | sets it aside |

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_jetstream::Durability;
use gnatwire_jetstream::seam::{Closing, Entry, Label, Replica};
use gnatwire_jetstream_api::{PersistMode, StorageKind};
use gnatwire_store::{Folder, LogId, Time};

use super::council::Council;
use super::message::{Message, Report};
use super::record::{Siting, lists};
use crate::{Group, GroupHandle, GroupOptions, Placement};

/// After a start, replicas wait this long for the catalog to catch up: it may have news of them.
const GRACE: Duration = Duration::from_millis(1500);
/// How soon a stream with `persist_mode: async` is synced, on a server that otherwise always syncs.
const ASYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Replicas {
    pub running: BTreeMap<LogId, Running>,
    /// Those that are closing, or being cleared away.
    busy: BTreeSet<LogId>,
    /// Those that have been cleared away, until the catalog knows it.
    cleared: BTreeSet<LogId>,
    /// Those with something to repeat at the next tick.
    unsettled: BTreeSet<LogId>,
    /// The logs that may have files here.
    present: BTreeSet<LogId>,
    /// Those that were there at the start, until their size is known.
    pub found: BTreeSet<LogId>,
    memory: Folder,
}

pub(super) struct Running {
    pub replica: Replica,
    pub handle: GroupHandle,
    /// When it stopped leading, which is in the future while it leads.
    pub led_until: Option<Time>,
    placement: Placement,
}

/// How the closing or the clearing away of a replica has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Closed,
    Cleared,
    Failed,
}

impl Replicas {
    pub(super) fn new(logs: Vec<LogId>, memory: Folder) -> Self {
        let present = BTreeSet::from_iter(logs);
        let (running, busy, cleared, unsettled) = Default::default();
        Self { running, busy, cleared, unsettled, found: present.clone(), present, memory }
    }

    /// Whether a replica runs, or is still being removed.
    pub(super) fn has(&self, id: LogId) -> bool {
        self.running.contains_key(&id) || self.busy.contains(&id)
    }
}

impl Council {
    pub(super) fn has_replicas_on_disk(&self) -> bool {
        let lone: BTreeSet<_> = self.site.lone_streams().map(|entry| entry.id).collect();
        !self.replicas.present.is_subset(&lone)
    }

    pub(super) fn review_all(&mut self) {
        let ids = self.catalog.sitings.keys().chain(&self.replicas.present).copied();
        self.catalog.changed.extend(ids.chain(self.site.lone_streams().map(|entry| entry.id)));
    }

    pub(super) fn reconcile(&mut self, is_tick: bool, now: Time) {
        if is_tick {
            self.catalog.changed.append(&mut self.replicas.unsettled);
        }
        if (self.is_caught_up || now >= self.started + GRACE) && !self.catalog.changed.is_empty() {
            let lone: BTreeSet<_> = self.site.lone_streams().map(|entry| entry.id).collect();
            for id in std::mem::take(&mut self.catalog.changed) {
                let is_free = !lone.contains(&id) || self.hand_in_lone(id);
                if is_free && !self.replicas.busy.contains(&id) {
                    self.review(id, now);
                }
            }
            self.catalog.newborn.clear();
        }
    }

    fn review(&mut self, id: LogId, now: Time) {
        let (me, siting) = (&self.roll.me, self.catalog.sitings.get(&id));
        let entry = self.catalog.entries.with_id(id);
        let held = entry.zip(siting).filter(|(_, siting)| lists(&siting.holders, me));
        let leaving = siting.filter(|siting| lists(&siting.leaving, me)).map(|it| it.version);
        let is_present = self.replicas.present.contains(&id);
        if leaving.is_none() {
            self.replicas.cleared.remove(&id);
        }
        match (self.replicas.running.get_mut(&id), held) {
            (Some(running), _) if !self.site.serves(&running.replica) => {
                self.close_replica(id, Closing::Shutdown);
            }
            (Some(running), Some((entry, siting))) => {
                if running.follow(entry, siting, now) {
                    self.report(id, Report::Arrived { id: id.0, version: siting.version });
                }
            }
            (None, Some((entry, siting))) if self.is_caught_up || is_present => {
                self.start_replica(entry.clone(), placement(siting));
            }
            _ if !self.is_caught_up => {}
            (Some(_), None) => {
                let why = if entry.is_some() { Closing::Moved } else { Closing::StreamDeleted };
                self.close_replica(id, why);
            }
            (None, _) => match leaving {
                Some(version) if self.replicas.cleared.contains(&id) => {
                    self.report(id, Report::Cleared { id: id.0, version });
                }
                _ if leaving.is_some() || is_present => self.clear_away(id, leaving.is_some()),
                _ => {}
            },
        }
    }

    /// Tells the metadata leader, and looks again at the next tick.
    fn report(&mut self, id: LogId, report: Report) {
        self.replicas.unsettled.insert(id);
        if let Some(leader) = self.metadata_leader() {
            self.tell(leader, &Message::Report(report));
        }
    }

    fn start_replica(&mut self, entry: Entry, placement: Placement) {
        let (id, config) = (entry.id, &entry.config);
        let mut options = GroupOptions::new(id, self.site.folder().clone(), placement.clone());
        let is_in_memory = config.storage == StorageKind::Memory;
        options.name = format!("S-{}-{:08x}", if is_in_memory { 'M' } else { 'F' }, id.0 as u32);
        options.cluster.clone_from(&self.options.name);
        options.is_new = self.catalog.newborn.contains(&id) && !self.replicas.present.contains(&id);
        options.memory = is_in_memory.then(|| self.replicas.memory.clone());
        options.lone_sync_interval = match self.site.options().durability {
            Durability::Interval(interval) => Some(interval),
            _ => (config.persist_mode == PersistMode::Async).then_some(ASYNC_INTERVAL),
        };
        let handle = GroupHandle::new(self.post.waker_with(move |mail| {
            mail.stirred.insert(id);
        }));
        if self.roll.mine.is_retiring {
            handle.retire();
        }
        let log = |waker| Box::new(Group::new(&self.peers, options, &handle, waker)) as _;
        if let Some(replica) = self.site.start(entry, log) {
            self.replicas
                .running
                .insert(id, Running { replica, handle, led_until: None, placement });
            self.replicas.present.insert(id);
        }
    }

    fn close_replica(&mut self, id: LogId, why: Closing) {
        let Some(Running { replica, .. }) = self.replicas.running.remove(&id) else { return };
        self.replicas.busy.insert(id);
        let post = Arc::clone(&self.post);
        replica.close(why, move || post.send(|mail| mail.finished.push((id, End::Closed))));
    }

    /// Closes them all, and says whether that is done.
    pub(super) fn close_replicas(&mut self) -> bool {
        while let Some(&id) = self.replicas.running.keys().next() {
            self.close_replica(id, Closing::Shutdown);
        }
        self.replicas.busy.is_empty()
    }

    /// Deletes a log if the catalog `says_so`, and otherwise sets it aside.
    fn clear_away(&mut self, id: LogId, says_so: bool) {
        self.replicas.busy.insert(id);
        let (folder, memory) = (self.site.folder().clone(), self.replicas.memory.clone());
        let post = Arc::clone(&self.post);
        self.scheduler.spawn_disk_work(move || {
            let cleared = memory.delete(id).and_then(|()| {
                if !says_so && !folder.is_blank(id)? {
                    let path = folder.set_aside(id)?;
                    tracing::warn!("Data of no known stream was moved to {path:?}");
                }
                folder.delete(id)
            });
            if let Err(error) = &cleared {
                tracing::warn!("The files of a removed replica remain in {id}: {error}");
            }
            drop((folder, memory));
            let end = if cleared.is_ok() { End::Cleared } else { End::Failed };
            post.send(|mail| mail.finished.push((id, end)));
        });
    }

    pub(super) fn replica_finished(&mut self, (id, end): (LogId, End)) {
        self.replicas.busy.remove(&id);
        if end == End::Cleared {
            self.replicas.present.remove(&id);
            self.replicas.found.remove(&id);
            self.replicas.cleared.insert(id);
        }
        let has_failed = end == End::Failed;
        if has_failed { &mut self.replicas.unsettled } else { &mut self.catalog.changed }
            .insert(id);
    }

    /// Offers a stream of this server's single days, and says whether the catalog has taken it.
    fn hand_in_lone(&mut self, id: LogId) -> bool {
        if !self.catalog.sitings.contains_key(&id) {
            let entry = self.site.lone_streams().find(|entry| entry.id == id);
            if let Some(spec) = entry.filter(|_| self.is_caught_up).map(|it| Box::new(it.into())) {
                self.report(id, Report::Adopt { id: id.0, spec });
            }
            return false;
        }
        self.release_lone(id)
    }

    fn release_lone(&mut self, id: LogId) -> bool {
        let released = self.site.release_lone_stream(id);
        if let Err(error) = &released {
            tracing::warn!("The single server's list of streams cannot be changed: {error}");
            self.replicas.unsettled.insert(id);
        }
        released.is_ok()
    }

    /// Takes a lone stream off the list, after which nothing explains its log.
    pub(super) fn give_up_lone(&mut self, id: u128, why: &str) {
        let id = LogId(id);
        let Some(entry) = self.site.lone_streams().find(|entry| entry.id == id) else { return };
        let label = Label(&entry.account, &entry.config.name);
        tracing::warn!("Stream {label} cannot join the cluster, and is set aside: {why:?}");
        self.release_lone(id);
        self.replicas.unsettled.insert(id);
    }
}

impl Running {
    /// Passes on what has changed, and says whether its group has arrived without the catalog's
    /// knowing.
    fn follow(&mut self, entry: &Entry, siting: &Siting, now: Time) -> bool {
        if entry.revision != self.replica.entry().revision {
            self.replica.reconfigure(entry.clone());
        }
        let placement = placement(siting);
        if placement != self.placement {
            self.handle.place(placement.clone());
            self.placement = placement;
        }
        let view = self.handle.view();
        self.led_until = match view.is_leading {
            true => Some(Time(u64::MAX)),
            false => self.led_until.map(|until| until.min(now)),
        };
        !siting.has_arrived() && view.is_leading && view.arrived == Some(siting.version)
    }
}

fn placement(siting: &Siting) -> Placement {
    let Siting { version, members, wanted, preferred, has_begun, .. } = siting.clone();
    Placement { version, members, wanted, preferred, has_begun }
}
