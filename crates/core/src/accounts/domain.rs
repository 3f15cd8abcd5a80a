//! The prefix under which a JetStream domain is reached.

use gnatwire_subject::Filter;

use super::Mapping;

const API: [&str; 7] =
    ["INFO", "STREAM.>", "CONSUMER.>", "DIRECT.>", "META.>", "SERVER.>", "ACCOUNT.>"];
const BUCKETS: [&str; 2] = ["$KV.>", "$OBJ.>"];

/// An account's `own` mappings, and after them those that take the prefix of `domain` off.
pub(super) fn with_domain(own: &[Mapping], domain: Option<&str>) -> Vec<Mapping> {
    let mut all = own.to_vec();
    let Some(domain) = domain else { return all };
    let api = API.map(|rest| (rest, format!("$JS.API.{rest}")));
    for (rest, to) in api.into_iter().chain(BUCKETS.map(|rest| (rest, rest.to_owned()))) {
        let source = Filter::new(&format!("$JS.{domain}.API.{rest}")).ok();
        let source = source.filter(|source| own.iter().all(|it| it.source != *source));
        all.extend(source.map(|source| Mapping::new(source, to)));
    }
    all
}
