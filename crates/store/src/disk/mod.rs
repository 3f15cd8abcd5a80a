//! The little that the store needs of a file system, and three things that provide it.

mod faulty;
mod memory;
mod overlay;
mod real;
mod volume;

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use faulty::FaultyDisk;
pub use memory::MemoryDisk;
pub(crate) use overlay::Overlay;
pub use real::RealDisk;

/// A file system. Every call blocks.
///
/// Making, renaming and removing an entry is durable only after [`sync_dir`](Self::sync_dir).
pub trait Disk: Debug + Send + Sync {
    /// Opens an existing file to read and write.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    /// Opens an existing file that will not be written to.
    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.open(path)
    }

    /// Opens a file to read and write, making it if it is missing. It keeps any contents.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    /// Makes one directory, whose parent exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in ascending order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Moves a file or directory atomically, replacing a file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a directory with all that is in it.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes a directory's entries durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// The bytes free where `dir` is, if that can be known.
    fn available_space(&self, dir: &Path) -> Option<u64>;
}

/// An open file, which holds one descriptor until it is dropped.
pub trait DiskFile: Debug + Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer`, stopping early only at the end of the file. Returns the bytes read.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// Fills `buffer` if it can without waiting for the device, and says whether it has. If not, it may
    /// start to fetch those bytes.
    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.read_at(offset, buffer).is_ok_and(|read| read == buffer.len())
    }

    /// Writes all of `bytes`.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Grows the file to at least `end` bytes, so that no write from `start` to there can fail for
    /// want of space. The new bytes read as zeros, and the old ones stay.
    fn allocate(&self, start: u64, end: u64) -> io::Result<()>;
    /// Cuts the file to `size` bytes.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes its contents and length durable.
    fn sync(&self) -> io::Result<()>;

    /// Takes an exclusive lock until this is dropped. False if someone else holds it.
    fn try_lock(&self) -> io::Result<bool>;
}

/// `ENFILE` and `EMFILE`, which are the same on every Unix; on Windows, `ERROR_TOO_MANY_OPEN_FILES`.
const OUT_OF_DESCRIPTORS: [i32; 2] = if cfg!(windows) { [4, 4] } else { [23, 24] };

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
}
