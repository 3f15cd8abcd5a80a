//! The settings that nats-server lacks. They travel as `gnatwire.*` metadata, so any client can set them.

use std::fmt::Display;

use gnatwire_jetstream_api::{AckPolicy, ApiError, ConsumerConfig, ErrorCode, StreamConfig};
use gnatwire_subject::Filter;

use super::limits::{MAX_KEY_POSITION, MAX_PREFIX_BYTES};
use super::settings::Settings;

const NAMESPACE: &str = "gnatwire.";
const DEAD_LETTER: &str = "gnatwire.dead_letter";
const ORDER_BY: &str = "gnatwire.order_by";

/// What part of a subject is its key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum OrderBy {
    Subject,
    /// Positions from 0, ascending.
    Tokens(Vec<usize>),
}

impl OrderBy {
    fn parse(text: &str) -> Option<Self> {
        if text == "subject" {
            return Some(Self::Subject);
        }
        let position = |text: &str| {
            let digits = Some(text.trim()).filter(|t| t.bytes().all(|b| b.is_ascii_digit()))?;
            digits.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < MAX_KEY_POSITION)
        };
        let mut positions = text.split(',').map(position).collect::<Option<Vec<_>>>()?;
        positions.sort_unstable();
        positions.is_sorted_by(|a, b| a < b).then_some(Self::Tokens(positions))
    }

    /// Makes `key` that of `subject`. A token that it lacks counts as empty.
    pub(super) fn key(&self, subject: &[u8], key: &mut Vec<u8>) {
        key.clear();
        let Self::Tokens(positions) = self else { return key.extend_from_slice(subject) };
        let (mut tokens, mut next) = (subject.split(|&byte| byte == b'.'), 0);
        for &position in positions {
            key.extend_from_slice(tokens.nth(position - next).unwrap_or_default());
            key.push(b'.');
            next = position + 1;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Extensions {
    /// What stands before a dead letter's subject.
    pub dead_letter: Option<String>,
    pub order_by: Option<OrderBy>,
}

fn refusal(key: &str, why: impl Display) -> ApiError {
    ErrorCode::ConsumerCreate.with(format_args!("metadata {key:?} {why}"))
}

impl Extensions {
    pub(super) fn read(config: &ConsumerConfig) -> Result<Self, ApiError> {
        let is_ours = |key: &str| {
            key.get(..NAMESPACE.len()).is_some_and(|start| start.eq_ignore_ascii_case(NAMESPACE))
        };
        let mut extensions = Self::default();
        for (key, value) in config.metadata.iter().filter(|(key, _)| is_ours(key)) {
            match key.as_str() {
                DEAD_LETTER => extensions.dead_letter = Some(read_prefix(value)?),
                ORDER_BY => {
                    let form = "must be \"subject\", or different token positions such as \"2\" or \"2,3\"";
                    let refuse =
                        || refusal(key, format_args!("{form}, from 1 to {MAX_KEY_POSITION}"));
                    extensions.order_by = Some(OrderBy::parse(value).ok_or_else(refuse)?);
                }
                _ => {
                    let why = format_args!("is unknown: there are {DEAD_LETTER} and {ORDER_BY}");
                    return Err(refusal(key, why));
                }
            }
            if config.ack_policy != AckPolicy::Explicit {
                return Err(refusal(key, "needs ack_policy explicit"));
            }
        }
        Ok(extensions)
    }

    pub(super) fn is_any_on(&self) -> bool {
        self.dead_letter.is_some() || self.order_by.is_some()
    }

    pub(super) fn check_update(&self, new: &Self) -> Result<(), ApiError> {
        // Under another key, several messages of one key might be in flight already.
        if self.order_by == new.order_by {
            Ok(())
        } else {
            Err(refusal(ORDER_BY, "can not be updated"))
        }
    }
}

fn read_prefix(text: &str) -> Result<String, ApiError> {
    let first = text.split('.').next().unwrap_or_default();
    if text.len() > MAX_PREFIX_BYTES || !Filter::new(text).is_ok_and(|prefix| prefix.is_literal()) {
        let why = format_args!(
            "must be a subject without wildcards, of at most {MAX_PREFIX_BYTES} bytes"
        );
        Err(refusal(DEAD_LETTER, why))
    } else if first.starts_with('$') || matches!(first, "_R_" | "_GR_") {
        // The server would take a letter for a request.
        Err(refusal(DEAD_LETTER, format_args!("may not start with the reserved token {first:?}")))
    } else {
        Ok(text.to_owned())
    }
}

impl Settings {
    /// Refuses a prefix whose letters `stream` would give back to this consumer.
    pub(super) fn check_letter_cycle(&self, stream: &StreamConfig) -> Result<(), String> {
        let Some(prefix) = &self.extensions.dead_letter else { return Ok(()) };
        let captured: Vec<_> = stream.subjects.iter().filter_map(|s| Filter::new(s).ok()).collect();
        let transform = stream.subject_transform.as_ref();
        let read: Vec<&str> = match (&self.filters[..], transform) {
            ([], Some(_)) => vec![">"],
            ([], None) => stream.subjects.iter().map(String::as_str).collect(),
            (filters, _) => filters.iter().map(|filter| filter.as_str()).collect(),
        };
        let may_rename = |letters: &Filter| {
            transform.is_some_and(|t| Filter::new(&t.src).map_or(true, |src| src.overlaps(letters)))
        };
        let returns = |letters: Filter| {
            captured.iter().any(|subject| subject.overlaps(&letters))
                && (self.overlaps(&letters) || may_rename(&letters))
        };
        if read.iter().filter_map(|read| Filter::new(&format!("{prefix}.{read}")).ok()).any(returns)
        {
            return Err(format!(
                "metadata {DEAD_LETTER:?} is {prefix:?}, which the consumer itself would read"
            ));
        }
        Ok(())
    }
}
