//! Has each layer check its own options, as a start would, and finds the line that it objects to.

use gnatwire_core::Options;

use super::draft::Draft;
use super::table::Places;
use crate::Config;
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

/// For the broker's options before they have accounts. An error is placed at the option at fault
/// or, if that has its default, at the one it clashes with.
pub(super) fn check_limits(broker: &Options, places: &Places, report: &mut Report) {
    let Err(error) = broker.validate() else { return };
    let message = error.to_string();
    let other = || message.split(' ').find_map(|word| places.get(word));
    let span = places.get(error.option()).or_else(other).copied();
    blame(span, message, report);
}

pub(super) fn check_layers(draft: &Draft, config: &Config, places: &Places, report: &mut Report) {
    let top = |key: &str| places.get(key).copied();
    if let Err(error) = config.broker.validate() {
        let span = draft.accounts.place(&error).or(top(error.option()));
        blame(span, error.to_string(), report);
    }
    #[cfg(feature = "auth")]
    if let Err(error) = config.auth.validate(&config.broker) {
        let (key, message) = (error.option(), error.to_string());
        let within = draft.auth.place(key, &message).or(top(key));
        blame(within.or(top("authorization")).or(top("operator")), message, report);
    }
    #[cfg(feature = "cluster")]
    if let Err(error) = config.links.validate() {
        blame(draft.links.place(&error, places), error.to_string(), report);
    }
    #[cfg(feature = "jetstream")]
    if let Some(Err(error)) = config.jetstream.as_ref().map(|js| js.validate(&config.broker)) {
        blame(top("jetstream"), error.to_string(), report);
    }
}

#[cfg(all(feature = "cluster", feature = "jetstream"))]
pub(super) fn check_replication(config: &Config, places: &Places, report: &mut Report) {
    if let Some(&span) = places.get("jetstream").filter(|_| config.jetstream.is_some())
        && (config.links.cluster.is_some() || config.links.gateway.is_some())
    {
        for (key, is_set, advice) in [
            (
                "server_name",
                config.broker.server_name.is_some(),
                "give each server a name of its own, and keep it: its replicas are known by it",
            ),
            (
                "cluster.name",
                config.links.cluster_name().is_some(),
                "give all servers of the cluster the same one",
            ),
            (
                "system_account",
                config.broker.system_account.is_some(),
                "servers elect their leaders in that account",
            ),
        ] {
            if !is_set {
                let message = format!("JetStream in a cluster requires `{key}` to be set");
                report.error(Problem::new(span, message).help(advice));
            }
        }
    }
}

fn blame(span: Option<Span>, message: String, report: &mut Report) {
    let span = span.unwrap_or_else(|| report.sources.add_name("configuration"));
    report.error(Problem::new(span, message));
}
