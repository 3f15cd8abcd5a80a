//! Where nats-server is no oracle. Histories with restarts compare gnatwire with itself, and
//! exclude nothing.

use serde_json::Value;

use super::session::Description;
use super::step::Step;

/// Whether a comparison with nats-server leaves `step` out, in the state `now`.
pub(super) fn skips(step: &Step, now: &Description) -> bool {
    [purges_one_subject_under_consumers, limits_deliveries].iter().any(|applies| applies(step, now))
}

/// A filtered purge, or a rollup of one subject, can move a consumer past messages on other
/// subjects, which it then never delivers (nats-server's report 8571).
fn purges_one_subject_under_consumers(step: &Step, now: &Description) -> bool {
    let is_filtered = match step {
        Step::Purge(request) => request.get("filter").is_some(),
        Step::Publish { headers, .. } => headers.iter().any(|line| line == "Nats-Rollup: sub"),
        _ => false,
    };
    is_filtered && !now.consumers.is_empty()
}

/// nats-server gives up on a message only when it next tries to deliver it, so until then its counts
/// show how its delivery loop was scheduled.
fn limits_deliveries(step: &Step, _: &Description) -> bool {
    matches!(step, Step::CreateConsumer { config, .. } if config.get("max_deliver").is_some())
}

/// Removes the fields that are not compared with nats-server's.
///
/// A consumer's stream sequences run ahead over messages that are gone or do not match, by as far as
/// nats-server happens to have looked. The deliveries themselves, and every count, are compared.
pub(super) fn hide(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("stream_seq");
            fields.values_mut().for_each(hide);
        }
        Value::Array(items) => items.iter_mut().for_each(hide),
        _ => {}
    }
}
