//! Access to files, within the budgets that a folder's logs share.

pub(crate) mod ballot;
pub(crate) mod chain;
pub(crate) mod compressed;
pub(crate) mod head;
pub(crate) mod log_files;
mod lru;
pub(crate) mod reserve;
pub(crate) mod shared;

use std::io;

use crate::DiskFile;

/// All of a file from `offset` on.
pub(crate) fn read_rest(file: &dyn DiskFile, offset: u64) -> io::Result<Vec<u8>> {
    read_up_to(file, offset, file.size()?.saturating_sub(offset))
}

/// `len` bytes, or fewer if the file ends first.
pub(crate) fn read_up_to(file: &dyn DiskFile, offset: u64, len: u64) -> io::Result<Vec<u8>> {
    let len = within(file, offset, len)?;
    let mut bytes = vec![0; usize::try_from(len).map_err(|_| io::ErrorKind::OutOfMemory)?];
    let read = file.read_at(offset, &mut bytes)?;
    bytes.truncate(read);
    Ok(bytes)
}

/// `len`, cut to what the file has from `offset` on if it is too much to allocate on trust.
pub(crate) fn within(file: &dyn DiskFile, offset: u64, len: u64) -> io::Result<u64> {
    const TRUSTED: u64 = 4 << 20;
    Ok(if len > TRUSTED { len.min(file.size()?.saturating_sub(offset)) } else { len })
}

/// Turns "not found" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
