//! The rules for a stream's settings.

use std::time::Duration;

use gnatwire_jetstream_api::{
    ApiError, Compression, Discard, DurationText, ErrorCode, PersistMode, Placement, Retention,
    StorageKind, StreamConfig,
};
use gnatwire_subject::Filter;

use super::{
    Limits, MAX_DESCRIPTION_BYTES, Named, adjust, check_name, filters, metadata, refuse,
    refuse_first, refuse_unsupported, republish,
};

const INVALID: ErrorCode = ErrorCode::StreamInvalidConfig;
const DEFAULT_DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
const SHORTEST_SPAN: Duration = Duration::from_millis(100);
pub(crate) const MAX_REPLICAS: usize = 5;
/// Leaves half of all sequences, so that none ever overflows.
const MAX_FIRST_SEQ: u64 = i64::MAX.unsigned_abs();

/// Checks the settings of a create or update request, and fills in the defaults. Follow it with
/// [`admit_create`] or [`admit_update`].
pub(crate) fn admit(
    config: StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<StreamConfig, ApiError> {
    admit_with(check_alone, config, limits, pedantic)
}

/// As [`admit`], on a server of a cluster.
pub(crate) fn admit_in_cluster(
    config: StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<StreamConfig, ApiError> {
    admit_with(check_replicated, config, limits, pedantic)
}

fn admit_with(
    check_replicas: fn(&StreamConfig) -> Result<(), ApiError>,
    mut config: StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<StreamConfig, ApiError> {
    check_name(&config.name, Named::Stream)?;
    let required_level = required_level(&config);
    metadata::stamp(&mut config.metadata, required_level);
    check_sizes(&config)?;
    config.num_replicas = config.num_replicas.max(1);
    // Clients send an empty placement for "anywhere".
    config.placement.take_if(|placement| *placement == Placement::default());
    check_replicas(&config)?;
    check_supported(&config)?;
    config.duplicate_window = Some(duplicate_window(&config, limits, pedantic)?);
    check_policies(&config)?;
    admit_markers(&mut config, pedantic)?;

    if config.subjects.is_empty() {
        config.subjects.push(config.name.clone());
    }
    let subjects = filters::parse_all(config.subjects.iter().map(String::as_str))?;
    check_subjects(&subjects, config.no_ack)?;
    republish::admit(&mut config, &subjects, pedantic)?;

    if config.sealed {
        // Close every way by which a message could go.
        config.max_age = None;
        config.discard = Discard::New;
        config.deny_delete = true;
        config.deny_purge = true;
        config.allow_rollup = false;
    }
    Ok(config)
}

/// Checks that a new stream may have these admitted settings.
pub(crate) fn admit_create(config: &StreamConfig) -> Result<(), ApiError> {
    refuse_first(INVALID, &[(config.sealed, "stream configuration for create can not be sealed")])
}

/// Checks that a stream may go from `old` to the admitted settings `new`.
pub(crate) fn admit_update(old: &StreamConfig, new: &StreamConfig) -> Result<(), ApiError> {
    let is_queue = |config: &StreamConfig| config.retention == Retention::WorkQueue;
    let forbidden = [
        (old.name != new.name, "change the name"),
        (old.storage != new.storage, "change storage type"),
        (is_queue(old) != is_queue(new), "change retention policy to/from workqueue"),
        (old.sealed && !new.sealed, "unseal a sealed stream"),
        (old.deny_delete && !new.deny_delete, "cancel deny message deletes"),
        (old.deny_purge && !new.deny_purge, "cancel deny purge"),
        (old.persist_mode != new.persist_mode, "change persist mode"),
    ];
    match forbidden.iter().find(|(tried, _)| *tried) {
        Some((_, what)) => {
            Err(INVALID.with(format_args!("stream configuration update can not {what}")))
        }
        None => refuse_first(
            INVALID,
            &[(old.allow_msg_ttl && !new.allow_msg_ttl, "message TTL status can not be disabled")],
        ),
    }
}

/// The lowest API level that has every feature in use.
fn required_level(config: &StreamConfig) -> u32 {
    if config.persist_mode == PersistMode::Async {
        2
    } else {
        u32::from(config.allow_msg_ttl || config.subject_delete_marker_ttl.is_some())
    }
}

/// A marker is a rollup with a TTL, so a stream that leaves markers must allow both.
fn admit_markers(config: &mut StreamConfig, pedantic: bool) -> Result<(), ApiError> {
    let Some(ttl) = config.subject_delete_marker_ttl else { return Ok(()) };
    refuse_first(
        INVALID,
        &[
            (ttl.as_secs() < 1, "subject delete marker TTL must be at least 1 second"),
            (
                pedantic && !config.allow_msg_ttl,
                "subject delete marker cannot be set if message TTLs are disabled",
            ),
            (
                pedantic && !config.allow_rollup,
                "subject delete marker cannot be set if roll-ups are disabled",
            ),
        ],
    )?;
    (config.allow_msg_ttl, config.allow_rollup, config.deny_purge) = (true, true, false);
    Ok(())
}

fn check_sizes(config: &StreamConfig) -> Result<(), ApiError> {
    let complaint =
        if config.description.as_ref().is_some_and(|text| text.len() > MAX_DESCRIPTION_BYTES) {
            format!("stream description is too long, maximum allowed is {MAX_DESCRIPTION_BYTES}")
        } else if metadata::is_too_large(&config.metadata) {
            format!("stream metadata exceeds maximum size of {} bytes", metadata::MAX_BYTES)
        } else if config.num_replicas > MAX_REPLICAS {
            format!("maximum replicas is {MAX_REPLICAS}")
        } else if config.first_seq > Some(MAX_FIRST_SEQ) {
            format!("first_seq is too large, maximum allowed is {MAX_FIRST_SEQ}")
        } else {
            return Ok(());
        };
    Err(INVALID.with(complaint))
}

fn check_alone(config: &StreamConfig) -> Result<(), ApiError> {
    refuse(config.num_replicas > 1, ErrorCode::StreamReplicasNotSupported)?;
    refuse_unsupported(INVALID, &[(config.placement.is_some(), "placement")])
}

fn check_replicated(config: &StreamConfig) -> Result<(), ApiError> {
    let is_async = config.persist_mode == PersistMode::Async && config.num_replicas > 1;
    let prefers = config.placement.as_ref().is_some_and(|it| it.preferred.is_some());
    refuse_first(
        INVALID,
        &[
            (is_async, "async persist mode is not supported on replicated streams"),
            (prefers, "preferred server not permitted in placement"),
        ],
    )
}

fn check_supported(config: &StreamConfig) -> Result<(), ApiError> {
    if let Some(key) = config.metadata.keys().find(|key| key.starts_with("gnatwire.")) {
        return Err(INVALID.with(format_args!("metadata {key:?} is not a setting of a stream")));
    }
    refuse_unsupported(
        INVALID,
        &[
            (config.mirror.is_some(), "mirror"),
            (!config.sources.is_empty(), "sources"),
            (config.compression != Compression::None, "compression"),
            (config.allow_msg_counter, "allow_msg_counter"),
            (config.allow_atomic, "allow_atomic"),
            (config.allow_batched, "allow_batched"),
            (config.allow_msg_schedules, "allow_msg_schedules"),
        ],
    )
}

/// The window that was asked for, or the default cut down to the server's limit and to `max_age`.
fn duplicate_window(
    config: &StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<Duration, ApiError> {
    let max_age = config.max_age.unwrap_or(Duration::MAX);
    let limit = limits.duplicate_window.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
    refuse_first(INVALID, &[(max_age < SHORTEST_SPAN, "max age needs to be >= 100ms")])?;
    let window =
        config.duplicate_window.unwrap_or(DEFAULT_DUPLICATE_WINDOW.min(limit).min(max_age));
    if config.duplicate_window.is_none() && limit < DEFAULT_DUPLICATE_WINDOW {
        adjust(pedantic, "duplicate window limits are higher than current limits")?;
    } else if config.duplicate_window.is_none() && max_age < DEFAULT_DUPLICATE_WINDOW {
        adjust(pedantic, "duplicate window cannot be bigger than max age")?;
    }
    let over_limit =
        format!("duplicates window can not be larger then server limit of {}", DurationText(limit));
    refuse_first(
        INVALID,
        &[
            (window > max_age, "duplicates window can not be larger then max age"),
            (window > limit, &over_limit),
            (window < SHORTEST_SPAN, "duplicates window needs to be >= 100ms"),
        ],
    )?;
    Ok(window)
}

fn check_policies(config: &StreamConfig) -> Result<(), ApiError> {
    refuse_first(
        INVALID,
        &[
            (config.deny_purge && config.allow_rollup, "roll-ups require the purge permission"),
            (
                config.discard_new_per_subject && config.discard != Discard::New,
                "discard new per subject requires discard new policy to be set",
            ),
            (
                config.discard_new_per_subject && config.max_msgs_per_subject.is_none(),
                "discard new per subject requires max msgs per subject > 0",
            ),
            (
                config.persist_mode == PersistMode::Async && config.storage != StorageKind::File,
                "async persist mode is only supported on file storage",
            ),
            (config.mirror_direct, "stream has no mirror but does have mirror direct"),
        ],
    )
}

fn check_subjects(subjects: &[Filter], no_ack: bool) -> Result<(), ApiError> {
    if let Some((first, second)) = filters::find_clash(subjects, Filter::overlaps) {
        return Err(INVALID.with(format_args!("subject {first:?} overlaps with {second:?}")));
    }
    // A stream's PubAck would race with the real answer to a request that it has captured.
    for subject in subjects.iter().filter(|_| !no_ack) {
        let hears_jetstream = filters::touches(subject, &["$JS.>", "$JSC.>", "$NRG.>"])
            && !filters::is_within(subject, "$JS.EVENT.>");
        let hears_system = filters::touches(subject, &["$SYS.>"])
            && !filters::is_within(subject, "$SYS.ACCOUNT.>");
        refuse_first(
            INVALID,
            &[
                (*subject == ">", "capturing all subjects requires no-ack to be true"),
                (
                    hears_jetstream,
                    "subjects that overlap with jetstream api require no-ack to be true",
                ),
                (hears_system, "subjects that overlap with system api require no-ack to be true"),
            ],
        )?;
    }
    Ok(())
}
