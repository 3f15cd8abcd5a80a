//! A `permissions` block, of a user or of a cluster's routes.

use std::num::NonZeroU32;

use gnatwire_core::access::{Entry, Permissions, Responses, Rule};

use super::field::Field;
use super::quantity;
use super::table::{Key, set};
use crate::diagnostic::Problem;
use crate::syntax::Kind;

type ReadEntry = fn(&mut Field<'_>) -> Result<Entry, Problem>;

// A route imports what the other side may publish, and exports what it may subscribe to.
#[rustfmt::skip]
const KEYS: &[Key<Permissions>] = &[
    Key::served(&["publish", "pub", "import"],
        |p, f| set(&mut p.publish, rule(f, PUBLISH, subject)?)),
    Key::served(&["subscribe", "sub", "export"],
        |p, f| set(&mut p.subscribe, rule(f, SUBSCRIBE, subject_and_queue)?)),
    Key::served(&["allow_responses", "publish_allow_responses"],
        |p, f| set(&mut p.responses, responses(f)?)),
];

const PUBLISH: &[Key<Rule>] = &[
    Key::served(&["allow"], |r, f| set(&mut r.allow, allowed(f, subject))),
    Key::served(&["deny"], |r, f| set(&mut r.deny, f.each(subject))),
];

const SUBSCRIBE: &[Key<Rule>] = &[
    Key::served(&["allow"], |r, f| set(&mut r.allow, allowed(f, subject_and_queue))),
    Key::served(&["deny"], |r, f| set(&mut r.deny, f.each(subject_and_queue))),
];

// For both, zero is the default and a negative value is no limit.
const RESPONSES: &[Key<Responses>] = &[
    Key::served(&["max", "max_msgs", "max_messages", "max_responses"], |r, f| {
        match f.capacity()? {
            Some(0) => Ok(()),
            max => set(&mut r.max, max.and_then(NonZeroU32::new)),
        }
    }),
    Key::served(&["expires", "expiration", "ttl"], |r, f| {
        let expires =
            f.read("a duration, such as \"30s\"", |text| match text.strip_prefix('-') {
                Some(rest) => quantity::duration(rest).map(|_| None),
                None => quantity::duration(text).map(Some),
            })?;
        if expires.is_some_and(|time| time.is_zero()) {
            Ok(())
        } else {
            set(&mut r.expires, expires)
        }
    }),
];

pub(super) fn read(field: &mut Field<'_>) -> Result<Permissions, Problem> {
    Ok(field.fresh(KEYS)?.0)
}

/// Subjects that stand alone are the `allow` list.
fn rule(field: &mut Field<'_>, table: &[Key<Rule>], entry: ReadEntry) -> Result<Rule, Problem> {
    if field.is_block() {
        return Ok(field.fresh(table)?.0);
    }
    let mut rule = Rule::default();
    rule.allow = allowed(field, entry);
    Ok(rule)
}

fn allowed(field: &mut Field<'_>, entry: ReadEntry) -> Option<Vec<Entry>> {
    if matches!(&field.value.kind, Kind::List(values) if values.is_empty()) {
        let problem = field.problem("an empty list allows every subject, as in nats-server");
        field.report.warn(problem.help("to allow none, write { deny: \">\" }"));
        return None;
    }
    Some(field.each(entry))
}

fn subject(field: &mut Field<'_>) -> Result<Entry, Problem> {
    field.read("a subject, such as \"orders.>\"", |text| {
        text.parse().ok().filter(|entry: &Entry| entry.queue.is_none())
    })
}

fn subject_and_queue(field: &mut Field<'_>) -> Result<Entry, Problem> {
    field.read("a subject and perhaps a queue, such as \"orders.> workers\"", |text| {
        text.parse().ok()
    })
}

fn responses(field: &mut Field<'_>) -> Result<Option<Responses>, Problem> {
    if field.is_block() {
        Ok(Some(field.fresh(RESPONSES)?.0))
    } else {
        Ok(field.switch()?.then(Responses::default))
    }
}
