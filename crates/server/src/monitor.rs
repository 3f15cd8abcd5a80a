//! Monitoring: typed reports, an axum router, and requests from the system account.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), gnatwire::StartError> {
//! let server = gnatwire::Server::builder().start().await?;
//! let monitor = server.monitor();
//! assert_eq!(monitor.varz().connections, 0);
//! assert!(monitor.healthz(&Default::default()).is_ok());
//!
//! // `/nats/console`, `/nats/metrics` and the rest, behind your app's own login.
//! let app = axum::Router::<()>::new().nest("/nats", monitor.router());
//! # Ok(()) }
//! ```

pub use gnatwire_monitor::reports::*;
pub use gnatwire_monitor::{Monitor, ReloadRequest, ReloadRequests};

use crate::Server;

impl Server {
    /// What the monitoring endpoints show, whether or not they have a port.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// The requests to reload that operators send in the system account from now on, for a program
    /// that knows where to read its settings again. While nobody takes them, they are refused.
    pub fn reload_requests(&self) -> ReloadRequests {
        self.system.reload_requests()
    }
}
