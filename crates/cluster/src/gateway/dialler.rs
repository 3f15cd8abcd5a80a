//! The task that keeps a link to one other cluster, trying its servers in a random order.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_transport::{Address, Url};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::settings::Settings;
use super::{Gateways, handshake};
use crate::dial::{Redial, dial};
use crate::wire::Wire;
use crate::{LinkKind, Reason};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A link that ends within this time has not worked.
const PROBATION: Duration = Duration::from_secs(2);

/// Runs until the cluster's entry in the directory is dropped.
pub(super) async fn run(gateways: Arc<Gateways>, name: String, alarm: Arc<Notify>) {
    let mut redial = Redial::new(LinkKind::Gateway, LONGEST_PAUSE);
    // How often in a row all of its addresses have failed.
    let mut rounds = 0_u32;
    let mut last = None;
    loop {
        let mut made = None;
        for address in candidates(&gateways, &name, last.as_ref()) {
            let settings = gateways.settings.load_full();
            let attempt = async {
                let wire = connect(&settings, &name, &address).await?;
                handshake::dial(&gateways, &settings, wire, (&name, &address), &alarm).await
            };
            match attempt.await {
                Ok(link) => {
                    (made, last) = (Some(link), Some(address));
                    break;
                }
                Err(reason) => redial.report(&gateways.shared, &Url::new("nats", address), reason),
            }
        }
        if let Some(link) = made {
            let began = Instant::now();
            link.closed().await;
            rounds = 0;
            if began.elapsed() < PROBATION { redial.stumbled() } else { redial.succeeded() }
        } else {
            rounds = rounds.saturating_add(1);
        }
        let options = &gateways.settings.load_full().options;
        if rounds > options.connect_retries {
            gateways.give_up(&name);
        }
        redial.longest = if options.connect_backoff { LONGEST_BACKOFF } else { LONGEST_PAUSE };
        tokio::select! {
            () = redial.pause() => {}
            // Two servers that each drop the other's link must not wake each other without end.
            () = alarm.notified(), if rounds > 0 => {}
        }
    }
}

/// The server whose link has just been lost is the likeliest to be down, and so comes last.
fn candidates(gateways: &Gateways, name: &str, lost: Option<&Address>) -> Vec<Address> {
    let mut all = gateways.addresses_of(&gateways.directory.lock(), name);
    fastrand::shuffle(&mut all);
    all.sort_by_key(|address| Some(address) == lost);
    all
}

async fn connect(settings: &Settings, name: &str, address: &Address) -> Result<Wire, Reason> {
    let time = settings.options.tuning.handshake_timeout;
    let plain = async || Ok(Wire::dialled(dial(address, &[]).await?, time));
    let Some(connector) = settings.connector(name) else { return plain().await };
    let secured = plain().await?.connect_tls(connector, &address.host).await;
    // Gossip gives IP addresses, and a cluster's certificates often have only its configured name.
    let is_name = |host: &str| host.parse::<IpAddr>().is_err();
    match (secured, settings.urls(name).find(|url| is_name(&url.host))) {
        (Err(reason), Some(url)) if !is_name(&address.host) => {
            plain().await?.connect_tls(connector, &url.host).await.map_err(|_| reason)
        }
        (secured, _) => secured,
    }
}
