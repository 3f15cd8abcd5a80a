//! The rules for a consumer's settings.

use std::time::Duration;

use gnatwire_jetstream_api::{
    AckLimit, AckPolicy, ApiError, ConsumerConfig, ConsumerLimits, DeliverPolicy, DurationText,
    ErrorCode, PriorityPolicy, Retention, StreamConfig,
};
use gnatwire_subject::Filter;

use super::{
    Limits, MAX_DESCRIPTION_BYTES, Named, adjust, ceiling, check_name, filters, metadata, priority,
    refuse, refuse_first,
};

const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_ACK_PENDING: u64 = 1000;
const DEFAULT_MAX_WAITING: u64 = 512;
const DEFAULT_INACTIVE_THRESHOLD: Duration = Duration::from_secs(5);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(100);
const FLOW_CONTROL_HEARTBEAT: Duration = Duration::from_secs(1);
const SHORTEST_MAX_EXPIRES: Duration = Duration::from_millis(1);

/// Checks the settings of a consumer of `stream`, and fills in the defaults. `name` becomes the
/// durable name if there is one, and otherwise stays as it is.
pub(crate) fn admit(
    mut config: ConsumerConfig,
    stream: &StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<ConsumerConfig, ApiError> {
    admit_names(&mut config)?;
    // It is a minimum: a consumer has the replicas of its stream.
    let too_many = config.num_replicas > stream.num_replicas.max(1);
    refuse(too_many && stream.num_replicas <= 1, ErrorCode::StreamReplicasNotSupported)?;
    refuse(too_many, ErrorCode::ConsumerReplicasExceedsStream)?;
    refuse(config.direct && !config.is_push(), ErrorCode::ConsumerDirectRequiresPush)?;
    refuse(config.direct && config.is_durable(), ErrorCode::ConsumerDirectRequiresEphemeral)?;
    priority::admit(&mut config)?;
    admit_acks_by_flow_control(&mut config)?;
    refresh_metadata(&mut config);
    inherit(&mut config, stream, limits, pedantic)?;
    fill_defaults(&mut config, limits);

    match &config.deliver_subject {
        Some(subject) => check_push(&config, subject, stream)?,
        None => check_pull(&config, limits)?,
    }
    check_acks(&config)?;
    check_ceilings(&config, stream, limits)?;
    check_filters(&config)?;
    check_start(&config)?;
    if stream.retention == Retention::WorkQueue && !config.direct {
        check_work_queue(&config)?;
    }
    Ok(config)
}

/// Checks that a consumer may go from `old` to the admitted settings `new`.
pub(crate) fn admit_update(old: &ConsumerConfig, new: &ConsumerConfig) -> Result<(), ApiError> {
    refuse_first(
        ErrorCode::ConsumerCreate,
        &[
            (old.deliver_policy != new.deliver_policy, "deliver policy can not be updated"),
            (old.mem_storage != new.mem_storage, "storage type can not be updated"),
            (old.opt_start_seq != new.opt_start_seq, "start sequence can not be updated"),
            (old.opt_start_time != new.opt_start_time, "start time can not be updated"),
            (old.ack_policy != new.ack_policy, "ack policy can not be updated"),
            (old.replay_policy != new.replay_policy, "replay policy can not be updated"),
            (old.idle_heartbeat != new.idle_heartbeat, "heart beats can not be updated"),
            (old.flow_control != new.flow_control, "flow control can not be updated"),
            (!old.is_push() && new.is_push(), "can not update pull consumer to push based"),
            (old.is_push() && !new.is_push(), "can not update push consumer to pull based"),
            (old.max_waiting != new.max_waiting, "max waiting can not be updated"),
        ],
    )
}

/// Brings the server's metadata up to date. Call it after changing `pause_until`.
pub(crate) fn refresh_metadata(config: &mut ConsumerConfig) {
    let level = match config.ack_policy {
        AckPolicy::FlowControl => 4,
        _ => {
            (config.pause_until.is_some() || config.priority_policy != PriorityPolicy::None).into()
        }
    };
    metadata::stamp(&mut config.metadata, level);
}

/// Turns what another stream asks for into a durable consumer, which keeps a work queue's or an
/// interest stream's messages until that stream has stored them (ADR-60).
pub(crate) fn make_reliable(config: &mut ConsumerConfig) {
    (config.durable_name, config.direct, config.mem_storage) = (config.name.clone(), false, false);
    (config.ack_policy, config.ack_wait, config.max_deliver) = (AckPolicy::FlowControl, None, None);
    config.inactive_threshold = None;
}

fn is_reliable_feed(config: &ConsumerConfig) -> bool {
    config.sourcing && config.ack_policy == AckPolicy::FlowControl
}

/// The stream's limits on a consumer. One that feeds another stream has to outlast an outage.
pub(crate) fn limits_for(config: &ConsumerConfig, stream: &StreamConfig) -> ConsumerLimits {
    let mut limits = stream.consumer_limits.clone();
    limits.inactive_threshold.take_if(|_| config.direct || is_reliable_feed(config));
    limits
}

fn admit_names(config: &mut ConsumerConfig) -> Result<(), ApiError> {
    let Some(durable) = &config.durable_name else {
        return config.name.iter().try_for_each(|name| check_name(name, Named::Consumer));
    };
    check_name(durable, Named::Durable)?;
    let name = config.name.get_or_insert_with(|| durable.clone());
    refuse(name != durable, ErrorCode::ConsumerCreateDurableAndNameMismatch)
}

fn admit_acks_by_flow_control(config: &mut ConsumerConfig) -> Result<(), ApiError> {
    if config.ack_policy != AckPolicy::FlowControl {
        return Ok(());
    }
    refuse(!config.is_push(), ErrorCode::ConsumerAckFlowControlRequiresPush)?;
    let is_unlimited = config.max_ack_pending == AckLimit::Unlimited;
    refuse(is_unlimited, ErrorCode::ConsumerAckFlowControlRequiresMaxAckPending)?;
    let waits = config.ack_wait.is_some() || !config.backoff.is_empty();
    refuse(waits, ErrorCode::ConsumerAckFlowControlRequiresNoAckWait)?;
    refuse(config.max_deliver.is_some(), ErrorCode::ConsumerAckFlowControlRequiresNoMaxDeliver)?;
    (config.flow_control, config.idle_heartbeat) = (true, Some(FLOW_CONTROL_HEARTBEAT));
    Ok(())
}

/// Fills in what follows from other settings, the stream's or the server's.
fn inherit(
    config: &mut ConsumerConfig,
    stream: &StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<(), ApiError> {
    let of_stream = limits_for(config, stream);
    if let Some(&first) = config.backoff.first() {
        if first != config.ack_wait.unwrap_or_default() {
            adjust(pedantic, "first backoff value has to equal batch AckWait")?;
        }
        config.ack_wait = Some(first).filter(|wait| !wait.is_zero());
    }
    // A push consumer without acks may not have this limit, and ordered consumers are of that kind.
    if let Some(max) = of_stream.max_ack_pending
        && config.max_ack_pending == AckLimit::Unset
        && !(config.is_push() && config.ack_policy == AckPolicy::None)
    {
        adjust(pedantic, "max_ack_pending must be set if it's configured in stream limits")?;
        config.max_ack_pending = AckLimit::Max(max);
    }
    if let (None, Some(max)) = (config.inactive_threshold, of_stream.inactive_threshold) {
        adjust(pedantic, "inactive_threshold must be set if it's configured in stream limits")?;
        config.inactive_threshold = Some(max);
    }
    if let (None, Some(max), false) =
        (config.max_batch, ceiling(limits.max_request_batch), config.is_push())
    {
        adjust(pedantic, "max_request_batch must be set if it's JetStream limits are set")?;
        config.max_batch = Some(max);
    }
    Ok(())
}

fn fill_defaults(config: &mut ConsumerConfig, limits: &Limits) {
    if config.ack_policy != AckPolicy::None {
        if config.backoff.is_empty() && config.ack_policy != AckPolicy::FlowControl {
            config.ack_wait.get_or_insert(DEFAULT_ACK_WAIT);
        }
        if config.max_ack_pending == AckLimit::Unset {
            let limit = ceiling(limits.max_ack_pending).unwrap_or(u64::MAX);
            config.max_ack_pending = AckLimit::Max(DEFAULT_MAX_ACK_PENDING.min(limit));
        }
    }
    if !config.is_push() {
        config.max_waiting.get_or_insert(DEFAULT_MAX_WAITING);
    }
    if !config.is_durable() {
        config.inactive_threshold.get_or_insert(DEFAULT_INACTIVE_THRESHOLD);
    }
}

fn check_push(
    config: &ConsumerConfig,
    subject: &str,
    stream: &StreamConfig,
) -> Result<(), ApiError> {
    let has_wildcard = subject.split('.').any(|token| token == "*" || token == ">");
    refuse(has_wildcard, ErrorCode::ConsumerDeliverToWildcards)?;
    let subject = filters::parse(subject).filter(|subject| !is_reserved(subject));
    let subject = subject.ok_or(ErrorCode::ConsumerInvalidDeliverSubject)?;
    let is_stored =
        stream.subjects.iter().any(|own| Filter::new(own).is_ok_and(|own| own.matches(&subject)));
    refuse(is_stored, ErrorCode::ConsumerDeliverCycle)?;
    refuse(config.max_waiting.is_some(), ErrorCode::ConsumerPushMaxWaiting)?;
    refuse(
        config.max_ack_pending.get().is_some() && config.ack_policy == AckPolicy::None,
        ErrorCode::ConsumerMaxPendingAckPolicyRequired,
    )?;
    match config.idle_heartbeat {
        Some(beat) => refuse(beat < SHORTEST_HEARTBEAT, ErrorCode::ConsumerSmallHeartbeat),
        None => refuse(config.flow_control, ErrorCode::ConsumerWithFlowControlNeedsHeartbeats),
    }
}

/// Whether the server itself listens on `subject`, and would take a delivery for a request or reply.
fn is_reserved(subject: &str) -> bool {
    let mut tokens = subject.split('.');
    matches!(
        (tokens.next(), tokens.next(), tokens.next()),
        (Some("$JS"), Some("API" | "ACK" | "FC" | "EVENT" | "SNAPSHOT"), _)
            | (Some("$JS"), _, Some("API"))
            | (Some("_R_" | "_GR_" | "$GR"), Some(_), _)
    )
}

fn check_pull(config: &ConsumerConfig, limits: &Limits) -> Result<(), ApiError> {
    refuse(config.rate_limit_bps.is_some(), ErrorCode::ConsumerPullWithRateLimit)?;
    refuse(config.idle_heartbeat.is_some(), ErrorCode::ConsumerHeartbeatRequiresPush)?;
    refuse(config.flow_control, ErrorCode::ConsumerFlowControlRequiresPush)?;
    refuse(
        config.max_expires.is_some_and(|wait| wait < SHORTEST_MAX_EXPIRES),
        ErrorCode::ConsumerMaxRequestExpiresTooSmall,
    )?;
    match ceiling(limits.max_request_batch) {
        Some(max) if config.max_batch > Some(max) => {
            Err(ErrorCode::ConsumerMaxRequestBatchExceeded.with(max))
        }
        _ => Ok(()),
    }
}

fn check_acks(config: &ConsumerConfig) -> Result<(), ApiError> {
    let waits = config.backoff.len() as u64;
    refuse(
        config.max_deliver.is_some_and(|max| waits > max),
        ErrorCode::ConsumerMaxDeliverBackoff,
    )?;
    match (&config.sample_freq, config.sample_percent()) {
        (Some(text), None) => {
            Err(ErrorCode::ConsumerInvalidSampling
                .with(format_args!("{text:?} is not a percentage")))
        }
        _ => Ok(()),
    }
}

fn check_ceilings(
    config: &ConsumerConfig,
    stream: &StreamConfig,
    limits: &Limits,
) -> Result<(), ApiError> {
    let of_stream = limits_for(config, stream);
    let ack_ceilings = [ceiling(limits.max_ack_pending), of_stream.max_ack_pending];
    if let Some(max) =
        ack_ceilings.into_iter().flatten().find(|&max| config.max_ack_pending.get() > Some(max))
    {
        return Err(ErrorCode::ConsumerMaxPendingAckExcess.with(max));
    }
    if let Some(max) = of_stream.inactive_threshold
        && config.inactive_threshold > Some(max)
    {
        return Err(ErrorCode::ConsumerInactiveThresholdExcess.with(DurationText(max)));
    }
    if config.description.as_ref().is_some_and(|text| text.len() > MAX_DESCRIPTION_BYTES) {
        return Err(ErrorCode::ConsumerDescriptionTooLong.with(MAX_DESCRIPTION_BYTES));
    }
    if metadata::is_too_large(&config.metadata) {
        return Err(ErrorCode::ConsumerMetadataLength
            .with(format_args!("{}KB", metadata::MAX_BYTES / 1024)));
    }
    Ok(())
}

fn check_filters(config: &ConsumerConfig) -> Result<(), ApiError> {
    refuse(
        config.filter_subject.is_some() && !config.filter_subjects.is_empty(),
        ErrorCode::ConsumerDuplicateFilterSubjects,
    )?;
    refuse(config.filters().any(str::is_empty), ErrorCode::ConsumerEmptyFilter)?;
    // Filters may overlap in part. Only one that adds nothing to another is refused.
    let covers = |a: &Filter, b: &Filter| a.is_subset_of(b) || b.is_subset_of(a);
    let all = filters::parse_all(config.filters())?;
    refuse(
        filters::find_clash(&all, covers).is_some(),
        ErrorCode::ConsumerOverlappingSubjectFilters,
    )
}

fn check_start(config: &ConsumerConfig) -> Result<(), ApiError> {
    let policy = config.deliver_policy;
    let (has_seq, has_time) = (config.opt_start_seq.is_some(), config.opt_start_time.is_some());
    let complaint = match policy {
        DeliverPolicy::ByStartSequence if !has_seq => "start sequence is not set",
        DeliverPolicy::ByStartTime if !has_time => "start time is not set",
        _ if has_seq && policy != DeliverPolicy::ByStartSequence => "start sequence is also set",
        _ if has_time && policy != DeliverPolicy::ByStartTime => "start time is also set",
        DeliverPolicy::LastPerSubject if config.filters().next().is_none() => {
            "filter subject is not set"
        }
        _ => return Ok(()),
    };
    let policy = policy.as_str().replace('_', " ");
    Err(ErrorCode::ConsumerInvalidPolicy.with(format_args!(
        "consumer delivery policy is deliver {policy}, but optional {complaint}"
    )))
}

fn check_work_queue(config: &ConsumerConfig) -> Result<(), ApiError> {
    refuse(
        !config.is_push() && config.ack_policy == AckPolicy::None,
        ErrorCode::ConsumerPullRequiresAck,
    )?;
    refuse(
        !matches!(config.ack_policy, AckPolicy::Explicit | AckPolicy::FlowControl),
        ErrorCode::ConsumerWorkQueueRequiresExplicitAck,
    )?;
    refuse(
        config.deliver_policy != DeliverPolicy::All && !is_reliable_feed(config),
        ErrorCode::ConsumerWorkQueueConsumerNotDeliverAll,
    )
}
