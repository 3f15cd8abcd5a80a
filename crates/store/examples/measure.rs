//! Measures the store alone, on one thread, in a directory of your choice. Each step is one run, so
//! that its memory and its opening time are its own. Steps that write end as `kill -9` would.
//!
//! ```text
//! cargo run --release -p gnatwire-store --example measure -- DIR STEP [COUNT]
//! ```
//!
//! The steps are `write`, `read`, `search`, `trim`, `serial`, `keys`, `overwrite`, `settle` and `open`.

use std::error::Error;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gnatwire_store::{Folder, FolderOptions, LogId, RealDisk, Sequence, Store, Time};
use gnatwire_subject::Filter;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const KEYS: u64 = 1_000_000;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [dir, step, rest @ ..] = &arguments[..] else {
        return Err("usage: DIR STEP [COUNT]".into());
    };
    let count = rest.first().map_or(Ok(KEYS), |count| count.parse())?;

    let start = Instant::now();
    let folder = Folder::open(Arc::new(RealDisk), dir.as_ref(), FolderOptions::default())?;
    let mut store = match folder.logs()?.first() {
        Some(&id) => folder.open_log(id, None, &mut ())?,
        None => folder.create(LogId(1))?,
    };
    println!("{step}: opened {} messages in {:.1?}", store.state().messages, start.elapsed());

    let (mut rng, mut subject) = (fastrand::Rng::with_seed(store.state().last.0), Vec::new());
    match step.as_str() {
        "write" => in_batches(&mut store, count, 1000, |store, _| publish(store, b"bench.s", 128))?,
        "serial" => in_batches(&mut store, count, 1, |store, _| publish(store, b"bench.s", 128))?,
        "keys" | "overwrite" => in_batches(&mut store, count, 1000, |store, round| {
            subject.clear();
            write!(
                subject,
                "$KV.bench.key{}",
                if step == "keys" { round } else { rng.u64(..KEYS) }
            )?;
            publish(store, &subject, 64)?;
            if let Some(key) = store.subject(&subject)?.filter(|key| key.count > 1) {
                store.remove(key.first, false)?;
            }
            Ok(())
        })?,
        "trim" => in_batches(&mut store, count, 1000, |store, _| {
            Ok(store.remove(store.state().first, false).map(drop)?)
        })?,
        "read" => read(&mut store, &[])?,
        "search" => read(&mut store, &[Filter::new("*.>")?])?,
        "settle" => drop(store.settle()?),
        "open" => {}
        _ => return Err(format!("no step is called {step}").into()),
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|peak| println!("  {peak}"));
    Ok(())
}

fn publish(store: &mut Store, subject: &[u8], len: usize) -> Result {
    store.check_room(subject.len() + len)?;
    store.append(Time(1), subject, b"", &[7; 128][..len])?;
    Ok(())
}

fn in_batches(
    store: &mut Store,
    count: u64,
    batch: u64,
    mut change: impl FnMut(&mut Store, u64) -> Result,
) -> Result {
    let [mut changing, mut writing, mut upkeep] = [Duration::ZERO; 3];
    for first in (0..count).step_by(batch as usize) {
        let start = Instant::now();
        (first..count.min(first + batch)).try_for_each(|round| change(store, round))?;
        let changed = Instant::now();
        if let Some(write) = store.seal(true) {
            store.finish_write(write.run())?;
        }
        let written = Instant::now();
        store.commit()?;
        changing += changed - start;
        writing += written - changed;
        upkeep += written.elapsed();
    }
    let [changing, writing, upkeep] = [changing, writing, upkeep].map(|it| each(it, count));
    println!(
        "  each: {changing} ns to change, {writing} ns to write and sync, {upkeep} ns of upkeep"
    );
    Ok(())
}

fn read(store: &mut Store, filters: &[Filter]) -> Result {
    let (start, mut from, mut count) = (Instant::now(), Sequence(0), 0);
    while let Some(seq) = store.next_matching(filters, from)? {
        std::hint::black_box(store.load(seq)?.ok_or("a message is damaged")?);
        (from, count) = (seq.next(), count + 1);
    }
    println!("  each: {} ns to find and load", each(start.elapsed(), count));
    Ok(())
}

fn each(total: Duration, count: u64) -> u128 {
    total.as_nanos() / u128::from(count.max(1))
}
