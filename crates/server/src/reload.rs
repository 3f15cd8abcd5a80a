//! Changes a running server's settings: every layer checks its part, and only then does any apply it.

use crate::{ReloadError, Server, ServerBuilder, StartError};

impl Server {
    /// The settings that it was last started or reloaded with.
    pub fn settings(&self) -> ServerBuilder {
        self.settings.lock().clone()
    }

    /// Changes users, permissions, accounts, mappings, limits, certificates and links, with no
    /// restart. Certificate files are read again even if the settings are the same.
    ///
    /// When it returns, each open connection has been judged again: it is closed if it may no longer
    /// be there, and has lost the subscriptions that it may no longer have. On an error nothing changes.
    /// Names, ports and the store's directory cannot change.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = gnatwire::Server::builder().start().await?;
    /// server.reload(server.settings().account("NEW", Default::default())).await?;
    /// assert!(server.client_in("NEW").is_ok());
    /// # Ok(()) }
    /// ```
    pub async fn reload(&self, next: ServerBuilder) -> Result<(), ReloadError> {
        let _alone = self.reloading.lock().await;
        if self.broker.is_closed() {
            return Err(ReloadError::Closed);
        }
        let (now, options) = (self.settings(), next.check()?);
        for (setting, changed) in [
            ("http_base_path", now.monitor_base_path != next.monitor_base_path),
            (
                "the use of an authenticator",
                now.authenticator.is_some() != next.authenticator.is_some(),
            ),
        ] {
            if changed {
                return Err(ReloadError::Fixed(setting));
            }
        }
        #[cfg(feature = "replication")]
        if let Some(setting) = now.fixed_by_replication(&next) {
            return Err(ReloadError::Fixed(setting));
        }
        self.broker.options().validate_reload(&options).map_err(StartError::from)?;
        let listening = next.listen_options().map_err(StartError::from)?;
        #[cfg(feature = "cluster")]
        let links =
            self.prepare_links(next.link_options(), &listening).map_err(StartError::from)?;
        let listeners = self.listeners.prepare(listening)?;
        #[cfg(feature = "auth")]
        let auth = self.auth.prepare(next.auth.clone(), &options).map_err(StartError::from)?;
        #[cfg(feature = "jetstream")]
        let jetstream = self.prepare_jetstream(&now, &next, &options)?;

        #[cfg(feature = "jetstream")]
        let options = next.with_jetstream(options);
        self.broker.reload(options).map_err(StartError::from)?;
        if let Some(custom) = &next.authenticator {
            self.broker.set_authenticator(Some(custom.0.clone()));
        }
        #[cfg(feature = "auth")]
        auth.apply();
        listeners.apply();
        #[cfg(feature = "cluster")]
        links.apply();
        *self.settings.lock() = next;
        #[cfg(feature = "jetstream")]
        jetstream.apply().await;
        #[cfg(all(feature = "cluster", feature = "jetstream"))]
        self.jetstream.iter().for_each(|js| crate::links::tell_of_jetstream(&self.links, js));
        self.broker.reviewed().await;
        Ok(())
    }
}
