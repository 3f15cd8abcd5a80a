//! Operator mode: the operator signs accounts, and accounts sign users.
//!
//! Every account is verified when it arrives and handed to the broker at once. The [`Directory`]
//! holds them, the [`Service`] takes updates over NATS, and [`Logins`] judges users against them.

mod account;
mod directory;
mod logins;
mod peers;
mod quotas;
mod service;
mod settings;
mod sharing;
mod store;
mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::directory::Directory;
pub(crate) use self::logins::Logins;
pub(crate) use self::service::Service;
pub(crate) use self::settings::Settings;
pub(crate) use self::trust::Trust;

/// By public key.
type Accounts = BTreeMap<String, Arc<account::Account>>;
