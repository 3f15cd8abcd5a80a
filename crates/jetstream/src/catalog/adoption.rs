//! Taking back the logs that the catalog has lost track of. Each holds its own account and config.

use std::cmp::Reverse;

use gnatwire_jetstream_api::ApiError;
use gnatwire_store::{Folder, LogId, StoreError, Time};

use super::{CATALOG_LOG, Catalog, Change, Entry, Label};
use crate::stream::Stream;

/// Makes a stream of each log that belongs to none and is not doomed, if its name and subjects are
/// free. The others are set aside, unless they are blank ones that the sweep will delete.
pub(super) fn adopt_strays(
    catalog: &mut dyn Catalog,
    folder: &Folder,
    now: Time,
) -> Result<(), StoreError> {
    let mut strays = Vec::new();
    for id in folder.logs()? {
        let entries = catalog.entries();
        if id == CATALOG_LOG
            || entries.with_id(id).is_some()
            || entries.doomed().contains(&id)
            || (entries.begun().contains(&id) && folder.is_blank(id)?)
        {
            continue;
        }
        match Stream::read_identity(folder, id) {
            Ok((Some((account, config)), state)) => {
                // The log does not say when the stream was created.
                let created = if state.messages > 0 { state.first_time } else { now };
                strays.push((state.last_time, Entry { id, account, created, revision: 0, config }));
            }
            Ok((None, _)) => set_aside(folder, id, "it has no config"),
            Err(error) if error.is_transient() => leave(id, &error),
            Err(error) => set_aside(folder, id, &error.to_string()),
        }
    }
    // Of two that want the same name, the one that was in use last.
    strays.sort_by_key(|(last_time, _)| Reverse(*last_time));
    for (_, entry) in strays {
        let (id, entries) = (entry.id, catalog.entries());
        let name = Label(&entry.account, &entry.config.name).to_string();
        // Its data is on the disk already, whatever the limits.
        if entries.get(&entry.account, &entry.config.name).is_some() {
            set_aside(folder, id, &format!("another stream is named {name}"));
        } else if let Err(error) = entries.check_subjects(&entry.account, &entry.config) {
            set_aside(folder, id, &ApiError::from(error).description);
        } else if let Err(error) = catalog.commit(Change::Put(Box::new(entry))) {
            leave(id, &error);
        } else {
            tracing::warn!(
                "Stream {name} was not in the list of streams, and was adopted from {id}"
            );
        }
    }
    Ok(())
}

fn set_aside(folder: &Folder, id: LogId, why: &str) {
    match folder.set_aside(id) {
        Ok(path) => tracing::warn!("Data of no known stream was moved to {path:?}: {why}"),
        Err(error) => leave(id, &error.into()),
    }
}

fn leave(id: LogId, error: &StoreError) {
    tracing::warn!("Data of no known stream stays in {id} until the next start: {error}");
}
