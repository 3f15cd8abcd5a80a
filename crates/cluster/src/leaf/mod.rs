//! Leaf nodes: a server joins one of its accounts to one of a hub's, over a connection that it dials.
//!
//! A leaf serves its own clients whether or not the hub is there. Only messages that somebody on the
//! other side wants cross, and those published while the link is down are not kept for it. Start with
//! [`LeafOptions`].

// accept, solicit   The two sides of the handshake
// dialler           Keeping a remote connected
// admission, roster Who is let in, and for how long
// policy, answers   What may cross
// marks             Finding loops
// role              The running link
mod accept;
mod admission;
mod answers;
mod dialler;
mod handles;
mod marks;
mod options;
mod policy;
mod role;
mod roster;
mod settings;
mod solicit;

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use gnatwire_transport::{Address, Listener};
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::answers::Answers;
use self::dialler::Dialler;
#[doc(hidden)]
pub use self::handles::LeafDoor;
use self::marks::Marks;
pub use self::options::{Credentials, LeafOptions, Remote};
pub(crate) use self::policy::LOOP_MARK;
use self::roster::Roster;
use self::settings::Settings;
use crate::options::is_name;
use crate::shared::{Shared, reachable};
use crate::{Error, LinkKind, OptionsError, door};

type JetStreamHook = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// All of a server's leaf links, accepted and dialled.
pub(crate) struct Leaves {
    shared: Arc<Shared>,
    settings: ArcSwap<Settings>,
    listener: Option<Listener>,
    roster: Roster,
    marks: Marks,
    diallers: Mutex<Vec<Arc<Dialler>>>,
    jetstream: Mutex<Option<JetStreamHook>>,
    /// A remote has connected, or the remotes have changed.
    changed: watch::Sender<()>,
}

impl Leaves {
    pub(crate) async fn bind(
        shared: &Arc<Shared>,
        options: LeafOptions,
    ) -> Result<Arc<Self>, Error> {
        let settings = Settings::new(options, &shared.verifier)?;
        let listener = match &settings.options.listen {
            Some(address) => Some(Listener::bind(address).await?),
            None => None,
        };
        let leaves = Arc::new(Self {
            shared: Arc::clone(shared),
            settings: ArcSwap::from_pointee(settings),
            listener,
            roster: Roster::default(),
            marks: Marks::default(),
            diallers: Mutex::default(),
            jetstream: Mutex::default(),
            changed: watch::Sender::default(),
        });
        leaves.advertise();
        Ok(leaves)
    }

    pub(crate) fn start(self: &Arc<Self>) {
        if let Some(listener) = self.listener.clone() {
            tracing::info!("Listening for leafnode connections on {}", listener.address());
            let leaves = Arc::clone(self);
            door::serve(&self.shared, LinkKind::Leaf, listener, move |stream, _| {
                accept::accept(Arc::clone(&leaves), stream, false)
            });
        }
        self.follow_remotes();
    }

    pub(crate) fn prepare(self: &Arc<Self>, options: LeafOptions) -> Result<Prepared, Error> {
        let old = &self.settings().options;
        OptionsError::unless_same("leafnodes.listen", &old.listen, &options.listen)?;
        OptionsError::unless_same(
            "leafnodes.isolate_leafnode_interest",
            old.isolate,
            options.isolate,
        )?;
        let settings = Settings::new(options, &self.shared.verifier)?;
        Ok(Prepared { leaves: Arc::clone(self), settings })
    }

    pub(crate) fn close(&self) {
        self.listener.iter().for_each(Listener::close);
        // The hook may hold whatever holds the links.
        let _hook = self.jetstream.lock().take();
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    /// Makes the diallers those of the settings. A remote that has not changed keeps its link.
    fn follow_remotes(self: &Arc<Self>) {
        let mut diallers = self.diallers.lock();
        let (mut old, mut added) = (std::mem::take(&mut *diallers), Vec::new());
        for target in self.settings().targets.iter().cloned() {
            match old.iter().position(|dialler| dialler.target().remote == target.remote) {
                Some(at) => {
                    let kept = old.swap_remove(at);
                    kept.renew(target);
                    diallers.push(kept);
                }
                None => added.push(target),
            }
        }
        old.iter().for_each(|dialler| dialler.stop());
        diallers.extend(added.into_iter().map(|target| Dialler::start(self, target, old.clone())));
        drop(diallers);
        self.changed.send_replace(());
    }

    /// Where leaves are told to reach this server.
    fn own_address(&self, settings: &Settings) -> Option<Address> {
        let bound = self.listener.as_ref()?.address();
        Some(match &settings.options.advertise {
            Some(told) if told.port == 0 => Address::new(&told.host, bound.port),
            Some(told) => told.clone(),
            None => bound.clone(),
        })
    }

    fn advertise(&self) {
        let settings = self.settings();
        let address = self.own_address(&settings).filter(|_| !settings.options.no_advertise);
        self.shared.advertise(|advertised| advertised.leaf = address);
    }

    /// The servers that a leaf which talks to `local` can use. This one is always among them, as
    /// that is how a leaf knows the port for the right one.
    fn urls(&self, settings: &Settings, local: IpAddr) -> Vec<String> {
        let own = self.own_address(settings).map(|own| reachable(&own, local).to_string());
        let cluster = self.shared.cluster.borrow();
        let others =
            cluster.servers.iter().filter(|s| !s.is_lame_duck && !settings.options.no_advertise);
        let mut urls: Vec<_> =
            others.flat_map(|server| &server.leaf_urls).cloned().chain(own).collect();
        urls.sort_unstable();
        urls.dedup();
        urls
    }

    fn name(&self) -> &str {
        self.shared.broker.name()
    }

    /// What a hub knows this server's side by. A server on its own gives its name, so that a hub
    /// cluster which still holds a dead link does not send it its own interest and take that for a loop.
    fn site(&self) -> String {
        let cluster = self.shared.cluster.borrow();
        let names = [&*cluster.name, self.name(), self.shared.broker.id()];
        names.into_iter().find(|name| is_name(name)).unwrap_or_default().to_owned()
    }

    fn is_system(&self, account: &str) -> bool {
        self.shared.broker.system_account().is_some_and(|system| system.name() == account)
    }

    fn has_jetstream(&self, account: &str) -> bool {
        let hook = self.jetstream.lock().clone();
        hook.is_some_and(|hook| hook(account))
    }
}

/// New settings that have been checked.
pub(crate) struct Prepared {
    leaves: Arc<Leaves>,
    settings: Settings,
}

impl Prepared {
    pub(crate) fn apply(self) {
        let Self { leaves, settings } = self;
        leaves.settings.store(Arc::new(settings));
        leaves.follow_remotes();
        leaves.advertise();
    }
}
