//! Starts the layers, each before those that rely on it.

use gnatwire_core::Broker;
use tokio_util::task::TaskTracker;

use crate::listen::Listeners;
use crate::{Server, ServerBuilder, StartError};

impl Server {
    pub(crate) async fn start(settings: ServerBuilder) -> Result<Self, StartError> {
        let options = settings.check()?;
        #[cfg(feature = "auth")]
        let key = gnatwire_auth::ServerKey::generate();
        #[cfg(feature = "auth")]
        let broker = Broker::with_id(options, key.id())?;
        #[cfg(not(feature = "auth"))]
        let broker = Broker::new(options)?;
        broker.set_authenticator(settings.authenticator.clone().map(|custom| custom.0));

        let listening = settings.listen_options()?;
        let listeners = Listeners::bind(listening.clone()).await?;
        #[cfg(feature = "auth")]
        let auth = gnatwire_auth::Auth::start(&broker, settings.auth.clone(), key).await?;
        // If a later layer fails, this ends the tasks of those before it.
        let unfinished = Unfinished(Some(&broker));
        // Only now, so that no user can be configured into replication's account.
        #[cfg(feature = "jetstream")]
        broker.reload(settings.with_jetstream(gnatwire_core::Options::clone(&broker.options())))?;
        #[cfg(feature = "jetstream")]
        let streams = Streams::start(&broker, &settings).await?;
        #[cfg(feature = "cluster")]
        let links = {
            let clients = crate::links::client_addresses(&listeners, &listening);
            let links =
                gnatwire_cluster::Links::start(&broker, settings.link_options(), clients).await;
            #[cfg(feature = "jetstream")]
            match (&links, &streams.jetstream) {
                (Ok(links), Some(jetstream)) => crate::links::tell_of_jetstream(links, jetstream),
                // So that the store is free for the next try.
                (Err(_), Some(jetstream)) => jetstream.shutdown().await,
                (_, None) => {}
            }
            links?
        };
        unfinished.finish();

        let tasks = TaskTracker::new();
        #[cfg(feature = "monitor")]
        let (monitor, system) = {
            let mut sources = gnatwire_monitor::Sources::new(broker.clone());
            sources.ports = listeners.describe(&settings.monitor_base_path);
            #[cfg(feature = "jetstream")]
            sources.jetstream.clone_from(&streams.jetstream);
            #[cfg(feature = "replication")]
            sources.node.clone_from(&streams.node);
            #[cfg(feature = "cluster")]
            sources.links.replace(links.clone());
            let monitor = gnatwire_monitor::Monitor::new(sources);
            let (system, work) = gnatwire_monitor::System::start(&monitor);
            tasks.spawn(work);
            (monitor, system)
        };
        let server = Self {
            broker,
            listeners,
            #[cfg(feature = "monitor")]
            monitor,
            #[cfg(feature = "monitor")]
            system,
            #[cfg(feature = "jetstream")]
            jetstream: streams.jetstream,
            #[cfg(feature = "replication")]
            node: streams.node,
            #[cfg(feature = "replication")]
            followers: TaskTracker::new(),
            #[cfg(feature = "auth")]
            auth,
            #[cfg(feature = "cluster")]
            links,
            settings: settings.clone().into(),
            reloading: tokio::sync::Mutex::new(()),
            tasks,
        };
        #[cfg(feature = "replication")]
        server.follow_links();
        #[cfg(all(feature = "auth", feature = "jetstream"))]
        server.follow_operator().await;
        #[cfg(feature = "monitor")]
        server.listeners.serve_monitor(&server.monitor, &server.tasks);
        #[cfg(feature = "cluster")]
        let leaves = server.leaf_door();
        #[cfg(not(feature = "cluster"))]
        let leaves = None;
        server.listeners.serve(&server.broker, &server.tasks, leaves);
        Ok(server)
    }
}

/// JetStream, if it is on, and in a cluster the node that runs it.
#[cfg(feature = "jetstream")]
#[derive(Default)]
struct Streams {
    jetstream: Option<std::sync::Arc<gnatwire_jetstream::JetStream>>,
    #[cfg(feature = "replication")]
    node: Option<std::sync::Arc<gnatwire_replication::Node>>,
}

#[cfg(feature = "jetstream")]
impl Streams {
    async fn start(broker: &Broker, settings: &ServerBuilder) -> Result<Self, StartError> {
        let mut streams = Self::default();
        let Some(options) = &settings.jetstream else { return Ok(streams) };
        tracing::info!("Starting JetStream");
        #[cfg(feature = "replication")]
        if let Some(cluster) = settings.cluster_options() {
            let node = settings.start_node(broker, options.clone(), cluster).await?;
            (streams.jetstream, streams.node) = (Some(node.jetstream().clone()), Some(node.into()));
        }
        let jetstream = match streams.jetstream.take() {
            Some(replicated) => replicated,
            None => gnatwire_jetstream::JetStream::start(broker, options.clone()).await?.into(),
        };
        tracing::info!("  Store Directory: {:?}", jetstream.store_dir());
        broker.advertise_jetstream(gnatwire_jetstream::API_LEVEL);
        streams.jetstream = Some(jetstream);
        Ok(streams)
    }
}

/// Closes the broker of a server that did not get to the end of its start.
struct Unfinished<'a>(Option<&'a Broker>);

impl Unfinished<'_> {
    fn finish(mut self) {
        self.0 = None;
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.inspect(|broker| broker.close());
    }
}
