//! A `mappings` block, at the top or in an account.

use gnatwire_core::accounts::{Destination, Mapping};

use super::field::{Field, Placed};
use super::table::{Key, set};
use crate::diagnostic::Problem;
use crate::syntax::Kind;

#[derive(Default)]
struct Weighted {
    subject: String,
    weight: u8,
    cluster: Option<String>,
}

const DESTINATION: &[Key<Weighted>] = &[
    Key::served(&["destination", "dest"], |d, f| set(&mut d.subject, subject(f)?)),
    Key::served(&["weight"], |d, f| set(&mut d.weight, weight(f)?)),
    Key::served(&["cluster"], |d, f| set(&mut d.cluster, f.text()?)),
];

pub(super) fn read(field: &mut Field<'_>) -> Result<Vec<Placed<Mapping>>, Problem> {
    let mut mappings = field.each_entry(|entry, field| {
        let source = entry.key.parse().map_err(|_| {
            Problem::new(
                entry.span,
                "the source of a mapping must be a subject, such as \"orders.*\"",
            )
        })?;
        let mapping = match field.value.kind {
            Kind::Text(_) => Mapping::new(source, subject(field)?),
            _ => Mapping::weighted(source, field.each(destination).into_iter().flatten()),
        };
        Ok(Placed { value: mapping, span: field.span() })
    })?;
    mappings.retain(|mapping| !mapping.value.destinations.is_empty());
    Ok(mappings)
}

/// `None` is one whose mistake has been reported.
fn destination(field: &mut Field<'_>) -> Result<Option<Destination>, Problem> {
    let (Weighted { subject, weight, cluster }, places) = field.fresh(DESTINATION)?;
    if let Some(key) = ["destination", "weight"].into_iter().find(|key| !places.contains_key(key)) {
        return Err(field.problem(format!("this needs a {key}")));
    }
    let mut destination = Destination::new(subject, weight);
    destination.cluster = cluster;
    Ok(Some(destination).filter(|destination| !destination.subject.is_empty()))
}

/// A subject that may use the wildcards of another.
pub(super) fn subject(field: &mut Field<'_>) -> Result<String, Problem> {
    let what = "a subject, such as \"orders.$1\"";
    let subject = field.read(what, |text| (!text.is_empty()).then_some(text))?;
    // An unquoted value ends at `}`. nats-server takes what is left for a literal subject.
    if subject.matches("{{").count() > subject.matches("}}").count() {
        return Err(field
            .problem("this `{{` has no `}}`")
            .help("quote a subject that has a function"));
    }
    Ok(subject.to_owned())
}

fn weight(field: &mut Field<'_>) -> Result<u8, Problem> {
    field.read("a whole percentage, from 0 to 100%", |text| {
        text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|weight| *weight <= 100)
    })
}
