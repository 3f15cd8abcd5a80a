//! Where nats-server is no oracle. Histories with restarts compare gnatwire with itself, and
//! exclude nothing.

use serde_json::{Value, json};

use super::session::Description;
use super::step::Step;

/// Whether a comparison with nats-server leaves `step` out, in the state `now`.
pub(super) fn skips(step: &Step, now: &Description) -> bool {
    let exclusions = [
        purges_part_under_consumers,
        removes_among_cumulative_acks,
        starts_at_a_removed_last_message,
        purges_up_to_a_removed_tail,
        removes_from_an_unused_stream,
        disturbs_last_per_subject,
        limits_deliveries,
    ];
    exclusions.iter().any(|applies| applies(step, now))
}

/// After a purge or rollup that leaves some messages, nats-server's consumers forget naks, wait for
/// acks of messages that are gone, and miscount what is pending. Some releases also move them past
/// messages that remain (its report 8571).
fn purges_part_under_consumers(step: &Step, now: &Description) -> bool {
    let is_partial = match step {
        Step::Purge(request) => *request != json!({}),
        Step::Publish { headers, .. } => headers.iter().any(|line| line == "Nats-Rollup: sub"),
        _ => false,
    };
    is_partial && !now.consumers.is_empty()
}

/// nats-server takes the removal of a delivered message for its ack. Under the policy `all` that
/// acks the earlier ones too, and an interest stream then drops messages that nobody has acked.
fn removes_among_cumulative_acks(step: &Step, now: &Description) -> bool {
    let may_remove_from_the_middle = match step {
        Step::Delete(_) | Step::Update(_) => true,
        Step::Publish { .. } => now.stream["config"]["max_msgs_per_subject"].as_i64() > Some(0),
        _ => false,
    };
    let is_at_risk = |consumer: &Value| {
        consumer["config"]["ack_policy"] == "all" && consumer["num_ack_pending"].as_u64() > Some(1)
    };
    may_remove_from_the_middle && now.consumers.iter().any(is_at_risk)
}

/// Without a filter, nats-server's `last` means the last sequence, even if that holds no message. With
/// one it means the last message.
fn starts_at_a_removed_last_message(step: &Step, now: &Description) -> bool {
    matches!(step, Step::CreateConsumer { config, .. } if config["deliver_policy"] == "last")
        && is_last_removed(now)
}

/// A purge that takes the last remaining message, but stops short of the last sequence, leaves
/// nats-server's file store with a `first_seq` that holds no message.
fn purges_up_to_a_removed_tail(step: &Step, now: &Description) -> bool {
    matches!(step, Step::Purge(request) if request.get("seq").is_some()) && is_last_removed(now)
}

/// A file stream that has never held a message takes sequence 0 for a deleted one, and its error
/// for that differs from a memory stream's. A purge of any such stream moves its `first_seq` from 0
/// to 1, though it removes nothing.
fn removes_from_an_unused_stream(step: &Step, now: &Description) -> bool {
    matches!(step, Step::Delete(_) | Step::Purge(_)) && now.stream["state"]["last_seq"] == 0
}

fn is_last_removed(now: &Description) -> bool {
    let state = &now.stream["state"];
    state["deleted"].as_array().is_some_and(|gone| gone.contains(&state["last_seq"]))
}

/// nats-server lists a `last_per_subject` consumer's first messages when it is created. If some of
/// them are removed it miscounts, and may skip a later one. And on an interest stream it keeps, for
/// that consumer, older messages that it will never deliver.
fn disturbs_last_per_subject(step: &Step, now: &Description) -> bool {
    let stream = &now.stream["config"];
    let has_policy = |config: &Value| config["deliver_policy"] == "last_per_subject";
    let may_remove = match step {
        Step::CreateConsumer { config, .. } => {
            return has_policy(config) && stream["retention"] == "interest";
        }
        Step::Delete(_) | Step::Purge(_) | Step::Update(_) => true,
        Step::Publish { headers, .. } => {
            let limits = ["max_msgs", "max_bytes", "max_msgs_per_subject"];
            limits.iter().any(|limit| stream[limit].as_i64() > Some(0))
                || headers.iter().any(|line| line.starts_with("Nats-Rollup"))
        }
        _ => false,
    };
    let is_behind =
        |consumer: &Value| has_policy(&consumer["config"]) && consumer["num_pending"] != 0;
    may_remove && now.consumers.iter().any(is_behind)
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
///
/// A file stream that has never held a message lists sequence 0 as deleted.
pub(super) fn hide(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("stream_seq");
            if fields.get("deleted") == Some(&json!([0])) {
                fields.remove("deleted");
                fields.remove("num_deleted");
            }
            fields.values_mut().for_each(hide);
        }
        Value::Array(items) => items.iter_mut().for_each(hide),
        _ => {}
    }
}
