//! Hands the accounts' JetStream limits to a hook, and lets logins wait until it has them.

use std::collections::BTreeMap;

use tokio::sync::watch;

use crate::JetStreamLimits;

type Limits = BTreeMap<String, JetStreamLimits>;

#[derive(Debug, Default)]
pub(crate) struct Quotas(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    wanted: Limits,
    /// What the hook has been told. `None` without a hook.
    told: Option<Limits>,
}

impl State {
    fn is_settled(&self, account: &str) -> bool {
        self.told.as_ref().is_none_or(|told| told.get(account) == self.wanted.get(account))
    }

    fn unsettled(&self) -> Vec<String> {
        let gone =
            self.told.iter().flat_map(Limits::keys).filter(|&a| !self.wanted.contains_key(a));
        let changed = self.wanted.keys().filter(|account| !self.is_settled(account));
        gone.chain(changed).cloned().collect()
    }
}

impl Quotas {
    pub(super) fn want(&self, wanted: Limits) {
        self.0.send_modify(|state| state.wanted = wanted);
    }

    pub(super) async fn settled(&self, account: &str) {
        self.until(|state| state.is_settled(account)).await;
    }

    pub(crate) async fn all_settled(&self) {
        self.until(|state| state.told.as_ref().is_none_or(|told| *told == state.wanted)).await;
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is `self`, so this cannot fail.
        drop(self.0.subscribe().wait_for(condition).await);
    }

    /// From now on, waits are for [`feed`](Self::feed). False if that was so already.
    pub(crate) fn attach(&self) -> bool {
        self.0.send_if_modified(|state| {
            let first = state.told.is_none();
            state.told.get_or_insert_default();
            first
        })
    }

    pub(crate) fn detach(&self) {
        self.0.send_modify(|state| state.told = None);
    }

    /// Calls the hook for each difference, for ever.
    pub(crate) async fn feed<Fut: Future<Output = ()>>(
        &self,
        hook: impl Fn(String, Option<JetStreamLimits>) -> Fut,
    ) {
        loop {
            self.until(|state| !state.unsettled().is_empty()).await;
            let unsettled = self.0.borrow().unsettled();
            for account in unsettled {
                let limits = self.0.borrow().wanted.get(&account).cloned();
                hook(account.clone(), limits.clone()).await;
                self.0.send_modify(|state| match (&mut state.told, limits) {
                    (Some(told), Some(limits)) => drop(told.insert(account, limits)),
                    (Some(told), None) => drop(told.remove(&account)),
                    (None, _) => {}
                });
            }
        }
    }
}
