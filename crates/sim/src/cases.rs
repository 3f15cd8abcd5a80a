//! Faults that have been reported against nats-server, as scripts. The numbers are its issues.

use std::rc::Rc;

use gnatwire_store::FaultyDisk;

use crate::faults::damage;
use crate::plan::{StreamPlan, Usage};
use crate::script::{Sim, Verdict};
use crate::story::{await_health, start_cluster};
use crate::workload::bucket::{self, Change};
use crate::workload::{Stream, messages, operator};
use crate::world::Death;

/// A fixed script on three servers. The seed decides only timings, sizes and places.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Case {
    /// A bit of a message flips on a stopped follower, which then becomes the leader. All 100
    /// messages can be read through any server.
    #[value(name = "7549")]
    DamagedFollowerLeads,
    /// A bit flips in one server's metadata, and that server then leads. Nothing is deleted.
    #[value(name = "7556")]
    DamagedMetadata,
    /// A key is written, and read at once by direct get through each server. The value is the new one.
    #[value(name = "6557")]
    ReadAfterWrite,
}

impl Case {
    pub(crate) async fn play(self, sim: Sim) -> Verdict {
        start_cluster(&sim).await?;
        match self {
            Self::DamagedFollowerLeads => damaged_follower_leads(&sim).await,
            Self::DamagedMetadata => damaged_metadata(&sim).await,
            Self::ReadAfterWrite => read_after_write(&sim).await,
        }
    }
}

async fn hundred_messages(sim: &Sim) -> Verdict<Rc<Stream>> {
    let stream = Stream::create(sim, StreamPlan::new("A", Usage::Log)).await?;
    for _ in 0..100 {
        messages::publish_surely(&stream).await?;
    }
    stream.converge().await.map(|()| stream)
}

async fn read_everywhere(sim: &Sim, stream: &Stream) -> Verdict {
    for server in sim.all() {
        messages::verify(stream, Some(server)).await?;
    }
    stream.converge().await
}

async fn shut_down(sim: &Sim, server: usize) {
    sim.world().with_process(server, |process| process.close());
    sim.linger(500..600).await;
    sim.world().stop(server, Death::Kill);
}

async fn make_leader(sim: &Sim, stream: &Stream, server: usize) -> Verdict {
    let attempt = async || {
        let leader = stream.leader();
        if leader == Some(server) {
            return Ok(());
        }
        let _ = operator::step_down(stream, Some(server)).await;
        Err(format!("the leader is {leader:?}"))
    };
    sim.persist("making the damaged server lead", attempt).await
}

fn flip_bit_in(disk: &FaultyDisk, text: &str) -> Verdict {
    let find =
        |(path, bytes): (_, Vec<u8>)| Some((path, memchr::memmem::find(&bytes, text.as_bytes())?));
    let (path, at) = disk.files().into_iter().find_map(find).ok_or("the message is on no disk")?;
    disk.flip_bit(&path, at as u64 * 8).map_err(|why| why.to_string())
}

async fn damaged_follower_leads(sim: &Sim) -> Verdict {
    let stream = hundred_messages(sim).await?;
    let leader = stream.leader();
    let follower = sim.pick(sim.all().filter(|&it| Some(it) != leader)).unwrap_or_default();
    shut_down(sim, follower).await;
    let label = messages::label(&stream, sim.number(..100));
    flip_bit_in(&sim.world().disk(follower), &label)?;
    sim.world().start(follower, false)?;
    make_leader(sim, &stream, follower).await?;
    read_everywhere(sim, &stream).await
}

async fn damaged_metadata(sim: &Sim) -> Verdict {
    let (stream, server) = (hundred_messages(sim).await?, sim.pick(sim.all()).unwrap_or_default());
    let log = sim.world().process(server).and_then(|process| process.metadata_log());
    let log = log.ok_or("there is no metadata log")?.to_string();
    shut_down(sim, server).await;
    if !damage::flip_bit(sim, server, |path| path.contains(&log)) {
        return Err("the metadata log has no files".to_owned());
    }
    sim.world().start(server, false)?;
    let lead = async || {
        if sim.world().process(server).is_some_and(|process| process.leads_metadata()) {
            return Ok(());
        }
        let _ = operator::step_down_metadata(sim, Some(server)).await;
        Err("it does not")
    };
    sim.persist("making the damaged server lead the metadata", lead).await?;
    await_health(sim).await?;
    read_everywhere(sim, &stream).await
}

async fn read_after_write(sim: &Sim) -> Verdict {
    let stream = Stream::create(sim, StreamPlan::new("A", Usage::Bucket)).await?;
    for server in sim.all().cycle().take(100) {
        let write = async || bucket::write(&stream, 0, Change::Put, None).await;
        let written = sim.persist("writing", write).await?;
        let read = async || bucket::read(&stream, 0, true, Some(server)).await;
        let read = sim.persist("reading", read).await?;
        if read != written {
            return Err(format!("stale read: revision {read} after {written}"));
        }
    }
    bucket::verify(&stream).await
}
