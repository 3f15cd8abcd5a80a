//! Joins listeners to what serves them.

use gnatwire_core::Arrival;
use gnatwire_transport::{Address, Listener};

use crate::Server;

/// A port that the server has open.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) listener: Listener,
    pub(crate) url: String,
}

impl Port {
    fn new(scheme: &str, listener: &Listener) -> Self {
        Self { url: format!("{scheme}://{}", listener.dial_address()), listener: listener.clone() }
    }
}

impl Server {
    pub(crate) fn serve_clients(&mut self, listener: Listener, advertise: Option<Address>) {
        let address = listener.address();
        tracing::info!("Listening for client connections on {address}");
        if !listener.local_addr().ip().to_canonical().is_loopback() {
            tracing::warn!(
                "No authentication: anyone who can reach {address} can read and send every message. \
                 Listen on 127.0.0.1 to keep to this host"
            );
        }
        let told = advertise.as_ref().unwrap_or(address);
        let mut arrival = Arrival::default();
        arrival.host = told.host.as_str().into();
        arrival.port = if told.port == 0 { address.port } else { told.port };

        self.clients = Some(Port::new("nats", &listener));
        let broker = self.broker.clone();
        self.tasks.spawn(async move {
            while let Some((stream, peer)) = listener.accept().await {
                arrival.peer = Some(peer);
                let (reader, writer) = stream.into_split();
                broker.serve(reader, writer, arrival.clone());
            }
        });
    }

    #[cfg(feature = "monitor")]
    pub(crate) fn serve_monitor(
        &mut self,
        listener: Listener,
        base: &str,
        clients: Option<&Listener>,
    ) {
        tracing::info!("Starting http monitor on {}", listener.address());
        let mut monitor = gnatwire_monitor::Monitor::new(self.broker.clone()).base_path(base);
        if let Some(clients) = clients {
            monitor = monitor.clients_at(clients.address().clone());
        }
        #[cfg(feature = "jetstream")]
        if let Some(jetstream) = &self.jetstream {
            monitor = monitor.jetstream(jetstream.clone());
        }
        self.monitor = Some(Port::new("http", &listener));
        self.tasks.spawn(monitor.serve(listener));
    }
}
