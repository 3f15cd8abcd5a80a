//! The catalog of a cluster, as one server's API sees it.

use crate::api::Call;

/// Keeps the catalog together with other servers. No method may block, or publish.
pub trait Directory: Send + Sync {
    /// Takes a request that no stream led by this server has taken. It gives the call back if too
    /// many are waiting.
    fn receive(&self, call: Call) -> Result<(), Call>;

    /// Whether a stream that is led here may take a read at once. If not, the directory has to see it.
    fn is_steady(&self) -> bool;

    /// An account has gained or lost JetStream, or has other limits.
    fn accounts_changed(&self);

    /// Whether this server is in touch with the others, and has their catalog; if not, why.
    fn readiness(&self) -> Result<(), String>;

    /// The streams that this server should have, and that do not run, lack a leader or are behind.
    fn troubles(&self) -> Vec<crate::Trouble>;

    /// It is to close its replicas, and then [stop](crate::seam::Site::stop) the rest.
    fn close(&self);
}
