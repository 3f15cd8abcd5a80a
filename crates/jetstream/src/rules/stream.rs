//! The rules for a stream's settings.

use std::time::Duration;

use gnatwire_jetstream_api::{
    ApiError, Compression, Discard, DurationText, ErrorCode, PersistMode, Placement, Retention,
    StorageKind, StreamConfig,
};
use gnatwire_subject::Filter;

use super::{
    Limits, MAX_DESCRIPTION_BYTES, Named, adjust, check_name, feeds, filters, metadata, refuse,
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
    let too_short = config.max_age.is_some_and(|age| age < SHORTEST_SPAN);
    refuse_first(INVALID, &[(too_short, "max age needs to be >= 100ms")])?;
    // The streams that it copies have their own ids, which may well be the same.
    let copies = feeds::all_of(&config).next().is_some();
    if !copies || config.duplicate_window.is_some() {
        config.duplicate_window = Some(duplicate_window(&config, limits, pedantic)?);
    }
    check_policies(&config)?;
    feeds::check(&config)?;
    admit_markers(&mut config, pedantic)?;
    admit_schedules(&mut config, pedantic)?;

    if config.subjects.is_empty() && !copies {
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

/// Checks that the archive of a stream that had the config `was` may be restored with `new`.
pub(crate) fn admit_restore(was: &StreamConfig, new: &StreamConfig) -> Result<(), ApiError> {
    if was.name != new.name {
        let why =
            format!("the archive is of the stream {:?}, and a restore keeps the name", was.name);
        return Err(INVALID.with(why));
    }
    admit_update(was, new)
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
        (old.allow_msg_counter != new.allow_msg_counter, "change message counter setting"),
    ];
    // To take the mirror away promotes the stream.
    refuse(new.mirror.is_some() && new.mirror != old.mirror, ErrorCode::StreamMirrorNotUpdatable)?;
    match forbidden.iter().find(|(tried, _)| *tried) {
        Some((_, what)) => {
            Err(INVALID.with(format_args!("stream configuration update can not {what}")))
        }
        None => refuse_first(
            INVALID,
            &[
                (old.allow_msg_ttl && !new.allow_msg_ttl, "message TTL status can not be disabled"),
                (
                    old.allow_msg_schedules && !new.allow_msg_schedules,
                    "message schedules can not be disabled",
                ),
            ],
        ),
    }
}

/// The lowest API level that has every feature in use.
fn required_level(config: &StreamConfig) -> u32 {
    if config.allow_batched || feeds::all_of(config).any(|source| source.consumer.is_some()) {
        4
    } else if config.persist_mode == PersistMode::Async
        || config.allow_atomic
        || config.allow_msg_counter
        || config.allow_msg_schedules
    {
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

/// A schedule is a rollup of its subject.
fn admit_schedules(config: &mut StreamConfig, pedantic: bool) -> Result<(), ApiError> {
    if config.allow_msg_schedules && !config.sealed {
        let unrolled = "message scheduling cannot be set if roll-ups are disabled";
        refuse_first(
            INVALID,
            &[
                (config.discard == Discard::New, "message scheduling cannot use discard new"),
                (pedantic && !config.allow_rollup, unrolled),
            ],
        )?;
        (config.allow_rollup, config.deny_purge) = (true, false);
    }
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
    let in_memory = config.compression != Compression::None && config.storage != StorageKind::File;
    refuse_unsupported(INVALID, &[(in_memory, "compression of a memory stream")])
}

/// The window that was asked for, or the default cut down to the server's limit and to `max_age`.
fn duplicate_window(
    config: &StreamConfig,
    limits: &Limits,
    pedantic: bool,
) -> Result<Duration, ApiError> {
    let max_age = config.max_age.unwrap_or(Duration::MAX);
    let limit = limits.duplicate_window.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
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
    let counts = config.allow_msg_counter && config.mirror.is_none();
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
            (
                config.persist_mode == PersistMode::Async && config.allow_atomic,
                "async persist mode is not supported with atomic batch publish",
            ),
            (
                config.mirror_direct && config.mirror.is_none(),
                "stream has no mirror but does have mirror direct",
            ),
            (
                counts && config.discard == Discard::New && !config.sealed,
                "counter stream cannot use discard new",
            ),
            (
                counts && (config.allow_msg_ttl || config.subject_delete_marker_ttl.is_some()),
                "counter stream cannot use message TTLs",
            ),
            (counts && config.allow_msg_schedules, "counter stream cannot use message schedules"),
            (
                counts && config.retention != Retention::Limits,
                "counter stream can only use limits retention",
            ),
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
