//! Starting, reloading and stopping.

use std::fmt;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_core::access::Authenticator;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::callout::Caller;
use crate::configured::Configured;
use crate::operator::{Directory, Logins, Service, Settings, Trust};
use crate::{Error, JetStreamLimits, Options, ServerKey, Verifier};

/// Authentication in force on one broker. Clones are handles to the same.
///
/// It stays in force when the last handle is dropped.
#[derive(Clone)]
pub struct Auth(Arc<Inner>);

struct Inner {
    caller: Caller,
    verifier: Verifier,
    /// In operator mode.
    service: Option<Arc<Service>>,
    options: Mutex<Options>,
    tasks: Tasks,
    /// Shared with the authenticator. The tasks end when both have gone.
    running: Arc<DropGuard>,
}

/// Options that have been checked, and that [`apply`](Self::apply) puts in force.
#[must_use = "nothing changes until this is applied"]
pub struct Prepared {
    auth: Auth,
    options: Options,
    settings: Option<Settings>,
    authenticator: Option<Arc<dyn Authenticator>>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
}

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }
}

impl Auth {
    /// Makes `options` the broker's authenticator. If they ask for no authentication, the broker
    /// keeps the one that it has.
    pub async fn start(broker: &Broker, options: Options, key: ServerKey) -> Result<Self, Error> {
        let core = broker.options();
        options.check(&core)?;
        let (mut service, mut settings) = (None, None);
        if let Some(operator) = options.operator.clone() {
            let (weak, core) = (broker.downgrade(), Arc::clone(&core));
            let opening = tokio::task::spawn_blocking(move || {
                let trust = Trust::new(&operator)?;
                let settings = Settings::new(&operator, &trust, &core)?;
                let directory = Directory::open(weak, trust, &operator.resolver)?;
                directory.check_room(&settings)?;
                directory.preload(&settings);
                directory.store_preloaded()?;
                Ok::<_, Error>((directory, settings))
            });
            let opened =
                opening.await.map_err(|_| Error::new("resolver", "it was interrupted"))??;
            (service, settings) = (Some(Service::new(opened.0)), Some(opened.1));
        }
        let tasks = Tasks::default();
        let auth = Self(Arc::new(Inner {
            caller: Caller { broker: broker.downgrade(), key },
            verifier: Verifier::default(),
            service,
            options: Mutex::default(),
            running: Arc::new(tasks.stop.clone().drop_guard()),
            tasks,
        }));
        auth.assemble(options, settings)?.install();
        if let Some(service) = &auth.0.service {
            service.start(&auth.0.tasks).await;
        }
        Ok(auth)
    }

    /// Checks new options, and changes nothing. `broker` is what the broker's options will be
    /// when these are applied. The trusted operators and the resolver cannot change.
    pub fn prepare(
        &self,
        options: Options,
        broker: &gnatwire_core::Options,
    ) -> Result<Prepared, Error> {
        const FIXED: &str = "it cannot change while the server runs";
        options.check(broker)?;
        let settings = match (&options.operator, &self.0.service) {
            (None, None) => None,
            (Some(operator), Some(service)) => {
                let trust = Trust::new(operator)?;
                if trust != service.directory.trust {
                    let option = if operator.jwts.is_empty() { "trusted_keys" } else { "operator" };
                    return Err(Error::new(option, FIXED));
                }
                let current = self.0.options.lock().operator.as_ref().map(|o| o.resolver.clone());
                if current.as_ref() != Some(&operator.resolver) {
                    return Err(Error::new("resolver", FIXED));
                }
                let settings = Settings::new(operator, &trust, broker)?;
                service.directory.check_room(&settings)?;
                Some(settings)
            }
            _ => return Err(Error::new("operator", FIXED)),
        };
        self.assemble(options, settings)
    }

    fn assemble(&self, options: Options, settings: Option<Settings>) -> Result<Prepared, Error> {
        let Inner { caller, verifier, service, running, .. } = &*self.0;
        let authenticator: Option<Arc<dyn Authenticator>> = match (service, &settings) {
            (Some(service), Some(settings)) => Some(Arc::new(Logins {
                options: options.clone(),
                settings: settings.clone(),
                service: Arc::clone(service),
                caller: caller.clone(),
                _running: Arc::clone(running),
            })),
            _ if options.is_enabled() => {
                Some(Arc::new(Configured::new(options.clone(), verifier.clone(), caller.clone())?))
            }
            _ => None,
        };
        Ok(Prepared { auth: self.clone(), options, settings, authenticator })
    }

    /// Its password checker, for server links to share the bcrypt threads.
    pub fn verifier(&self) -> Verifier {
        self.0.verifier.clone()
    }

    /// In operator mode, calls `hook` with each account that may use JetStream, and its limits,
    /// and returns when that is done. Later it is called for each change, with `None` for an
    /// account that no longer may.
    ///
    /// Calls come one at a time, once the broker has the account. The account's logins, and the
    /// answer to its update, wait for them. Only the first hook counts.
    pub async fn on_jetstream_limits<F, Fut>(&self, hook: F)
    where
        F: Fn(String, Option<JetStreamLimits>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        /// However the task ends, nobody goes on waiting for it.
        struct Attached(Arc<Directory>);

        impl Drop for Attached {
            fn drop(&mut self) {
                self.0.quotas.detach();
            }
        }

        let Some(service) = &self.0.service else { return };
        if service.directory.quotas.attach() {
            let attached = Attached(Arc::clone(&service.directory));
            self.0.tasks.spawn(async move { attached.0.quotas.feed(hook).await });
            service.directory.quotas.all_settled().await;
        }
    }

    /// Stops the resolver's tasks. Logins are still judged, by the accounts as they are.
    pub async fn shutdown(&self) {
        let tasks = &self.0.tasks;
        tasks.stop.cancel();
        tasks.tracker.close();
        tasks.tracker.wait().await;
    }
}

impl Prepared {
    /// Puts the options in force, and has every open connection judged by them.
    ///
    /// # Panics
    /// In operator mode, outside a tokio runtime.
    pub fn apply(self) {
        if let (Some(service), Some(settings)) = (&self.auth.0.service, &self.settings) {
            service.directory.preload(settings);
            let directory = Arc::clone(&service.directory);
            self.auth.0.tasks.tracker.spawn_blocking(move || {
                if let Err(error) = directory.store_preloaded() {
                    tracing::error!("{error}. It is in force, and the next reload tries again");
                }
            });
        }
        self.install();
    }

    fn install(self) {
        let mut current = self.auth.0.options.lock();
        if let Some(broker) = self.auth.0.caller.broker.upgrade()
            && (current.is_enabled() || self.options.is_enabled())
        {
            broker.set_authenticator(self.authenticator);
        }
        *current = self.options;
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth").field("key", &self.0.caller.key).finish_non_exhaustive()
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("options", &self.options).finish_non_exhaustive()
    }
}
