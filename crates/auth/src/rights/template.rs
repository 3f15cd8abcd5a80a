//! The `{{…}}` functions in the permissions of a scoped signing key.

use crate::jwt::Claims;
use crate::jwt::claims::{Account, User};

/// The most subjects that one entry may become, as tags multiply.
const MAX_EXPANSIONS: usize = 1024;

/// What the functions stand for.
pub(crate) struct Template<'a> {
    pub(crate) user: &'a Claims<User>,
    pub(crate) account: &'a Claims<Account>,
}

impl Template<'_> {
    /// One subject for each combination of values. `None` if a function is unknown or has no value.
    pub(super) fn expand(&self, mut text: &str) -> Option<Vec<String>> {
        let mut subjects = vec![String::new()];
        while let Some((before, rest)) = text.split_once("{{") {
            let (call, after) = rest.split_once("}}")?;
            let values = self.values(call)?;
            if subjects.len().saturating_mul(values.len()) > MAX_EXPANSIONS {
                return None;
            }
            subjects = subjects
                .iter()
                .flat_map(|start| values.iter().map(move |value| format!("{start}{before}{value}")))
                .collect();
            text = after;
        }
        subjects.iter_mut().for_each(|subject| subject.push_str(text));
        Some(subjects)
    }

    fn values(&self, call: &str) -> Option<Vec<&str>> {
        let (function, argument) = call.trim().strip_suffix(')')?.split_once('(')?;
        let values = match (function.to_ascii_lowercase().as_str(), argument.trim()) {
            ("name", "") => vec![literal(&self.user.name)?],
            ("subject", "") => vec![self.user.subject.as_str()],
            ("account-name", "") => vec![literal(&self.account.name)?],
            ("account-subject", "") => vec![self.account.subject.as_str()],
            ("tag", key) => tagged(&self.user.body.tags, key),
            ("account-tag", key) => tagged(&self.account.body.tags, key),
            _ => return None,
        };
        // A space would turn the rest of the subject into a queue.
        let fits = |value: &&str| !value.is_empty() && !value.contains(char::is_whitespace);
        (!values.is_empty() && values.iter().all(fits)).then_some(values)
    }
}

/// People often choose their own names, and one called `*` must not get everybody's subjects.
fn literal(name: &str) -> Option<&str> {
    name.split('.').all(|token| token != "*" && token != ">").then_some(name)
}

fn tagged<'a>(tags: &'a [String], key: &str) -> Vec<&'a str> {
    let pairs = tags.iter().filter_map(|tag| tag.split_once(':'));
    pairs.filter(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value).collect()
}
