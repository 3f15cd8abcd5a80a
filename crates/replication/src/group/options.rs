//! What a replica is started with.

use std::time::Duration;

use gnatwire_store::{Folder, LogId};

/// Where the catalog has placed a group. Servers are given by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placement {
    /// Rises with every change of `wanted`. A group ignores one that is lower than it has logged.
    pub version: u64,
    /// The voters that the group was founded with, or that its leader has last reported. They count
    /// only for a replica whose log names none. If all of them are empty they found the group, so a
    /// server that is only wanted must never be listed here.
    pub members: Vec<String>,
    /// The voters that the leader is to walk to. With none it stays as it is.
    pub wanted: Vec<String>,
    /// Who should lead a new group, or take over from a leader that is no longer wanted.
    pub preferred: Option<String>,
    /// Whether it has had a leader. If so, it stops rather than begin again on empty disks.
    pub has_begun: bool,
}

/// One replica's settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GroupOptions {
    /// The log's id, which is the same on every server.
    pub id: LogId,
    /// The group's name, for logs and for `raft_group`.
    pub name: String,
    /// This server's cluster.
    pub cluster: String,
    /// The folder on the real disk.
    pub folder: Folder,
    /// For a log that lives in memory, the server's [`Folder::in_memory`].
    pub memory: Option<Folder>,
    /// How soon a write is synced while this is the only member; at once if `None`.
    pub lone_sync_interval: Option<Duration>,
    /// Whether followers hear of each commit at once, and not with the next entry or heartbeat. That
    /// costs a message each way, and is for a group whose followers act on what is committed.
    pub announces_commits: bool,
    /// Whether this server is sure never to have had this log. It then votes from the start, where
    /// an empty replica would otherwise wait to hear from all the others.
    pub is_new: bool,
    /// Its members.
    pub placement: Placement,
}

impl GroupOptions {
    /// A log in `folder` that always syncs, named after its id.
    pub fn new(id: LogId, folder: Folder, placement: Placement) -> Self {
        let (name, cluster) = (id.to_string(), String::new());
        let (memory, lone_sync_interval, announces_commits, is_new) = Default::default();
        Self {
            id,
            name,
            cluster,
            folder,
            memory,
            lone_sync_interval,
            announces_commits,
            is_new,
            placement,
        }
    }
}
