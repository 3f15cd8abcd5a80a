//! `sync_file_range`, which no safe crate offers. With it the device writes the start of a large batch
//! while the rest is still being copied; the `object` benchmark shows what that saves.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Starts writing a range back, and does not wait. Without a flag to wait, the call does not take the
/// file's write errors either, so the sync that follows still reports them.
#[expect(unsafe_code)]
pub(super) fn start(file: &File, offset: u64, len: u64) {
    if let (Ok(offset), Ok(len)) = (offset.try_into(), len.try_into()) {
        // SAFETY: it takes no pointer, and the descriptor is open for as long as `file` is borrowed.
        unsafe {
            libc::sync_file_range(file.as_raw_fd(), offset, len, libc::SYNC_FILE_RANGE_WRITE)
        };
    }
}
