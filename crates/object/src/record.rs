//! The JSON that describes an object. Any client may have written it, so nothing in it is used
//! before it has been checked here.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::stream_name;
use crate::{Digest, Error, Id, Info, Link, Metadata};

/// In base64 and with a bucket's name, it fits in a protocol line.
const MAX_NAME_BYTES: usize = 2048;

/// The latest record under a name.
#[derive(Debug, Clone)]
pub(crate) enum Record {
    Live(Info),
    Deleted(Info),
}

/// Clients write `null` for whatever is unset, or leave it out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Wire {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<BTreeMap<String, Option<Values>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<BTreeMap<String, String>>,
    options: Option<WireOptions>,
    bucket: Option<String>,
    nuid: Option<String>,
    size: Option<u64>,
    /// Readers take the time from the message, but some expect the field.
    #[serde(skip_deserializing)]
    mtime: String,
    chunks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Values {
    Many(Vec<String>),
    One(String),
    /// Older releases of async-nats put all the headers under one named `inner`.
    Nested(BTreeMap<String, Vec<String>>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WireOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<WireLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_chunk_size: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WireLink {
    bucket: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

/// The last token of the subject of the record for `name`.
pub(crate) fn name_token(name: &str) -> Result<String, Error> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        Ok(BASE64_URL_SAFE.encode(name))
    } else {
        Err(Error::Invalid("an object's name needs 1 to 2048 bytes"))
    }
}

impl Record {
    /// Reads the record that `bucket` holds under the subject that ends in `token`.
    pub(crate) fn decode(
        bucket: &str,
        token: &str,
        json: &[u8],
        modified: Timestamp,
    ) -> Result<Self, Error> {
        Self::check(bucket, token, json, modified).map_err(|reason| {
            let name = BASE64_URL_SAFE_NO_PAD.decode(token.trim_end_matches('='));
            let name = String::from_utf8_lossy(name.as_deref().unwrap_or(token.as_bytes())).into();
            Error::BadRecord { name, reason }
        })
    }

    fn check(
        bucket: &str,
        token: &str,
        json: &[u8],
        modified: Timestamp,
    ) -> Result<Self, &'static str> {
        let wire: Wire = serde_json::from_slice(json).map_err(|_| "it is not an object's JSON")?;
        if name_token(&wire.name).ok().as_deref() != Some(token) {
            return Err("it is stored under another name than its own");
        }
        let options = wire.options.unwrap_or_default();
        let link = options.link.filter(|link| !link.bucket.is_empty());
        let link = link.map(|link| Link { bucket: link.bucket, name: present(link.name) });
        let id = match present(wire.nuid) {
            // The Node client gives a link none.
            None if link.is_some() => Id::derive(&format!("{token} {modified}")),
            text => text.unwrap_or_default().parse().map_err(|_| "its id is not valid")?,
        };
        let info = Info {
            metadata: Metadata {
                name: wire.name,
                description: present(wire.description),
                headers: flatten(wire.headers.unwrap_or_default()),
                pairs: wire.metadata.unwrap_or_default(),
            },
            bucket: bucket.to_owned(),
            id,
            size: wire.size.unwrap_or(0),
            chunks: wire.chunks.unwrap_or(0),
            chunk_size: options.max_chunk_size.filter(|&size| size > 0),
            digest: wire.digest.as_deref().and_then(Digest::parse),
            link,
            modified,
        };
        match &info.link {
            _ if wire.deleted == Some(true) => Ok(Self::Deleted(info)),
            Some(link) if stream_name(&link.bucket).is_err() => Err("it links to no valid bucket"),
            _ => Ok(Self::Live(info)),
        }
    }

    /// The record that says that `info` has been deleted.
    pub(crate) fn tombstone(info: Info) -> Self {
        Self::Deleted(Info { size: 0, chunks: 0, digest: None, ..info })
    }

    pub(crate) fn info(&self) -> &Info {
        let (Self::Live(info) | Self::Deleted(info)) = self;
        info
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>, Error> {
        let Info { metadata, bucket, id, size, chunks, chunk_size, digest, link, .. } =
            self.info().clone();
        let headers: BTreeMap<_, _> = metadata
            .headers
            .into_iter()
            .map(|(name, all)| (name, Some(Values::Many(all))))
            .collect();
        let link = link.map(|Link { bucket, name }| WireLink { bucket, name });
        let wire = Wire {
            name: metadata.name,
            description: metadata.description,
            headers: Some(headers).filter(|headers| !headers.is_empty()),
            metadata: Some(metadata.pairs).filter(|pairs| !pairs.is_empty()),
            options: Some(WireOptions { link, max_chunk_size: chunk_size }),
            bucket: Some(bucket),
            nuid: Some(id.to_string()),
            size: Some(size),
            mtime: "0001-01-01T00:00:00Z".to_owned(),
            chunks: Some(chunks),
            digest: digest.map(|digest| digest.to_string()),
            deleted: matches!(self, Self::Deleted(_)).then_some(true),
        };
        serde_json::to_vec(&wire).map_err(|_| Error::Invalid("the metadata has no form in JSON"))
    }
}

fn present(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn flatten(headers: BTreeMap<String, Option<Values>>) -> BTreeMap<String, Vec<String>> {
    let mut flat = BTreeMap::new();
    for (name, values) in headers {
        match values {
            Some(Values::Many(values)) => flat.extend([(name, values)]),
            Some(Values::One(value)) => flat.extend([(name, vec![value])]),
            Some(Values::Nested(inner)) => flat.extend(inner),
            None => {}
        }
    }
    flat
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `nats object put` wrote it.
    const WRITTEN: &str = r#"{"name":"a/b?>>","description":"d","headers":{"X":["y"]},"options":{"max_chunk_size":131072},"bucket":"O","nuid":"GknufBgQacSPa4HLnL0Op2","size":6,"mtime":"0001-01-01T00:00:00Z","chunks":1,"digest":"SHA-256=WJG1tSLV3whtD_CxEPvZ0hu0_HFjrzTQgoai6Eb2vgM="}"#;

    fn decode(json: &[u8]) -> Result<Record, Error> {
        Record::decode("O", "YS9iPz4-", json, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_record_is_written_as_the_nats_cli_writes_it() {
        assert_eq!(decode(WRITTEN.as_bytes()).unwrap().encode().unwrap(), WRITTEN.as_bytes());
    }

    #[test]
    fn the_spellings_of_other_clients_read_the_same() {
        let wanted = decode(WRITTEN.as_bytes()).unwrap();
        for (from, to) in [
            (r#"["y"]"#, r#""y""#),
            (r#"{"X":["y"]}"#, r#"{"inner":{"X":["y"]}}"#),
            (r#""options":{"#, r#""metadata":null,"deleted":null,"new":1,"options":{"link":null,"#),
            (r#""0001-01-01T00:00:00Z""#, "null"),
            ("D_CxEPvZ0hu0_", "D/CxEPvZ0hu0/"),
            ("vgM=", "vgM"),
        ] {
            assert!(WRITTEN.contains(from));
            let read = decode(WRITTEN.replace(from, to).as_bytes()).unwrap();
            assert_eq!(read.info(), wanted.info(), "{to}");
        }
    }

    #[test]
    fn a_mutated_record_is_refused_or_has_a_plain_id_and_its_own_name() {
        let mut rng = fastrand::Rng::with_seed(20);
        for _ in 0..5_000 {
            let mut json = WRITTEN.as_bytes().to_vec();
            for _ in 0..rng.usize(1..3) {
                json[rng.usize(..WRITTEN.len())] = rng.choice(*b".*> \"\\{[-9\xff").unwrap();
            }
            if let Ok(record) = decode(&json) {
                assert_eq!(record.info().name(), "a/b?>>");
                assert!(!record.info().id.as_str().contains(['.', '*', '>', ' ']));
            }
        }
    }
}
