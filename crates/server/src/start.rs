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
        #[cfg(feature = "monitor")]
        let monitor = match &settings.monitor {
            Some(address) => Some(gnatwire_transport::Listener::bind(&address.parse()?).await?),
            None => None,
        };
        #[cfg(feature = "auth")]
        let auth = gnatwire_auth::Auth::start(&broker, settings.auth.clone(), key).await?;
        // If a later layer fails, this ends the tasks of those before it.
        let unfinished = Unfinished(Some(&broker));
        #[cfg(feature = "jetstream")]
        let jetstream = match settings.jetstream.clone() {
            Some(options) => Some(start_jetstream(&broker, options).await?),
            None => None,
        };
        #[cfg(feature = "cluster")]
        let links = {
            let clients = crate::links::client_addresses(&listeners, &listening);
            let links =
                gnatwire_cluster::Links::start(&broker, settings.links.clone(), clients).await;
            #[cfg(feature = "jetstream")]
            match (&links, &jetstream) {
                (Ok(links), Some(jetstream)) => crate::links::tell_of_jetstream(links, jetstream),
                // So that the store is free for the next try.
                (Err(_), Some(jetstream)) => jetstream.shutdown().await,
                (_, None) => {}
            }
            links?
        };
        unfinished.finish();

        #[allow(unused_mut, reason = "the monitor adds to it")]
        let mut server = Self {
            broker,
            listeners,
            monitor: None,
            #[cfg(feature = "jetstream")]
            jetstream,
            #[cfg(feature = "auth")]
            auth,
            #[cfg(feature = "cluster")]
            links,
            settings: settings.clone().into(),
            reloading: tokio::sync::Mutex::new(()),
            tasks: TaskTracker::new(),
        };
        #[cfg(all(feature = "auth", feature = "jetstream"))]
        server.follow_operator().await;
        #[cfg(feature = "monitor")]
        if let Some(listener) = monitor {
            server.serve_monitor(listener, &settings.monitor_base_path);
        }
        #[cfg(feature = "cluster")]
        let leaves = server.leaf_door();
        #[cfg(not(feature = "cluster"))]
        let leaves = None;
        server.listeners.serve(&server.broker, &server.tasks, leaves);
        Ok(server)
    }

    #[cfg(feature = "monitor")]
    fn serve_monitor(&mut self, listener: gnatwire_transport::Listener, base: &str) {
        tracing::info!("Starting http monitor on {}", listener.address());
        let mut monitor = gnatwire_monitor::Monitor::new(self.broker.clone()).base_path(base);
        if let Some(clients) = self.listeners.clients() {
            monitor = monitor.clients_at(clients.listener.address().clone());
        }
        #[cfg(feature = "jetstream")]
        if let Some(jetstream) = &self.jetstream {
            monitor = monitor.jetstream(jetstream.clone());
        }
        #[cfg(feature = "cluster")]
        let monitor = monitor.links(self.links.clone());
        self.monitor = Some(crate::listen::Port::new("http", &listener));
        self.tasks.spawn(monitor.serve(listener));
    }
}

#[cfg(feature = "jetstream")]
async fn start_jetstream(
    broker: &Broker,
    options: crate::jetstream::Options,
) -> Result<std::sync::Arc<gnatwire_jetstream::JetStream>, StartError> {
    tracing::info!("Starting JetStream");
    let jetstream = gnatwire_jetstream::JetStream::start(broker, options).await?;
    tracing::info!("  Store Directory: {:?}", jetstream.store_dir());
    broker.advertise_jetstream(gnatwire_jetstream::API_LEVEL);
    Ok(jetstream.into())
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
