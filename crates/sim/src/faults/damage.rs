//! Harm to a server's files.

use std::path::PathBuf;
use std::sync::Arc;

use gnatwire_store::{Disk, DiskFile};

use crate::script::{Sim, Verdict};
use crate::trace::say;
use crate::world::name;

/// A place in one of the files that `wanted` says yes to. The zeros that a file has been given in
/// advance are left out, or most harm would fall on them.
fn pick_place(sim: &Sim, server: usize, wanted: impl Fn(&str) -> bool) -> Option<(PathBuf, u64)> {
    let files = sim.world().disk(server).files();
    let used = files.into_iter().filter(|(path, _)| wanted(&path.to_string_lossy()));
    let used =
        used.filter_map(|(path, bytes)| Some((path, bytes.iter().rposition(|&it| it != 0)?)));
    let (path, last) = sim.pick(used)?;
    // The end of a log is where damage looks like a write that was never finished.
    let first = if sim.chance(30) { last.saturating_sub(300) } else { 0 };
    Some((path, sim.number(first as u64..=last as u64)))
}

/// Says whether there was such a file.
pub(crate) fn flip_bit(sim: &Sim, server: usize, wanted: impl Fn(&str) -> bool) -> bool {
    let Some((path, byte)) = pick_place(sim, server, wanted) else { return false };
    say!(Story, "a bit flips on {} at byte {byte} of {}", name(server), path.display());
    let bit = byte * 8 + sim.number(..8);
    sim.world().disk(server).flip_bit(&path, bit).is_ok()
}

/// Cuts a file of a server that is down.
pub(crate) fn truncate(sim: &Sim, server: usize) -> Verdict {
    let Some((path, size)) = pick_place(sim, server, is_in_a_log) else { return Ok(()) };
    say!(Story, "{} on {} is cut to {size} bytes", path.display(), name(server));
    let file = sim.world().disk(server).open(&path);
    // A failure may be waiting for the next sync.
    let cut =
        |file: Arc<dyn DiskFile>| file.truncate(size).and(file.sync().or_else(|_| file.sync()));
    file.and_then(cut).map_err(|why| why.to_string())
}

/// Any file but the store's marker, without which a server refuses to start.
pub(crate) fn is_in_a_log(path: &str) -> bool {
    !path.ends_with("gnatwire.store")
}
