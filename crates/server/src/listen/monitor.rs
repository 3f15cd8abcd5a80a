//! The monitoring port, and what monitoring is told of all ports.

use gnatwire_monitor::{Monitor, Ports};
use tokio_util::task::TaskTracker;

use super::{Listeners, Port};

impl Listeners {
    /// Tells of the ports under the settings that are in force when it is called.
    pub(crate) fn describe(&self, base_path: &str) -> Box<dyn Fn() -> Ports + Send + Sync> {
        let (mut fixed, settings) = (Ports::default(), self.settings.subscribe());
        let address = |port: &Port| port.listener.address().clone();
        fixed.clients = self.clients.as_ref().map(address);
        fixed.websocket =
            self.websocket.as_ref().map(|port| (address(port), port.url.starts_with("wss")));
        fixed.monitor =
            self.monitor.as_ref().map(|port| (address(port), port.url.starts_with("https")));
        fixed.base_path =
            base_path.split('/').filter(|it| !it.is_empty()).flat_map(|it| ["/", it]).collect();
        Box::new(move || {
            let (mut ports, options) = (fixed.clone(), &settings.borrow().options);
            ports.required_tls = options.tls.clone().filter(|_| !options.allow_non_tls);
            ports
        })
    }

    pub(crate) fn serve_monitor(&self, monitor: &Monitor, tasks: &TaskTracker) {
        let Some(port) = &self.monitor else { return };
        let tls = self.settings.borrow().monitor_tls.clone();
        let scheme = if tls.is_some() { "https" } else { "http" };
        tracing::info!("Starting {scheme} monitor on {}", port.listener.address());
        tasks.spawn(gnatwire_monitor::serve(monitor.clone(), port.listener.clone(), tls));
    }
}
