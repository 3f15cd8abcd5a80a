//! A bucket's keys, each read back through another server before it is overwritten.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::jetstream::kv;

use crate::load::bucket;
use crate::rounds::{Round, Violation};

pub(crate) const COUNT: u64 = 100;
const VALUE_BYTES: usize = 24 << 10;

pub(crate) struct Keys {
    writer: kv::Store,
    reader: kv::Store,
    /// Each key's last put that was acknowledged: its revision and value.
    written: HashMap<String, (u64, String)>,
    /// How many have been checked. A key whose check fails is next again.
    checked: u64,
}

impl Keys {
    pub(crate) async fn new(hubs: &[String]) -> Result<Self> {
        let (writer, reader) = (bucket(hubs, 1).await?, bucket(hubs, 2).await?);
        Ok(Self { writer, reader, written: HashMap::new(), checked: 0 })
    }
}

impl Round for Keys {
    const REST: Duration = Duration::from_millis(100);

    async fn play(&mut self, round: u64) -> Result<()> {
        let key = format!("keys.{}", self.checked % COUNT);
        let entry = self.reader.entry(key.clone()).await?;
        if let Some((revision, value)) = self.written.get(&key) {
            // A put that got no answer may have been stored since.
            let is_kept = entry.is_some_and(|entry| {
                entry.revision > *revision || (entry.revision == *revision && entry.value == *value)
            });
            ensure!(is_kept, Violation(format!("{key} has lost revision {revision}")));
        }
        self.checked += 1;
        let value = format!("{round:8}").repeat(VALUE_BYTES / 8);
        let revision = self.writer.put(key.clone(), value.clone().into()).await?;
        self.written.insert(key, (revision, value));
        Ok(())
    }
}
