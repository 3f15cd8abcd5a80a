//! A flood over one route: the publisher is on one server of a cluster, and the subscriber on the
//! other. The CPU is that of both servers, which are of the same kind and have default settings.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gnatwire_testkit::ServerProcess;

use super::flood::Flood;
use crate::contender::Contender;
use crate::load::connection::{Connection, PATIENCE};
use crate::measure::Readings;

const LISTENING: &str = "Listening for route connections on ";
const PROBE_INTERVAL: Duration = Duration::from_millis(5);

pub(super) fn run(flood: Flood<'_>, contender: &Contender, duration: Duration) -> Result<Readings> {
    let config =
        |routes| format!("cluster {{ name: bench, listen: \"127.0.0.1:-1\", routes: [{routes}] }}");
    contender.with_server(Some(&config(String::new())), |near| {
        let seed = route_address(near)?;
        contender.with_server(Some(&config(format!("\"nats-route://{seed}\""))), |far| {
            flood.run_between(near, far, duration)
        })
    })
}

/// nats-server may open its route port after it has said that it is ready.
fn route_address(server: &ServerProcess) -> Result<String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let log = server.log();
        let mut lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        if let Some((_, address)) = lines.find_map(|line| line.split_once(LISTENING)) {
            return Ok(address.trim().to_owned());
        }
        ensure!(Instant::now() < deadline, "no route port in {PATIENCE:?}");
        std::thread::sleep(PROBE_INTERVAL);
    }
}

/// Waits until the subscriptions made so far on `far` are known to `near`, which hears of them in order.
pub(super) fn await_interest(near: SocketAddr, far: SocketAddr) -> Result<()> {
    let (mut sender, mut listener) =
        (Connection::open(near)?, Connection::subscribed(far, "probe")?);
    listener.set_nonblocking(true)?;
    let (deadline, mut heard) = (Instant::now() + PATIENCE, false);
    while !heard {
        ensure!(Instant::now() < deadline, "the servers did not join in {PATIENCE:?}");
        sender.send(b"PUB probe 0\r\n\r\n")?;
        std::thread::sleep(PROBE_INTERVAL);
        listener.exchange_deliveries(|_| {
            heard = true;
            Ok(())
        })?;
    }
    Ok(())
}
