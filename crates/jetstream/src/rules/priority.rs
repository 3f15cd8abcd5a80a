//! The rules for a consumer's priority groups (ADR-42).

use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, ConsumerConfig, ErrorCode, PriorityPolicy};

use super::{refuse, refuse_first};

const DEFAULT_PIN_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_GROUPS: usize = 64;
const MAX_NAME_BYTES: usize = 16;

pub(super) fn admit(config: &mut ConsumerConfig) -> Result<(), ApiError> {
    let groups = &config.priority_groups;
    if config.priority_policy == PriorityPolicy::None {
        refuse(!groups.is_empty(), ErrorCode::ConsumerPriorityGroupWithPolicyNone)?;
        let has_timeout = config.priority_timeout.is_some();
        return refuse(has_timeout, ErrorCode::ConsumerPinnedTtlWithoutPriorityPolicyNone);
    }
    refuse(config.is_push(), ErrorCode::ConsumerPushWithPriorityGroup)?;
    refuse(groups.is_empty(), ErrorCode::ConsumerPriorityPolicyWithoutGroup)?;
    for group in groups {
        refuse(group.is_empty(), ErrorCode::ConsumerEmptyGroupName)?;
        let is_plain =
            group.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_/=".contains(&byte));
        refuse(!is_plain || group.len() > MAX_NAME_BYTES, ErrorCode::ConsumerInvalidGroupName)?;
    }
    let pins = config.priority_policy == PriorityPolicy::PinnedClient;
    refuse_first(
        ErrorCode::ConsumerCreate,
        &[
            (pins && groups.len() > 1, "a consumer that pins can have only one priority group"),
            (groups.len() > MAX_GROUPS, "a consumer can have at most 64 priority groups"),
        ],
    )?;
    if pins {
        config.priority_timeout.get_or_insert(DEFAULT_PIN_TIMEOUT);
    }
    Ok(())
}
