//! What may cross a link.

use std::sync::Arc;

use gnatwire_core::access::{Entry, Rule, Screen};
use gnatwire_proto::LinkRule;
use gnatwire_subject::Filter;

/// Whether the peer is told of the interest in a filter and queue group.
pub(crate) type Asks = Arc<dyn Fn(&Filter, Option<&str>) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// The messages that the peer may be given.
    pub(crate) give: Rule,
    /// What a consumer's delivery to it may not show as its subject, if not all that `give` denies.
    pub(crate) hide: Option<Rule>,
    /// The messages that are taken from it.
    pub(crate) take: Rule,
    /// Which of our interest it is told. `None` is all.
    pub(crate) asks: Option<Asks>,
}

impl Rules {
    /// Rules that ask the peer for whatever could be taken from it.
    pub(crate) fn new(give: Rule, take: Rule) -> Self {
        let asks = screen(&take).map(|screen| {
            Arc::new(move |filter: &Filter, queue: Option<&str>| screen.overlaps(filter, queue))
                as _
        });
        Self { give, hide: None, take, asks }
    }
}

/// `rule` compiled, unless it allows everything.
pub(super) fn screen(rule: &Rule) -> Option<Screen> {
    (!rule.is_open()).then(|| Screen::new(rule))
}

/// The rule that allows just what `a` and `b` both do.
pub(crate) fn both(a: &Rule, b: &Rule) -> Rule {
    let mut rule = Rule::default();
    rule.deny = a.deny.iter().chain(&b.deny).cloned().collect();
    rule.allow = match (&a.allow, &b.allow) {
        (Some(a), Some(b)) if a != b => {
            Some(a.iter().flat_map(|a| b.iter().filter_map(|b| common_entry(a, b))).collect())
        }
        (a, b) => a.as_ref().or(b.as_ref()).cloned(),
    };
    rule
}

fn common_entry(a: &Entry, b: &Entry) -> Option<Entry> {
    let mut entry = a.clone();
    entry.filter = common(&a.filter, &b.filter)?;
    entry.queue = match (&a.queue, &b.queue) {
        (Some(a), Some(b)) => Some(common(a, b)?),
        (a, b) => a.as_ref().or(b.as_ref()).cloned(),
    };
    Some(entry)
}

/// The filter of the subjects that both match.
fn common(a: &Filter, b: &Filter) -> Option<Filter> {
    if !a.overlaps(b) {
        return None;
    }
    let (mut a, mut b, mut tokens) = (a.split('.'), b.split('.'), Vec::new());
    while let (Some(ours), Some(theirs)) = (a.next(), b.next()) {
        match (ours, theirs) {
            (">", token) => tokens.extend([token].into_iter().chain(&mut b)),
            (token, ">") => tokens.extend([token].into_iter().chain(&mut a)),
            ("*", token) | (token, _) => tokens.push(token),
        }
    }
    Filter::new(&tokens.join(".")).ok()
}

/// `rule` as an `INFO` has it.
pub(crate) fn to_wire(rule: &Rule) -> Option<LinkRule> {
    let text = |entry: &Entry| match &entry.queue {
        Some(queue) => format!("{} {queue}", entry.filter),
        None => entry.filter.to_string(),
    };
    let texts = |entries: &Vec<Entry>| entries.iter().map(text).collect();
    let wire = LinkRule::new(rule.allow.as_ref().map(texts), texts(&rule.deny));
    (wire != LinkRule::default()).then_some(wire)
}

/// A peer's rule. An entry that is no filter matches nothing, here as there.
pub(crate) fn from_wire(wire: Option<&LinkRule>) -> Rule {
    let entries = |texts: &Vec<String>| texts.iter().filter_map(|text| text.parse().ok()).collect();
    let mut rule = Rule::default();
    if let Some(wire) = wire {
        (rule.allow, rule.deny) = (wire.allow.as_ref().map(entries), entries(&wire.deny));
    }
    rule
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rule() -> impl Strategy<Value = Rule> {
        let list = || prop::collection::vec("([ab*]\\.){0,2}[ab*>]", 0..3);
        (prop::option::of(list()), list())
            .prop_map(|(allow, deny)| from_wire(Some(&LinkRule::new(allow, deny))))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn two_rules_joined_allow_what_each_does(
            a in rule(),
            b in rule(),
            subjects in prop::collection::vec("([ab]\\.){0,3}[ab]", 16),
        ) {
            let screens = [&a, &b, &both(&a, &b)].map(Screen::new);
            for subject in subjects {
                let [a, b, joined] = screens.each_ref().map(|s| s.allows(subject.as_bytes(), None));
                prop_assert_eq!(joined, a && b, "{}", subject);
            }
            prop_assert_eq!(from_wire(to_wire(&a).as_ref()), a);
        }
    }
}
