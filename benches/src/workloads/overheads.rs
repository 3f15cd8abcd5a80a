//! What permissions and scraping cost.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::http_get;

use super::flood::{CPU_PER_DELIVERY, DELIVERY_RATE};
use super::{ONE_TO_ONE, many};
use crate::contender::{Contender, Syncing};
use crate::host::allow_open_files;
use crate::load::connection::Connection;
use crate::measure::{Measure, Readings};

/// The user has lists to allow and to deny in both directions, and some denied subjects lie under the
/// wildcards that it uses, so every message is checked as it is published and again as it is delivered.
const PERMISSIONS: &str = r#"
    RULE: {
        allow: [bench, "bench.*", service, "_INBOX.>", "orders.*.new", "metrics.>"]
        deny: ["bench.secret", "_INBOX.admin.>", "*.private.>", "$SYS.>"]
    }
    authorization { users: [{ user: u, password: p, permissions: { publish: $RULE, subscribe: $RULE } }] }
    no_auth_user: u
"#;

/// Each has the name of its workload.
pub(super) const GUARDED: [Measure; 5] = [
    Measure::time("pubsub-16b"),
    Measure::time("pubsub-1k"),
    Measure::time("fan-out"),
    Measure::time("wildcard"),
    Measure::time("request-reply"),
];

pub(super) fn permissions(open: &Contender, is_guarded: bool) -> Result<Readings> {
    let server = if is_guarded { &open.with_settings(PERMISSIONS) } else { open };
    let cost = |measure: Measure| {
        let workload = super::WORKLOADS
            .iter()
            .find(|it| it.name == measure.name)
            .context("no such workload")?;
        Ok((
            measure,
            (workload.run)(server, Duration::from_millis(700))?
                .get(workload.measures[0])
                .context("no cost")?,
        ))
    };
    GUARDED.into_iter().map(cost).collect::<Result<_>>().map(Readings)
}

pub(super) const TIME_PER_DELIVERY: Measure = Measure::time("time per delivery");

/// A flood beside 5,000 connections, and 1,000 streams with a consumer each. The scrape is of `/metrics`.
pub(super) fn scraping(contender: &Contender, is_scraped: bool) -> Result<Readings> {
    allow_open_files(5200)?;
    contender.with_settings("http: \"127.0.0.1:-1\"").with_jetstream(Syncing::Default, |server| {
        let mut pipeline = many::streams(server.addr(), 1000, 1)?.0;
        pipeline.call((1000, 64), |n, out| {
            out.request(
                n,
                format_args!("$JS.API.CONSUMER.CREATE.S{n}.C"),
                format!(r#"{{"stream_name":"S{n}","config":{{"durable_name":"C"}}}}"#),
            );
        })?;
        let _idle = (0..5000)
            .map(|n| Connection::subscribed(server.addr(), &format!("idle.{n}")))
            .collect::<Result<Vec<_>>>()?;
        // New streams do their first upkeep meanwhile.
        thread::sleep(Duration::from_secs(2));
        let log = server.log();
        let monitor = log
            .lines()
            .find_map(|line| line.split_once("monitor on "))
            .context("no monitoring port")?
            .1
            .parse()?;
        let (stop, stopped) = mpsc::channel::<()>();
        let scraper = thread::spawn(move || {
            while is_scraped
                && stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout)
            {
                ensure!(
                    http_get(monitor, "/metrics")?.contains("stream=\"S999\",consumer=\"C\""),
                    "a series is missing"
                );
            }
            Ok(())
        });
        let readings = ONE_TO_ONE.run_between(server, server, Duration::from_secs(3))?;
        drop(stop);
        super::join(scraper.join())?;
        let (cpu, rate) = readings
            .get(CPU_PER_DELIVERY)
            .zip(readings.get(DELIVERY_RATE))
            .context("no figures")?;
        Ok(Readings(vec![(CPU_PER_DELIVERY, cpu), (TIME_PER_DELIVERY, 1e9 / rate)]))
    })
}
