//! NATS JWTs: three base64 parts, signed with the nkey that the claims name as their issuer.
//!
//! A good signature shows only who wrote the claims. Whether that key counts is for the caller.

pub(crate) mod claims;
mod normal_form;

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::{KeyPair, KeyPairType};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::key;

const MAX_LENGTH: usize = 1 << 20;

/// Seconds since 1970, as JWTs count them.
pub(crate) type Seconds = i64;

pub(crate) fn now() -> Seconds {
    jiff::Timestamp::now().as_second()
}

/// `None` for a time too far off for the clock.
pub(crate) fn system_time(time: Seconds) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time.try_into().unwrap_or(0)))
}

/// The `nats` part of one type of JWT.
pub(crate) trait Body: DeserializeOwned + Default {
    /// Its `type`. `None` takes any.
    const TYPE: Option<&str>;
    const ISSUER: KeyPairType;
    const SUBJECT: KeyPairType;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Claims<T> {
    #[serde(rename = "iss")]
    pub(crate) issuer: String,
    #[serde(rename = "sub")]
    pub(crate) subject: String,
    #[serde(rename = "aud")]
    pub(crate) audience: String,
    #[serde(rename = "iat")]
    pub(crate) issued: Seconds,
    exp: Seconds,
    nbf: Seconds,
    pub(crate) name: String,
    #[serde(rename = "nats")]
    pub(crate) body: T,
}

/// From when and until when claims hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Validity {
    pub(crate) start: Seconds,
    pub(crate) end: Option<Seconds>,
}

impl Validity {
    pub(crate) fn has_ended(self, now: Seconds) -> bool {
        self.end.is_some_and(|end| end <= now)
    }

    pub(crate) fn holds(self, now: Seconds) -> bool {
        self.start <= now && !self.has_ended(now)
    }

    /// When both hold.
    pub(crate) fn within(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            end: self.end.into_iter().chain(other.end).min(),
        }
    }

    pub(crate) fn next_change(self, now: Seconds) -> Option<Seconds> {
        [self.start].into_iter().chain(self.end).filter(|&time| time > now).min()
    }
}

impl<T: Body> Claims<T> {
    /// Reads the claims and checks their signature. The error is one line for a log.
    pub(crate) fn verify(text: &str) -> Result<Self, String> {
        let parts = Parts::split(text)?;
        let claims = Self::from_payload(parts.payload)?;
        let header = object(parts.header)?;
        let is = |field, value: &str| {
            header[field].as_str().is_some_and(|text| text.eq_ignore_ascii_case(value))
        };
        let signed = match () {
            () if !is("typ", "JWT") => return Err("its header's typ is not JWT".into()),
            () if is("alg", "ed25519-nkey") => parts.header_and_payload,
            // The first version left the header unsigned.
            () if is("alg", "ed25519") => parts.payload,
            () => return Err("its algorithm is not ed25519-nkey".into()),
        };
        let signature = URL_SAFE_NO_PAD.decode(parts.signature).unwrap_or_default();
        if !key::verify(&claims.issuer, signed.as_bytes(), &signature) {
            return Err("its signature is not its issuer's".into());
        }
        Ok(claims)
    }

    /// Reads text that has passed [`verify`](Self::verify) before.
    pub(crate) fn reread(text: &str) -> Result<Self, String> {
        Self::from_payload(Parts::split(text)?.payload)
    }

    fn from_payload(payload: &str) -> Result<Self, String> {
        let json = normal_form::of(object(payload)?)?;
        if json["nats"]["version"].as_f64().is_some_and(|version| version > 2.0) {
            return Err("its version is newer than 2".into());
        }
        if let Some(kind) = T::TYPE.filter(|&kind| json["nats"]["type"] != kind) {
            return Err(format!("its type is not {kind}"));
        }
        // serde's message would quote the value, which anybody may have chosen.
        let claims = Self::deserialize(json).map_err(|_| "a claim has a wrong type or range")?;
        if !key::is_public(&claims.issuer, T::ISSUER) {
            return Err(format!("its issuer is not a public key of kind {:?}", T::ISSUER));
        }
        if !key::is_public(&claims.subject, T::SUBJECT) {
            return Err(format!("its subject is not a public key of kind {:?}", T::SUBJECT));
        }
        Ok(claims)
    }

    pub(crate) fn validity(&self) -> Validity {
        Validity { start: self.nbf, end: (self.exp != 0).then_some(self.exp) }
    }
}

struct Parts<'a> {
    header: &'a str,
    payload: &'a str,
    header_and_payload: &'a str,
    signature: &'a str,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Result<Self, &'static str> {
        const PARTS: &str = "it does not have three parts";
        if text.len() > MAX_LENGTH {
            return Err("it is longer than 1 MiB");
        }
        let (header_and_payload, signature) = text.rsplit_once('.').ok_or(PARTS)?;
        let (header, payload) = header_and_payload.split_once('.').ok_or(PARTS)?;
        Ok(Self { header, payload, header_and_payload, signature })
    }
}

fn object(part: &str) -> Result<Value, &'static str> {
    let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| "it is not base64")?;
    gnatwire_proto::check_json_parts(&json).map_err(|_| "its JSON has too many parts")?;
    serde_json::from_slice(&json).map(Value::Object).map_err(|_| "it is not a JSON object")
}

/// The JWT in a file's text, with or without `-----BEGIN` and `-----END` lines around it.
pub(crate) fn find(text: &str) -> Option<&str> {
    let is_jwt = |line: &&str| line.starts_with("ey") && line.split('.').count() == 3;
    text.lines().map(str::trim).find(is_jwt)
}

/// Makes a JWT of `claims`, which lack only their id.
pub(crate) fn sign(mut claims: Value, issuer: &KeyPair) -> String {
    let id = data_encoding::BASE32_NOPAD.encode(&Sha256::digest(claims.to_string()));
    if let Some(claims) = claims.as_object_mut() {
        claims.insert("jti".into(), id.into());
    }
    let header = URL_SAFE_NO_PAD.encode(r#"{"typ":"JWT","alg":"ed25519-nkey"}"#);
    let signed = format!("{header}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
    let signature = issuer.sign(signed.as_bytes()).unwrap_or_default();
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}
