//! A stream's `subject_transform` and `republish`, and the loops that they could make.

use gnatwire_jetstream_api::{ApiError, ErrorCode, StreamConfig};
use gnatwire_subject::{Filter, FilterMap, Transform};

use super::{adjust, filters};

const EVERYTHING: &str = ">";

/// A message that is stored again this many times is taken to be in a loop.
const LOOP_ROUNDS: usize = 16;

/// Checks both settings, and fills in the republish source. `subjects` are the stream's.
pub(super) fn admit(
    config: &mut StreamConfig,
    subjects: &[Filter],
    pedantic: bool,
) -> Result<(), ApiError> {
    let inbound = inbound_transform(config)?;
    let Some(republish) = &mut config.republish else { return Ok(()) };
    if republish.src.is_empty() {
        adjust(pedantic, "republish source can not be empty")?;
        republish.src = EVERYTHING.to_owned();
    }
    // "Everything, unchanged" means the transformed subjects where the transform covers the stream.
    if let (Some(transform), [subject]) = (&config.subject_transform, config.subjects.as_slice())
        && transform.src == *subject
        && !transform.dest.is_empty()
        && republish.src == EVERYTHING
        && republish.dest == EVERYTHING
    {
        adjust(pedantic, "implicit republish based on subject transform")?;
        republish.src.clone_from(&transform.dest);
        republish.dest.clone_from(&transform.dest);
    }

    let invalid = ErrorCode::StreamInvalidConfig;
    let cycle = || invalid.with("stream configuration for republish destination forms a cycle");
    if Filter::new(&republish.dest).is_ok_and(|dest| subjects.iter().any(|own| own.overlaps(&dest)))
    {
        return Err(cycle());
    }
    let outbound =
        filters::parse(&republish.src).and_then(|src| Transform::new(&src, &republish.dest).ok());
    let outbound = outbound.ok_or_else(|| {
        invalid.with(format_args!(
            "stream configuration for republish with transform from '{}' to '{}' not valid",
            republish.src, republish.dest
        ))
    })?;
    if finds_loop(subjects, inbound.as_ref(), &outbound) { Err(cycle()) } else { Ok(()) }
}

fn inbound_transform(config: &StreamConfig) -> Result<Option<Transform>, ApiError> {
    let Some(transform) = &config.subject_transform else { return Ok(None) };
    let src = if transform.src.is_empty() { EVERYTHING } else { &transform.src };
    let src = filters::parse(src).ok_or_else(|| {
        ErrorCode::StreamTransformInvalidSource.with(format_args!("invalid subject {src}"))
    })?;
    let transform = Transform::new(&src, &transform.dest);
    transform.map(Some).map_err(|error| ErrorCode::StreamTransformInvalidDestination.with(error))
}

/// Follows a sample message from each of the stream's subjects. This finds the loops that functions
/// hide from a comparison of filters, such as `a.*` to `a.$1`, unless only special tokens enter them.
fn finds_loop(subjects: &[Filter], inbound: Option<&Transform>, outbound: &Transform) -> bool {
    let mut stored = FilterMap::new();
    for subject in subjects {
        stored.insert(subject, ());
    }
    let mut transformed = Vec::new();
    subjects.iter().any(|filter| {
        let mut subject = sample(filter, inbound.unwrap_or(outbound).source());
        (0..LOOP_ROUNDS).all(|_| {
            if !inbound.is_some_and(|inbound| inbound.apply(&subject, || 0, &mut transformed)) {
                transformed.clone_from(&subject);
            }
            outbound.apply(&transformed, || 0, &mut subject)
                && stored.matches(&subject).next().is_some()
        })
    })
}

/// A subject that matches `filter`, and `also` if the two overlap.
fn sample(filter: &Filter, also: &Filter) -> Vec<u8> {
    let is_wild = |token: &str| token == "*" || token == EVERYTHING;
    let mut tokens: Vec<&str> = filter.tokens().collect();
    if filter.overlaps(also) {
        for (at, theirs) in also.tokens().enumerate() {
            match tokens.get_mut(at) {
                Some(ours) if is_wild(ours) => *ours = theirs,
                Some(_) => {}
                None => tokens.push(theirs),
            }
        }
    }
    let tokens: Vec<&str> =
        tokens.into_iter().map(|token| if is_wild(token) { "_" } else { token }).collect();
    tokens.join(".").into_bytes()
}
