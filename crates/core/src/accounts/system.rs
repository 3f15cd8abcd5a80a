//! What every account may ask the system account about itself. The subjects are nats-server's.

use std::time::Duration;

use gnatwire_subject::{Filter, Subject};

use super::blueprint::Terms;
use super::rename::Rename;
use super::{Import, ResponseType};

/// How long the servers have to answer.
const THRESHOLD: Duration = Duration::from_secs(10);
/// The subject in the account, and what stands before and after its name in the system account's.
const SERVICES: [(&str, &str, &str); 4] = [
    ("$SYS.REQ.USER.INFO", "USER", "INFO"),
    ("$SYS.REQ.ACCOUNT.PING.CONNZ", "ACCOUNT", "CONNZ"),
    ("$SYS.REQ.ACCOUNT.PING.STATZ", "ACCOUNT", "STATZ"),
    ("$SYS.REQ.SERVER.PING.CONNZ", "ACCOUNT", "CONNZ"),
];

/// The imports that `account` has without asking. One whose name cannot be told from the other
/// tokens of a subject has none, and the `system` account has the rest by itself.
pub(super) fn imports(account: &str, system: &str) -> impl Iterator<Item = (Terms, Rename)> {
    let count = if account == system { 1 } else { SERVICES.len() };
    let is_token = !account.contains('.') && account != "PING" && Subject::new(account).is_ok();
    SERVICES.into_iter().take(count).filter(move |_| is_token).filter_map(
        move |(local, kind, name)| {
            let there = Filter::new(&format!("$SYS.REQ.{kind}.{account}.{name}"))
                .ok()
                .filter(Filter::is_literal)?;
            let rename = Rename::funnel(Filter::new(local).ok()?, &there);
            let import =
                Import { share: kind == "USER", ..Import::service(system, there).to(local) };
            let (response_type, response_threshold) = (ResponseType::Stream, THRESHOLD);
            Some((
                Terms { importer: account.to_owned(), import, response_type, response_threshold },
                rename,
            ))
        },
    )
}
