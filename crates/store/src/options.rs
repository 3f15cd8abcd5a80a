//! A folder's settings.

/// A folder's budgets and sizes. Take the default and set fields; any may change between runs.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct FolderOptions {
    /// Memory for the index pages of all logs together. 16 MiB by default.
    pub cache_bytes: usize,
    /// Files kept open for all logs together. A write or job in progress may hold two more. 128 by
    /// default.
    pub max_open_files: usize,
    /// The size at which a log moves on to a new segment. 16 MiB by default. On a disk too small
    /// for the whole reserve, it is at most half of the reserve that there is.
    pub segment_bytes: u32,
    /// The most messages on an index page. 1,024 by default.
    pub page_messages: u32,
    /// How much log calls for a checkpoint, which bounds the work after a crash. 32 MiB by default.
    pub checkpoint_bytes: u64,
    /// Disk space held back so that removals, checkpoints and compaction work on a full disk. No more
    /// than an eighth of the free space is taken. 24 MiB by default.
    pub reserve_bytes: u64,
    /// How far back a replica serves batches to others, and holds back compaction for them. One that
    /// is further behind needs a fill. 256 MiB by default.
    #[doc(hidden)]
    pub history_bytes: u64,
}

impl Default for FolderOptions {
    fn default() -> Self {
        Self {
            cache_bytes: 16 << 20,
            max_open_files: 128,
            segment_bytes: 16 << 20,
            page_messages: 1024,
            checkpoint_bytes: 32 << 20,
            reserve_bytes: 24 << 20,
            history_bytes: 256 << 20,
        }
    }
}

impl FolderOptions {
    /// For logs in memory, where waste costs more and copying less.
    pub(crate) fn for_memory(self) -> Self {
        Self {
            cache_bytes: self.cache_bytes.min(4 << 20),
            segment_bytes: self.segment_bytes.min(2 << 20),
            checkpoint_bytes: self.checkpoint_bytes.min(8 << 20),
            history_bytes: self.history_bytes.min(64 << 20),
            reserve_bytes: 0,
            ..self
        }
    }

    pub(crate) fn segment_len(&self) -> u64 {
        self.segment_bytes.into()
    }
}
