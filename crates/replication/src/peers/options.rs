//! Sizes and rates of what servers send each other.

/// The defaults suit real servers. A simulator makes them small, to reach every case with few bytes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PeerOptions {
    /// The most bytes in one broker message, if both ends' `max_payload` allows as many. 512 KiB.
    pub fragment: usize,
    /// The most bytes on their way to one peer on one lane, up to a quarter of `max_pending`. 8 MiB.
    pub window: usize,
    /// About how many bytes of entries go into one append. 1 MiB.
    pub append_bytes: usize,
    /// The most bytes of entries that a leader keeps in memory for followers that lag. A leader with
    /// this much uncommitted takes no more. 16 MiB.
    pub cache_bytes: usize,
    /// How fast one replica is filled. 64 MiB a second.
    pub fill_bytes_per_second: u64,
    /// A bug for the simulator to find.
    #[cfg(feature = "planted-bugs")]
    pub planted: Option<Planted>,
}

impl Default for PeerOptions {
    fn default() -> Self {
        Self {
            fragment: 512 << 10,
            window: 8 << 20,
            append_bytes: 1 << 20,
            cache_bytes: 16 << 20,
            fill_bytes_per_second: 64 << 20,
            #[cfg(feature = "planted-bugs")]
            planted: None,
        }
    }
}

/// Bugs that can be switched on, to show that the simulator's checkers find them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "planted-bugs"), expect(unreachable_pub, reason = "only then exported"))]
pub enum Planted {
    /// Every replica counts an entry as synced before it has been written.
    AckBeforeSync,
    /// A read barrier passes without asking anybody.
    SkipBarrier,
    /// A replica that may have lost entries votes like any other.
    VoteWhenWiped,
}

impl PeerOptions {
    #[cfg(feature = "planted-bugs")]
    pub(crate) fn has(&self, bug: Planted) -> bool {
        self.planted == Some(bug)
    }

    #[cfg(not(feature = "planted-bugs"))]
    pub(crate) const fn has(&self, _: Planted) -> bool {
        false
    }
}
