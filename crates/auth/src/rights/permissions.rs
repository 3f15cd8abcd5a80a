//! From the permissions in a JWT to the broker's.

use std::num::NonZeroU32;
use std::time::Duration;

use gnatwire_core::access::{Entry, Permissions, Responses, Rule};

use super::Template;
use crate::jwt::claims;

/// `None` if the JWT has none.
pub(crate) fn permissions(
    claimed: &claims::Permissions,
    template: Option<&Template<'_>>,
) -> Result<Option<Permissions>, String> {
    if *claimed == claims::Permissions::default() {
        return Ok(None);
    }
    let mut permissions = Permissions::default();
    permissions.publish = rule(&claimed.publish, template)?;
    permissions.subscribe = rule(&claimed.subscribe, template)?;
    permissions.responses = claimed.responses.as_ref().map(responses);
    let mut published = permissions.publish.allow.iter().flatten().chain(&permissions.publish.deny);
    if published.any(|entry| entry.queue.is_some()) {
        return Err("a publish permission names a queue".into());
    }
    Ok(Some(permissions))
}

fn rule(claimed: &claims::Rule, template: Option<&Template<'_>>) -> Result<Rule, String> {
    let mut rule = Rule::default();
    if !claimed.allow.is_empty() {
        // What cannot be worked out is not allowed, even if that leaves nothing.
        let allowed = claimed.allow.iter().filter_map(|text| entries(text, template));
        rule.allow = Some(allowed.flatten().collect());
    }
    for text in &claimed.deny {
        let denied = entries(text, template);
        rule.deny.extend(denied.ok_or_else(|| format!("cannot work out the denial of {text:?}"))?);
    }
    Ok(rule)
}

fn entries(text: &str, template: Option<&Template<'_>>) -> Option<Vec<Entry>> {
    match template {
        Some(template) => template.expand(text)?.iter().map(|text| text.parse().ok()).collect(),
        None => Some(vec![text.parse().ok()?]),
    }
}

/// Zero is the default, and a negative number no limit.
fn responses(claimed: &claims::Responses) -> Responses {
    let mut responses = Responses::default();
    if claimed.max != 0 {
        let max = super::limit(claimed.max).map(|max| max.try_into().unwrap_or(u32::MAX));
        responses.max = max.and_then(NonZeroU32::new);
    }
    if claimed.ttl != 0 {
        responses.expires = claimed.ttl.try_into().ok().map(Duration::from_nanos);
    }
    responses
}
