//! The rules for a stream's `mirror` and `sources`.

use std::collections::BTreeSet;

use gnatwire_jetstream_api::{ApiError, ErrorCode, StreamConfig, StreamSource};
use gnatwire_subject::{Filter, Transform};

use super::{Named, check_name, filters, refuse, refuse_first};

pub(crate) const MAX_SOURCES: usize = 4096;
const INVALID: ErrorCode = ErrorCode::StreamInvalidConfig;

/// nats-server has two errors for each fault.
struct Errors {
    name: ErrorCode,
    both_filters: ErrorCode,
    filter: ErrorCode,
    destination: ErrorCode,
    overlap: ErrorCode,
    consumer: ErrorCode,
}

const FOR_MIRROR: Errors = Errors {
    name: ErrorCode::MirrorInvalidStreamName,
    both_filters: ErrorCode::MirrorMultipleFiltersNotAllowed,
    filter: ErrorCode::MirrorInvalidSubjectFilter,
    destination: ErrorCode::MirrorInvalidTransformDestination,
    overlap: ErrorCode::MirrorOverlappingSubjectFilters,
    consumer: ErrorCode::MirrorDurableConsumerConfigInvalid,
};

const FOR_SOURCE: Errors = Errors {
    name: ErrorCode::SourceInvalidStreamName,
    both_filters: ErrorCode::SourceMultipleFiltersNotAllowed,
    filter: ErrorCode::SourceInvalidSubjectFilter,
    destination: ErrorCode::SourceInvalidTransformDestination,
    overlap: ErrorCode::SourceOverlappingSubjectFilters,
    consumer: ErrorCode::SourceDurableConsumerConfigInvalid,
};

/// Each filter of `source` with what it is renamed to. `>` stands for "all" and for "as it is".
pub(crate) fn renamings(source: &StreamSource) -> Vec<(&str, &str)> {
    fn or_all(text: &str) -> &str {
        if text.is_empty() { ">" } else { text }
    }
    match &source.subject_transforms[..] {
        [] => vec![(source.filter_subject.as_deref().unwrap_or(">"), ">")],
        several => several.iter().map(|it| (or_all(&it.src), or_all(&it.dest))).collect(),
    }
}

/// What stands for `$JS.API` where `source` is, if that is elsewhere.
pub(crate) fn api_prefix(source: &StreamSource) -> Option<&str> {
    source.external.as_ref().map(|it| it.api.as_str()).filter(|api| !api.is_empty())
}

pub(crate) fn all_of(config: &StreamConfig) -> impl Iterator<Item = &StreamSource> {
    config.mirror.iter().chain(&config.sources)
}

pub(super) fn check(config: &StreamConfig) -> Result<(), ApiError> {
    if let Some(mirror) = &config.mirror {
        check_mirror(config)?;
        check_one(mirror, config, &FOR_MIRROR)?;
    }
    let scheduled = config.allow_msg_schedules && !config.sources.is_empty();
    refuse(scheduled, ErrorCode::SourceWithMsgSchedules)?;
    if config.sources.len() > MAX_SOURCES {
        return Err(
            INVALID.with(format_args!("too many sources, maximum allowed is {MAX_SOURCES}"))
        );
    }
    let (mut seen, mut consumers, mut targets) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for source in &config.sources {
        check_one(source, config, &FOR_SOURCE)?;
        let (place, consumer) = ((&source.name, api_prefix(source)), source.consumer.as_ref());
        if let Some(consumer) = consumer {
            let is_new = consumers.insert((place, &consumer.name))
                && targets.insert(&consumer.deliver_subject);
            refuse(!is_new, ErrorCode::SourceDurableConsumerDuplicateDetected)?;
        }
        let is_new = seen.insert((place, renamings(source), consumer.map(|it| &it.name)));
        refuse(!is_new, ErrorCode::SourceDuplicateDetected)?;
    }
    Ok(())
}

fn check_mirror(config: &StreamConfig) -> Result<(), ApiError> {
    refuse(config.first_seq.is_some(), ErrorCode::MirrorWithFirstSeq)?;
    refuse(!config.subjects.is_empty(), ErrorCode::MirrorWithSubjects)?;
    refuse(!config.sources.is_empty(), ErrorCode::MirrorWithSources)?;
    refuse(config.allow_msg_counter, ErrorCode::MirrorWithCounters)?;
    refuse(config.allow_atomic, ErrorCode::MirrorWithAtomicPublish)?;
    refuse(config.allow_batched, ErrorCode::MirrorWithBatchPublish)?;
    refuse(config.allow_msg_schedules, ErrorCode::MirrorWithMsgSchedules)?;
    let has_markers = config.subject_delete_marker_ttl.is_some();
    refuse_first(INVALID, &[(has_markers, "subject delete markers forbidden on mirrors")])
}

fn check_one(
    source: &StreamSource,
    config: &StreamConfig,
    errors: &Errors,
) -> Result<(), ApiError> {
    check_name(&source.name, Named::Stream).map_err(|_| errors.name)?;
    let is_filtered = source.filter_subject.is_some();
    refuse(is_filtered && !source.subject_transforms.is_empty(), errors.both_filters)?;
    let mut all = Vec::new();
    for (src, dest) in renamings(source) {
        let invalid = || errors.filter.with(format_args!("invalid subject {src}"));
        let filter = all.push_mut(filters::parse(src).ok_or_else(invalid)?);
        if dest != ">" {
            Transform::new(filter, dest).map_err(|error| errors.destination.with(error))?;
        }
    }
    filters::parse_all(all.iter().map(|filter| filter.as_str()))?;
    let covers = |a: &Filter, b: &Filter| a.is_subset_of(b) || b.is_subset_of(a);
    refuse(filters::find_clash(&all, covers).is_some(), errors.overlap)?;
    let starts = [source.opt_start_seq.is_some(), source.opt_start_time.is_some()];
    let twice = "a source can not have both start seq and start time configured";
    refuse(starts == [true; 2] && config.mirror.is_some(), ErrorCode::MirrorWithStartSeqAndTime)?;
    refuse_first(INVALID, &[(starts == [true; 2], twice)])?;

    let mut delivers_to = None;
    if let Some(consumer) = &source.consumer {
        let is_named = consumer.name.iter().any(|name| check_name(name, Named::Durable).is_ok());
        delivers_to = consumer.deliver_subject.as_deref().and_then(literal);
        let is_whole = is_named && delivers_to.is_some();
        refuse(!is_whole || is_filtered || starts.contains(&true), errors.consumer)?;
    }
    if let Some(api) = api_prefix(source) {
        let why = format_args!(
            "stream external api prefix {api:?} must be a valid subject without wildcards"
        );
        let prefix = literal(api).ok_or_else(|| INVALID.with(why))?;
        // A feed's requests are bound by no permission, and must not be taken for anything else.
        let reserved =
            ["$JS.API", "$JS.API.>", "$JS.*.API.>", "$JS.ACK.>", "$JS.FC.>", "$NRG.>", "$SYS.>"];
        if filters::touches(&prefix, &reserved)
            || matches!(api, "$JS.ACK" | "$JS.FC" | "$NRG" | "$SYS")
        {
            return Err(ErrorCode::StreamExternalApiOverlap.with(api));
        }
    }
    if let Some(prefix) = source.external.as_ref().map(|it| &it.deliver).filter(|it| !it.is_empty())
    {
        literal(prefix).ok_or_else(|| ErrorCode::StreamInvalidExternalDeliverySubj.with(prefix))?;
        delivers_to = delivers_to.or_else(|| filters::parse(&format!("{prefix}.*.*")));
    }
    let delivers_to = delivers_to.as_ref().map_or("$JS.S.*", |filter| filter.as_str());
    let mut own = config.subjects.iter().filter_map(|subject| filters::parse(subject));
    let twice = "the stream's subjects cover those that a source is delivered on";
    refuse_first(INVALID, &[(own.any(|own| filters::touches(&own, &[delivers_to])), twice)])
}

fn literal(text: &str) -> Option<Filter> {
    filters::parse(text).filter(Filter::is_literal)
}

/// Checks that no message could come back to `config` through the account's `other` streams. Two
/// streams may source each other, if each takes other subjects than it gives.
pub(crate) fn check_no_cycle<'a>(
    config: &'a StreamConfig,
    other: impl Fn(&str) -> Option<&'a StreamConfig>,
) -> Result<(), ApiError> {
    let find = |name: &str| if name == config.name { Some(config) } else { other(name) };
    let local = |stream: &'a StreamConfig| {
        all_of(stream).enumerate().filter(|(_, source)| api_prefix(source).is_none())
    };
    for (start, first) in local(config) {
        let (mut seen, mut ahead) = (BTreeSet::new(), vec![first]);
        while let Some(reader) = ahead.pop() {
            let Some(stream) = find(&reader.name) else { continue };
            for (at, writer) in local(stream).filter(|(_, it)| passes(stream, it, reader)) {
                if stream.name == config.name && at == start {
                    return Err(INVALID.with("detected cycle"));
                } else if seen.insert((&stream.name, at)) {
                    ahead.push(writer);
                }
            }
        }
        refuse_first(INVALID, &[(first.name == config.name, "detected cycle")])?;
    }
    Ok(())
}

/// Whether `reader` may take from `stream` what `writer` has brought there.
fn passes(stream: &StreamConfig, writer: &StreamSource, reader: &StreamSource) -> bool {
    let taken: Vec<_> = renamings(reader).into_iter().map(|(filter, _)| filter).collect();
    let is_taken = |(src, dest): (&str, &str)| {
        let given = if dest == ">" { src } else { dest };
        // A function may stand for any number of tokens.
        let fixed =
            given.split('.').take_while(|token| given == src || !token.contains(['{', '$']));
        let mut tokens: Vec<_> = fixed.collect();
        tokens.extend((tokens.len() < given.split('.').count()).then_some(">"));
        filters::parse(&tokens.join(".")).is_none_or(|given| filters::touches(&given, &taken))
    };
    stream.subject_transform.is_some() || renamings(writer).into_iter().any(is_taken)
}
