//! Whose a stream is, and its config, as both the catalog and the stream's own log record them: the
//! length of the account's name in 4 bytes, that name, and the config as JSON.

use gnatwire_jetstream_api::StreamConfig;
use gnatwire_store::BadNote;

pub(crate) fn write(account: &str, config: &StreamConfig, out: &mut Vec<u8>) {
    out.extend_from_slice(&(account.len() as u32).to_le_bytes());
    out.extend_from_slice(account.as_bytes());
    // A `Vec` takes any bytes, and a config has only text for keys.
    let _ = serde_json::to_writer(out, config);
}

pub(crate) fn read(bytes: &[u8]) -> Result<(String, StreamConfig), BadNote> {
    let parts = bytes
        .split_first_chunk()
        .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
    let (account, json) = parts.ok_or_else(|| BadNote::new("an account's name is cut short"))?;
    let account = str::from_utf8(account).map_err(BadNote::new)?;
    Ok((account.to_owned(), serde_json::from_slice(json).map_err(BadNote::new)?))
}
