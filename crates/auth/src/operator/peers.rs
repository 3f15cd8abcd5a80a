//! Keeps the full resolvers of several servers alike.
//!
//! A server sends the digest of its JWTs on `$SYS.REQ.CLAIMS.PACK`. One whose digest differs
//! answers with a message `<account>|<JWT>` for each account, and any ends with an empty message.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::{Client, Message, Request, Subscription};
use nkeys::KeyPairType;
use sha2::{Digest, Sha256};

use super::Service;
use super::account::Account;
use super::directory::Source;
use crate::key;

pub(super) const PACK: &str = "$SYS.REQ.CLAIMS.PACK";
/// Anybody can cause a lookup, with a JWT of an account that it made up.
pub(super) const MAX_LOOKUPS: usize = 256;
/// Outside a cluster there is seldom anybody to answer a lookup, so a refusal does not wait long.
const LONE_LOOKUP: Duration = Duration::from_millis(500);
/// The most JWTs that are taken in as one change.
const MAX_MERGED: usize = 1024;
/// Long enough for routes to be up, so that a new server need not wait a whole interval.
const FIRST_SYNC: Duration = Duration::from_secs(2);

/// The XOR of each JWT's SHA-256.
fn digest(accounts: &[Arc<Account>]) -> [u8; 32] {
    let mut all = [0; 32];
    for account in accounts {
        all.iter_mut().zip(Sha256::digest(&account.jwt)).for_each(|(all, one)| *all ^= one);
    }
    all
}

impl Service {
    pub(super) async fn synchronize(self: Arc<Self>) {
        let Some(full) = self.directory.full() else { return };
        tokio::time::sleep(full.interval.min(FIRST_SYNC)).await;
        while let Some(client) = self.client() {
            let digest = digest(&self.directory.unexpired()).to_vec();
            let _ = client.publish_with_reply(PACK, self.inbox.as_str(), digest).await;
            drop(client);
            tokio::time::sleep(full.interval).await;
        }
    }

    pub(super) async fn pack(&self, client: &Client, request: &Message) {
        if request.reply.as_ref().is_none_or(|reply| **reply == *self.inbox) {
            return;
        }
        let accounts = self.directory.unexpired();
        if *request.payload != digest(&accounts) {
            for account in accounts {
                let _ = client.respond(request, format!("{}|{}", account.key(), account.jwt)).await;
            }
        }
        let _ = client.respond(request, "").await;
    }

    /// Takes in one answer to our digest, and those that wait behind it.
    pub(super) async fn merge(&self, first: Message, queue: &mut Subscription) {
        let mut lines = vec![first.payload];
        while queue.pending() > 0 && lines.len() < MAX_MERGED {
            let Some(Ok(next)) = queue.next().await else { break };
            lines.push(next.payload);
        }
        lines.retain(|line| !line.is_empty());
        if lines.is_empty() {
            return;
        }
        let merged = self.directory.off_reactor(move |directory| {
            let news = lines
                .iter()
                .filter_map(|line| str::from_utf8(line).ok()?.split_once('|'))
                .filter(|(key, jwt)| directory.get(key).is_none_or(|known| known.jwt != *jwt))
                .filter_map(|(key, jwt)| {
                    Account::verify(jwt, &directory.trust)
                        .inspect_err(|why| {
                            tracing::debug!("Ignoring a peer's JWT of {key:?}: {why}");
                        })
                        .ok()
                });
            directory.update(news.collect(), Source::Peer)
        });
        if let Err(problem) = merged.await {
            tracing::warn!("Cannot take an account from another server: {problem}");
        }
    }

    /// Asks the other servers for an account, and stores it if one has it.
    pub(super) async fn look_up(&self, key: &str, patience: Duration) -> Option<()> {
        let full = self.directory.full()?;
        let _permit = self.lookups.try_acquire().ok()?;
        if !key::is_public(key, KeyPairType::Account) {
            return None;
        }
        let alone = self.directory.broker.upgrade()?.topology().cluster.is_empty();
        let timeout = full.timeout.min(patience);
        let request =
            Request::new("").timeout(if alone { timeout.min(LONE_LOOKUP) } else { timeout });
        let subject = format!("$SYS.REQ.ACCOUNT.{key}.CLAIMS.LOOKUP");
        let client = self.client()?;
        let mut answers = client.request_many(subject.as_str(), request).await.ok()?;
        loop {
            let answer = answers.next().await?.ok()?;
            let text = String::from_utf8_lossy(&answer.payload);
            if let Ok(account) = Account::verify(&text, &self.directory.trust)
                && account.key() == key
            {
                let stored = self
                    .directory
                    .off_reactor(|directory| directory.update(vec![account], Source::Peer));
                return stored.await.inspect_err(|why| tracing::warn!("Account {key}: {why}")).ok();
            }
        }
    }
}
