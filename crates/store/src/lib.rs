//! A durable, indexed message log: the storage of gnatwire's streams. It has no runtime, thread or
//! clock of its own, and can be used alone.
//!
//! | Type | Use |
//! |---|---|
//! | [`Folder`] | A locked directory of logs, which share one budget of memory and descriptors |
//! | [`Store`] | One log: append, remove, purge, and find by sequence, time or subject |
//! | [`Write`], [`Job`] | The blocking parts of committing and of upkeep, to run on any thread |
//! | [`Replay`] | Gets the caller's own notes and checkpointed blobs back |
//! | [`Disk`] | The file system: [`RealDisk`], [`MemoryDisk`], or your own |
//!
//! ```
//! use std::sync::Arc;
//! use std::time::SystemTime;
//!
//! use gnatwire_store::{Folder, FolderOptions, LogId, RealDisk, Sequence};
//! use gnatwire_subject::Filter;
//!
//! # let dir = tempfile::tempdir()?;
//! let folder = Folder::open(Arc::new(RealDisk), dir.path(), FolderOptions::default())?;
//! let mut orders = folder.create(LogId(1))?;
//! orders.append(SystemTime::now().into(), b"orders.us", b"", b"one")?;
//! orders.append(SystemTime::now().into(), b"orders.eu", b"", b"two")?;
//! orders.commit()?; // One write and one sync: both are now durable.
//! drop(orders);
//!
//! let mut orders = folder.open_log(LogId(1), None, &mut ())?;
//! let seq = orders.next_matching(&[Filter::new("*.eu")?], Sequence(1))?.ok_or("no match")?;
//! assert_eq!(orders.load(seq)?.ok_or("no message")?.payload, b"two");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Committing without blocking
//!
//! [`Store::commit`] is this, on one thread. While a write is out, the store serves reads and gathers
//! the next batch, so the slower the disk, the more each sync covers.
//!
//! ```
//! # use gnatwire_store::{Store, Time};
//! # let mut store = Store::memory();
//! store.check_room(5)?;
//! store.append(Time(1), b"greetings", b"", b"hello")?;
//! if let Some(write) = store.seal(true) {
//!     let written = std::thread::spawn(|| write.run()).join().expect("it does not panic");
//!     let index = store.finish_write(written)?;
//!     store.set_committed(index);
//! }
//! while let Some(job) = store.upkeep(false) {
//!     store.finish_upkeep(job.run())?;
//! }
//! # Ok::<(), gnatwire_store::StoreError>(())
//! ```
//!
//! # State of your own
//!
//! A [note](Store::note) commits atomically with the messages and removals beside it. Whoever writes
//! notes must call [`Store::checkpoint`] with the state that they add up to when
//! [`Store::wants_checkpoint`] says so; until then no space is given back.
//!
//! `docs/storage.md` in the repository has the byte layouts, the rules of recovery, and what is assumed
//! of the disk.

mod disk;
mod error;
mod files;
mod folder;
mod format;
mod index;
mod options;
mod store;
mod units;
mod views;

#[doc(hidden)]
pub use disk::FaultyDisk;
pub use disk::{Disk, DiskFile, MemoryDisk, RealDisk};
pub use error::{BadNote, FolderError, StoreError};
#[doc(hidden)]
pub use files::ballot::{Ballot, Standing};
#[doc(hidden)]
pub use folder::Draft;
pub use folder::Folder;
pub use options::FolderOptions;
#[doc(hidden)]
pub use store::{Batch, Capture, Capturing, Digest, Records, Rescued};
pub use store::{Job, JobDone, Replay, Store, Write, Written};
pub use units::{LogId, Sequence, Time};
pub use views::{Lost, Meta, Removed, State, Stored, SubjectState};
