//! An authenticator that goes by user name alone, and brokers with accounts.

use std::collections::HashMap;
use std::sync::Arc;

use gnatwire_core::access::{Authenticator, Denial, Grant, Login, async_trait};
use gnatwire_core::accounts::AccountOptions;
use gnatwire_core::{Broker, Filter, Options, Subscription};

struct Users(HashMap<String, Grant>);

#[async_trait]
impl Authenticator for Users {
    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        match login.credentials.user.as_str() {
            "undecided" => std::future::pending().await,
            "slow" => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
            _ => {}
        }
        self.0.get(&login.credentials.user).cloned().ok_or(Denial::Refused("unknown".into()))
    }
}

pub(crate) fn set_users<const N: usize>(broker: &Broker, users: [(&str, Grant); N]) {
    let users = users.map(|(name, grant)| (name.to_owned(), grant.user(name)));
    broker.set_authenticator(Some(Arc::new(Users(users.into()))));
}

pub(crate) fn accounts<const N: usize>(accounts: [(&str, AccountOptions); N]) -> Options {
    let mut options = Options::default();
    options.accounts = accounts.map(|(name, account)| (name.to_owned(), account)).into();
    options
}

pub(crate) fn account() -> AccountOptions {
    AccountOptions::default()
}

pub(crate) fn filter(text: &str) -> Filter {
    Filter::new(text).unwrap()
}

/// The subjects of the messages that wait.
pub(crate) async fn waiting(subscription: &mut Subscription) -> Vec<String> {
    let mut subjects = Vec::new();
    while subscription.pending() > 0 {
        subjects.push(subscription.next().await.unwrap().unwrap().subject.to_string());
    }
    subjects
}
