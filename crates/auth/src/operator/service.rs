//! The resolver's requests in the system account, which `nsc` and other servers make.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gnatwire_core::{Client, Message, NATS_VERSION, Subscription};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Directory;
use super::account::Account;
use super::directory::Source;
use super::peers::{self, MAX_LOOKUPS};
use crate::auth::Tasks;
use crate::key;

/// How long an answer waits for open connections to be judged by the new claims.
const REVIEW_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Service {
    pub(crate) directory: Arc<Directory>,
    /// Where other servers send what they have.
    pub(super) inbox: String,
    pub(super) lookups: Semaphore,
    answers: AtomicU64,
}

#[derive(Debug, Clone, Copy)]
enum Operation {
    Update,
    /// With the index of the subject's token that names the account.
    UpdateOf(usize),
    Lookup,
    List,
    Pack,
    Delete,
    Merge,
}

impl Service {
    pub(crate) fn new(directory: Directory) -> Arc<Self> {
        Arc::new(Self {
            directory: Arc::new(directory),
            inbox: format!("$SYS._INBOX.{}.pack", key::random_token()),
            lookups: Semaphore::new(MAX_LOOKUPS),
            answers: AtomicU64::new(0),
        })
    }

    /// A client of the system account. None is kept here: the broker owns this through its
    /// authenticator, and a client owns the broker.
    pub(super) fn client(&self) -> Option<Client> {
        let broker = self.directory.broker.upgrade().filter(|broker| !broker.is_closed())?;
        broker.client_in(broker.system_account()?.name()).ok()
    }

    /// Subscribes, and goes on answering in `tasks`.
    pub(crate) async fn start(self: &Arc<Self>, tasks: &Tasks) {
        tasks.spawn(Arc::clone(&self.directory).follow_clock());
        let Some(client) = self.client() else { return };
        let mut operations = vec![
            ("$SYS.REQ.ACCOUNT.*.CLAIMS.UPDATE", Operation::UpdateOf(3)),
            ("$SYS.ACCOUNT.*.CLAIMS.UPDATE", Operation::UpdateOf(2)),
        ];
        if self.directory.full().is_some() {
            operations.extend([
                ("$SYS.REQ.CLAIMS.UPDATE", Operation::Update),
                ("$SYS.REQ.ACCOUNT.*.CLAIMS.LOOKUP", Operation::Lookup),
                ("$SYS.REQ.CLAIMS.LIST", Operation::List),
                (peers::PACK, Operation::Pack),
                ("$SYS.REQ.CLAIMS.DELETE", Operation::Delete),
                (&self.inbox, Operation::Merge),
            ]);
            tasks.spawn(Arc::clone(self).synchronize());
        }
        for (subject, operation) in operations {
            if let Ok(requests) = client.subscribe(subject).await {
                tasks.spawn(Arc::clone(self).serve(client.clone(), requests, operation));
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        client: Client,
        mut requests: Subscription,
        operation: Operation,
    ) {
        while let Some(request) = requests.next().await {
            match request {
                Ok(request) => self.handle(&client, operation, request, &mut requests).await,
                Err(error) => {
                    tracing::warn!(
                        "The resolver has missed requests on {}: {error}",
                        requests.filter()
                    );
                    let Ok(fresh) = client.subscribe(requests.filter().clone()).await else {
                        return;
                    };
                    requests = fresh;
                }
            }
        }
    }

    /// An answer that cannot be sent, as when none was asked for, is dropped.
    async fn handle(
        &self,
        client: &Client,
        operation: Operation,
        request: Message,
        queue: &mut Subscription,
    ) {
        let token = |index| request.subject.split('.').nth(index);
        let answer = match operation {
            Operation::Update => self.update(&request, None).await,
            Operation::UpdateOf(index) => self.update(&request, token(index)).await,
            Operation::Delete => self.delete(&request).await,
            Operation::List => {
                let accounts = self.directory.unexpired();
                self.answer("data", accounts.iter().map(|account| account.key()).collect())
            }
            Operation::Lookup => {
                let account = token(3).and_then(|key| self.directory.get(key));
                account.map(|account| account.jwt.clone()).unwrap_or_default()
            }
            Operation::Pack => return self.pack(client, &request).await,
            Operation::Merge => return self.merge(request, queue).await,
        };
        let _ = client.respond(&request, answer).await;
    }

    async fn update(&self, request: &Message, named: Option<&str>) -> String {
        let text = String::from_utf8_lossy(&request.payload);
        let (key, outcome) = match Account::verify(text.trim(), &self.directory.trust) {
            Ok(account) => (account.key().to_owned(), self.store(account, named).await),
            Err(problem) => (named.unwrap_or("n/a").to_owned(), Err(problem)),
        };
        match outcome {
            Ok(()) => {
                tracing::debug!("Updated the JWT of account {key}");
                self.answer("data", json!({"account": key, "code": 200, "message": "jwt updated"}))
            }
            Err(problem) => {
                tracing::warn!("Refused an update of account {key:?}: {problem}");
                let description = format!("jwt update resulted in error - {problem}");
                self.answer(
                    "error",
                    json!({"account": key, "code": 500, "description": description}),
                )
            }
        }
    }

    async fn store(&self, account: Account, named: Option<&str>) -> Result<(), String> {
        let key = account.key().to_owned();
        if named.is_some_and(|named| named != key) {
            return Err("subject does not match jwt content".into());
        }
        if self.directory.full().is_none() && self.directory.get(&key).is_none() {
            return Err("the memory resolver has only the accounts of resolver_preload".into());
        }
        self.directory
            .off_reactor(|directory| directory.update(vec![account], Source::Push))
            .await?;
        self.directory.quotas.settled(&key).await;
        self.reviewed().await;
        Ok(())
    }

    async fn delete(&self, request: &Message) -> String {
        let order = String::from_utf8_lossy(&request.payload).trim().to_owned();
        let outcome = self.directory.off_reactor(move |directory| directory.delete(&order)).await;
        // Its users are told why they must go, before the account goes.
        self.reviewed().await;
        match self.directory.refreshed().await.and(outcome) {
            Ok(count) => {
                tracing::info!("Deleted {count} accounts by order of the operator");
                self.answer(
                    "data",
                    json!({"code": 200, "message": format!("deleted {count} accounts")}),
                )
            }
            Err(problem) => {
                tracing::warn!("Refused to delete accounts: {problem}");
                let description = format!("delete accounts request failed - {problem}");
                self.answer("error", json!({"code": 500, "description": description}))
            }
        }
    }

    async fn reviewed(&self) {
        if let Some(broker) = self.directory.broker.upgrade() {
            let _ = tokio::time::timeout(REVIEW_PATIENCE, broker.reviewed()).await;
        }
    }

    fn answer(&self, field: &str, content: Value) -> String {
        let server = self.directory.broker.upgrade().map(|broker| {
            json!({
                "name": broker.name(),
                "id": broker.id(),
                "cluster": broker.topology().cluster,
                "ver": NATS_VERSION,
                "seq": self.answers.fetch_add(1, Ordering::Relaxed) + 1,
                "time": jiff::Timestamp::now().to_string(),
            })
        });
        json!({"server": server, field: content}).to_string()
    }
}
