//! The other clusters: where they are, and the links to and from each.

use std::collections::BTreeMap;
use std::sync::Arc;

use gnatwire_proto::LinkInfo;
use gnatwire_transport::Address;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Gateways, dialler};
use crate::Reason;
use crate::link::Link;
use crate::link::prefix::Mark;
use crate::options::is_name;

/// The most clusters that are learned of, and the most links that come in from all of them.
pub(super) const MOST_CLUSTERS: usize = 1024;
const MOST_INBOUND: usize = 16 << 10;
/// The most addresses that are kept of one cluster.
pub(super) const MOST_ADDRESSES: usize = 128;
/// The most bytes in a name, an id or an address.
const LONGEST_TEXT: usize = 256;

#[derive(Default)]
pub(super) struct Directory {
    /// The clusters that are dialled, by name.
    pub(super) remotes: BTreeMap<String, Remote>,
    /// By the names of the peers' clusters, and their ids.
    inbound: BTreeMap<(String, String), Arc<Link>>,
}

pub(super) struct Remote {
    pub(super) mark: Mark,
    /// Where it says that its servers are.
    pub(super) learned: Vec<Address>,
    /// The link that this server has made, and what it dialled.
    outbound: Option<(Arc<Link>, Address)>,
    /// Cuts the pause between dials short. It also tells this entry's task from an earlier one's.
    pub(super) alarm: Arc<Notify>,
    _task: DropGuard,
}

impl Remote {
    pub(super) fn link(&self) -> Option<&Arc<Link>> {
        self.outbound.as_ref().map(|(link, _)| link)
    }

    pub(super) fn dialled(&self) -> Option<&Address> {
        self.outbound.as_ref().map(|(_, address)| address)
    }
}

impl Directory {
    pub(super) fn inbound(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.inbound.values()
    }

    pub(super) fn inbound_from<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Link>> {
        let from = self.inbound.range((name.to_owned(), String::new())..);
        from.take_while(move |((cluster, _), _)| cluster == name).map(|(_, link)| link)
    }
}

pub(super) fn is_text(text: &str) -> bool {
    is_name(text) && text.len() <= LONGEST_TEXT
}

/// The addresses in `info` that can be dialled.
pub(super) fn addresses(info: &LinkInfo) -> Vec<Address> {
    let usable = info.gateway_urls.iter().filter(|url| is_text(url));
    let usable = usable.flat_map(|url| url.parse::<Address>()).filter(|address| address.port != 0);
    usable.take(MOST_ADDRESSES).collect()
}

impl Gateways {
    /// Makes sure that each cluster in the settings is dialled.
    pub(super) fn dial_configured(self: &Arc<Self>) {
        let (settings, mut directory) = (self.settings.load(), self.directory.lock());
        for name in settings.remotes() {
            directory.remotes.entry(name.to_owned()).or_insert_with(|| self.dial(name));
        }
    }

    /// Notes where the cluster `name` is, and dials it if that is news.
    pub(super) fn learn(self: &Arc<Self>, name: &str, addresses: Vec<Address>) {
        let remotes = &mut self.directory.lock().remotes;
        if addresses.is_empty() || !is_text(name) || !self.settings.load().admits(name) {
            return;
        } else if !remotes.contains_key(name) && remotes.len() < MOST_CLUSTERS {
            tracing::info!("Discovered gateway {name:?}");
            remotes.insert(name.to_owned(), self.dial(name));
        }
        // While there is a link, the cluster itself says where it is.
        let Some(remote) = remotes.get_mut(name).filter(|r| r.outbound.is_none()) else { return };
        remote.learned.retain(|known| !addresses.contains(known));
        remote.learned.splice(..0, addresses);
        remote.learned.truncate(MOST_ADDRESSES);
    }

    fn dial(self: &Arc<Self>, name: &str) -> Remote {
        let (stop, alarm) = (CancellationToken::new(), Arc::new(Notify::new()));
        let task = dialler::run(Arc::clone(self), name.to_owned(), Arc::clone(&alarm));
        let task = stop.clone().run_until_cancelled_owned(task);
        self.shared.spawn(async {
            task.await;
        });
        let (mark, _task) = (Mark::of(name), stop.drop_guard());
        Remote { mark, learned: Vec::new(), outbound: None, alarm, _task }
    }

    /// Enters a link that the task with this `alarm` has made, unless a reload has ended that task.
    pub(super) fn add_outbound(
        &self,
        link: &Arc<Link>,
        address: &Address,
        alarm: &Arc<Notify>,
    ) -> Result<(), Reason> {
        let remotes = &mut self.directory.lock().remotes;
        let remote = remotes.get_mut(&link.peer().cluster).filter(|r| Arc::ptr_eq(&r.alarm, alarm));
        remote.ok_or(Reason::Removed)?.outbound = Some((Arc::clone(link), address.clone()));
        self.changed.send_replace(());
        Ok(())
    }

    /// Takes the addresses that the peer on an outbound `link` gives for its cluster.
    pub(super) fn relocate(&self, link: &Arc<Link>, addresses: Vec<Address>) {
        self.with_remote_of(link, |remote| {
            if !addresses.is_empty() {
                remote.learned = addresses;
            }
        });
    }

    pub(super) fn remove_outbound(&self, link: &Arc<Link>) {
        self.with_remote_of(link, |remote| remote.outbound = None);
    }

    fn with_remote_of(&self, link: &Arc<Link>, change: impl FnOnce(&mut Remote)) {
        let remotes = &mut self.directory.lock().remotes;
        if let Some(remote) = remotes.get_mut(&link.peer().cluster)
            && remote.link().is_some_and(|its| Arc::ptr_eq(its, link))
        {
            change(remote);
            self.changed.send_replace(());
        }
    }

    /// A server has one link to this cluster, so it has given up any earlier one.
    pub(super) fn add_inbound(&self, link: &Arc<Link>) -> Result<(), Reason> {
        let (directory, peer) = (&mut *self.directory.lock(), link.peer());
        if directory.inbound.len() >= MOST_INBOUND {
            return Err(Reason::Refused(format!("there are {MOST_INBOUND} inbound gateways")));
        }
        let key = (peer.cluster.clone(), peer.server_id.clone());
        if let Some(earlier) = directory.inbound.insert(key, Arc::clone(link)) {
            earlier.close(Reason::Duplicate);
        }
        if let Some(remote) = directory.remotes.get(&peer.cluster) {
            remote.alarm.notify_waiters();
        }
        self.changed.send_replace(());
        Ok(())
    }

    pub(super) fn remove_inbound(&self, link: &Arc<Link>) {
        let (inbound, peer) = (&mut self.directory.lock().inbound, link.peer());
        let key = (peer.cluster.clone(), peer.server_id.clone());
        if inbound.get(&key).is_some_and(|its| Arc::ptr_eq(its, link)) {
            inbound.remove(&key);
            self.changed.send_replace(());
        }
    }

    /// Stops dialling a cluster that was learned of, unless it has a link to this server.
    pub(super) fn give_up(&self, name: &str) {
        let mut directory = self.directory.lock();
        let is_configured = self.settings.load().remote(name).is_some();
        if !is_configured && directory.inbound_from(name).next().is_none() {
            tracing::info!("Gateway {name:?} is not dialled again until it is heard of");
            directory.remotes.remove(name);
        }
    }
}
