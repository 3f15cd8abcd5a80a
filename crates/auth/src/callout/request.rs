//! The JWT in which the server tells the service about a login.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gnatwire_core::access::{ConnectionType, TlsSession};
use gnatwire_core::{Broker, NATS_VERSION};
use serde_json::{Value, json};

use super::Question;
use crate::{ServerKey, jwt};

pub(super) fn signed(
    question: &Question<'_>,
    user_nkey: &str,
    broker: &Broker,
    key: &ServerKey,
) -> String {
    let (login, offered) = (question.login, &question.login.credentials);
    let sentinel = question.sentinel.map(|(_, claims)| claims);
    let user = [&offered.user, &offered.nkey].into_iter().find(|name| !name.is_empty());
    let token = (!offered.token.expose().is_empty()).then_some("[REDACTED]");
    let user = user.or(sentinel.map(|claims| &claims.subject)).map(String::as_str).or(token);
    let (kind, protocol) = match login.connection_type {
        ConnectionType::Standard => ("Client", "nats"),
        ConnectionType::WebSocket => ("Client", "websocket"),
        _ => ("Leafnode", ""),
    };
    let mut server = without_empty(json!({
        "version": NATS_VERSION,
        "cluster": broker.topology().cluster,
        "tags": broker.options().server_tags,
        "xkey": question.xkey.map(|_| key.curve().public_key()),
    }));
    (server["name"], server["host"], server["id"]) =
        (broker.name().into(), "".into(), key.id().into());
    let body = json!({
        "type": "authorization_request",
        "version": 2,
        "server_id": server,
        "user_nkey": user_nkey,
        "client_info": without_empty(json!({
            "host": login.address.map(|address| address.ip().to_canonical().to_string()),
            "id": login.client_id,
            "user": user,
            "name": login.name,
            "tags": sentinel.map(|claims| &claims.body.tags),
            "name_tag": sentinel.map(|claims| &claims.name),
            "kind": kind,
            "type": protocol,
            "nonce": login.nonce,
        })),
        "connect_opts": without_empty(json!({
            "jwt": question.sentinel.map_or(&offered.jwt, |(jwt, _)| jwt).expose(),
            "nkey": offered.nkey,
            "sig": offered.signature.expose(),
            "auth_token": offered.token.expose(),
            "user": offered.user,
            "pass": offered.password.expose(),
            "name": login.name,
            "lang": login.lang,
            "version": login.version,
            "protocol": 1,
        })),
        "client_tls": login.tls.as_ref().map(tls),
    });
    let now = jwt::now();
    let claims = json!({
        "aud": "nats-authorization-request",
        "iat": now,
        "exp": now.saturating_add_unsigned(question.timeout.as_secs().max(1)),
        "iss": key.id(),
        "sub": question.issuer,
        "nats": without_empty(body),
    });
    jwt::sign(claims, key.signing())
}

fn tls(session: &TlsSession) -> Value {
    // The others are whatever the peer sent along, and a service must not take them for verified.
    let own = session.certificates.first();
    without_empty(json!({
        "version": session.version,
        "cipher": session.cipher,
        "verified_chains": own.map(|der| [[pem(der)]]),
    }))
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn without_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !(value.is_null() || *value == "" || *value == json!([])));
    }
    object
}
