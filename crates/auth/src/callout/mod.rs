//! Auth callout (ADR-26): asks a NATS service about a login, and checks its answer.

mod request;

use std::time::Duration;

use gnatwire_core::access::{Denial, Entry, Grant, Login};
use gnatwire_core::{Bytes, Client, Message, Subject, WeakBroker};
use gnatwire_proto::Secret;
use nkeys::{KeyPair, XKey};

use crate::jwt::Claims;
use crate::jwt::claims::{User, Verdict};
use crate::rights::refuse;
use crate::{ServerKey, key};

const REQUESTS: &str = "$SYS.REQ.USER.AUTH";
const REPLIES: &str = "$SYS._INBOX.auth";
const XKEY_HEADER: &str = "Nats-Server-Xkey";
/// How much of the service's reason for a refusal is logged.
const MAX_REASON: usize = 256;

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) broker: WeakBroker,
    pub(crate) key: ServerKey,
}

pub(crate) struct Question<'a> {
    pub(crate) login: &'a Login,
    /// Where the service listens.
    pub(crate) account: &'a str,
    /// The public account key to which the request is addressed.
    pub(crate) issuer: &'a str,
    pub(crate) xkey: Option<&'a str>,
    /// In operator mode, the JWT that led here, and its claims.
    pub(crate) sentinel: Option<(&'a Secret, &'a Claims<User>)>,
    /// That of the whole login.
    pub(crate) timeout: Duration,
}

/// A little less than the login's `timeout`, so that silence ends in a refusal with a reason.
pub(crate) fn patience(timeout: Duration) -> Duration {
    timeout - timeout / 10
}

impl Caller {
    pub(crate) fn xkey(&self) -> String {
        self.key.curve().public_key()
    }

    /// The user JWT that the service issues for this login. Who signed that is for the caller to
    /// judge; `signs_answers` judges who signed the envelope.
    pub(crate) async fn ask(
        &self,
        question: Question<'_>,
        signs_answers: impl Fn(&str) -> bool,
    ) -> Result<(Secret, Claims<User>), Denial> {
        // The answer must be about this key, so that none can be used twice.
        let user_nkey = KeyPair::new_user().public_key();
        let answer =
            tokio::time::timeout(patience(question.timeout), self.call(&question, &user_nkey))
                .await
                .unwrap_or(Err("the service did not answer in time".into()))
                .or_else(|problem| refuse(format!("auth callout: {problem}")))?;

        let verdict = Claims::<Verdict>::verify(answer.expose())
            .or_else(|problem| refuse(format!("the callout's answer: {problem}")))?;
        if !signs_answers(&verdict.issuer) {
            return refuse("the callout's answer is not signed by its issuer");
        }
        if verdict.subject != user_nkey || verdict.audience != self.key.id() {
            return refuse("the callout's answer is for another login or server");
        }
        if !verdict.validity().holds(crate::jwt::now()) {
            return refuse("the callout's answer has expired, or is not valid yet");
        }
        if !verdict.body.error.is_empty() {
            let reason: String = verdict.body.error.chars().take(MAX_REASON).collect();
            return refuse(format!("the callout service refused: {reason:?}"));
        }
        let user = Claims::<User>::verify(&verdict.body.jwt)
            .or_else(|problem| refuse(format!("the callout's user JWT: {problem}")))?;
        if user.subject != user_nkey {
            return refuse("the callout's user JWT is for another login");
        }
        Ok((Secret::new(verdict.body.jwt), user))
    }

    async fn call(
        &self,
        question: &Question<'_>,
        user_nkey: &str,
    ) -> Result<Secret, Box<dyn std::error::Error + Send + Sync>> {
        let broker = self.broker.upgrade().ok_or("the server has stopped")?;
        let jwt = request::signed(question, user_nkey, &broker, &self.key);
        let mut request = Message::new(Subject::new(REQUESTS)?, jwt);
        let service = question.xkey.map(XKey::from_public_key).transpose()?;
        if let Some(service) = &service {
            request.payload = self.key.curve().seal(&request.payload, service)?.into();
            request.headers.insert(XKEY_HEADER, &self.xkey())?;
        }
        let answer = exchange(&broker.client_in(question.account)?, request).await?;
        let answer = match &service {
            // The service need not encrypt its answer.
            Some(service) if !answer.starts_with(b"eyJ") => {
                self.key.curve().open(&answer, service)?
            }
            _ => answer.to_vec(),
        };
        Ok(Secret::new(String::from_utf8(answer).or(Err("the answer is not a JWT"))?))
    }
}

async fn exchange(
    client: &Client,
    mut request: Message,
) -> Result<Bytes, Box<dyn std::error::Error + Send + Sync>> {
    let inbox = format!("{REPLIES}.{}", key::random_token());
    let mut answers = client.subscribe(inbox.as_str()).await?;
    request.reply = Some(Subject::new(&inbox)?);
    client.publish_message(request).await?;
    Ok(answers.next().await.ok_or("the server has stopped")??.payload)
}

/// Completes the grant for a user that the service issued, and keeps its JWT for reviews.
pub(crate) fn endorse(mut grant: Grant, jwt: Secret, user: &Claims<User>) -> Grant {
    // Its subject is a key made up for the one request, which tells a reader nothing.
    if !user.name.is_empty() {
        grant.user.clone_from(&user.name);
    }
    // Services that write their JWTs by hand leave limits at zero, and nats-server lets that pass.
    grant.max_subscriptions = grant.max_subscriptions.filter(|&limit| limit > 0);
    grant.max_payload = grant.max_payload.filter(|&limit| limit > 0);
    grant.memo = jwt;
    grant
}

/// Keeps a user of the service's account out of the exchange. Nobody may pose as the server, and
/// only the service may hear requests or answer them.
pub(crate) fn fence(grant: &mut Grant, is_service: bool) {
    let entry = |text: &str| text.parse::<Entry>().ok();
    let (requests, replies) = (entry(REQUESTS), entry(&format!("{REPLIES}.*")));
    let permissions = grant.permissions.get_or_insert_default();
    permissions.publish.deny.extend(requests.clone());
    if !is_service {
        permissions.publish.deny.extend(replies.clone());
        permissions.subscribe.deny.extend(requests.into_iter().chain(replies));
    }
}
