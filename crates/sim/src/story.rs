//! The course of a seed's run: start, work under faults, recover, and be judged.

use std::cell::Cell;
use std::rc::Rc;

use crate::faults::Nemesis;
use crate::plan::Plan;
use crate::script::{Sim, Verdict, millis};
use crate::trace::say;
use crate::workload::relay::Relays;
use crate::workload::{Stream, catalog, operator};
use crate::world::Death;

pub(crate) async fn tell(sim: Sim, plan: Plan) -> Verdict {
    say!(Story, "{plan:?}");
    let mut streams = Vec::new();
    if plan.adopts {
        streams.push(begin_alone(&sim, &plan).await?);
    }
    start_cluster(&sim).await?;
    if let Some(adopted) = streams.first() {
        sim.persist("adoption", async || adopted.info().await).await?;
        let resize = async || operator::place(adopted, plan.streams[0].replicas, None).await;
        sim.persist("resizing", resize).await?;
        adopted.converge().await?;
    }
    for stream in &plan.streams[streams.len()..] {
        streams.push(Stream::create(&sim, stream.clone()).await?);
    }

    let mut relays = None;
    if let Some(replicas) = plan.relays {
        relays = Some(Relays::create(&sim, replicas).await?);
    }

    let (until, known) = (sim.now() + plan.length, catalog::Known::default());
    let mut scripts: Vec<_> = streams.iter().flat_map(|it| it.start_clients(until)).collect();
    scripts.extend(relays.iter().flat_map(|relays| relays.start_clients(until)));
    if plan.churns {
        let replicas = plan.min_replicas.max(3);
        scripts.push(sim.spawn(catalog::client(sim.clone(), known.clone(), replicas, until)));
    }
    let nemesis = Rc::new(Nemesis { sim: sim.clone(), plan, streams, retiring: Cell::new(None) });
    scripts.push(sim.spawn(Rc::clone(&nemesis).run(until)));
    sim.join(scripts).await;

    say!(Story, "the faults are over");
    // Requests that were held up arrive within this time.
    sim.sleep(millis(400)).await;
    if let Some(server) = nemesis.retiring.get() {
        retire(&sim, server).await?;
    }
    judge(&sim, &nemesis.streams, &known, relays.as_deref()).await?;
    if !nemesis.plan.spares_memory && sim.chance(20) {
        say!(Story, "all is well, and the power fails");
        let running: Vec<_> = sim.all().filter(|&it| sim.world().is_up(it)).collect();
        running.iter().for_each(|&server| sim.world().stop(server, Death::PowerCut));
        running.iter().try_for_each(|&server| sim.world().start(server, false))?;
        judge(&sim, &nemesis.streams, &known, relays.as_deref()).await?;
    }
    Ok(())
}

/// A server that is in no cluster yet gets a stream, and some messages.
async fn begin_alone(sim: &Sim, plan: &Plan) -> Verdict<Rc<Stream>> {
    let (server, mut first) = (sim.pick(sim.all()).unwrap_or_default(), plan.streams[0].clone());
    sim.world().start(server, true)?;
    first.replicas = 1;
    let stream = Stream::create(sim, first).await?;
    sim.join(stream.start_clients(sim.now() + millis(1_000))).await;
    let death = if sim.chance(50) { Death::Kill } else { Death::PowerCut };
    sim.world().stop(server, death);
    Ok(stream)
}

pub(crate) async fn start_cluster(sim: &Sim) -> Verdict {
    for server in sim.all() {
        sim.world().start(server, false)?;
        sim.linger(0..100).await;
    }
    await_health(sim).await
}

pub(crate) async fn await_health(sim: &Sim) -> Verdict {
    let health = |server| sim.world().with_process(server, |process| process.health());
    sim.persist("health", async || sim.all().filter_map(health).collect()).await
}

/// Sees a server's removal through, and turns it off for good.
async fn retire(sim: &Sim, server: usize) -> Verdict {
    const NOT_A_MEMBER: u64 = 10044;
    let remove = async || match operator::remove_server(sim, server).await {
        Err(why) if why.code() != Some(NOT_A_MEMBER) => Err(why),
        _ => Ok(()),
    };
    sim.persist("removing a server", remove).await?;
    // A stream may have just two voters, and bear no loss.
    let health = |other| sim.world().with_process(other, |process| process.health());
    let others =
        async || sim.all().filter(|&it| it != server).filter_map(health).collect::<Verdict>();
    sim.persist("health beside a removed server", others).await?;
    sim.world().stop(server, Death::Kill);
    Ok(())
}

async fn judge(
    sim: &Sim,
    streams: &[Rc<Stream>],
    known: &catalog::Known,
    relays: Option<&Relays>,
) -> Verdict {
    sim.join(streams.iter().map(|stream| sim.spawn(Rc::clone(stream).verify())).collect()).await;
    catalog::verify(sim, known).await?;
    if let Some(relays) = relays {
        relays.verify().await?;
    }
    await_health(sim).await
}
