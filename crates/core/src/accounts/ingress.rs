//! What happens to a message as it enters an account: mappings, and the removal of forged headers.

use bytes::Bytes;
use fastrand::Rng;
use gnatwire_proto::{Headers, MessageRef, Token};
use gnatwire_subject::{Filter, FilterMap, Transform};

use super::{Destination, Mapping, REQUEST_INFO};

const PERCENT: u32 = 100;

#[derive(Debug, Default)]
pub(crate) struct Ingress {
    mappings: FilterMap<Compiled>,
    /// The subjects that are mapped.
    pub(super) sources: Vec<Filter>,
    /// Whether any of them can match a subject that does not start with `$`.
    maps_plain_subjects: bool,
    /// The account has services that believe [`REQUEST_INFO`].
    guards_request_info: bool,
}

#[derive(Debug)]
struct Compiled {
    /// Its place in the account's list.
    order: usize,
    /// Each with its weight.
    outcomes: Vec<(u32, Transform)>,
    drops_the_rest: bool,
}

/// Where a rewritten message keeps its new parts.
#[derive(Default)]
pub(crate) struct Scratch {
    subject: Vec<u8>,
    headers: Headers,
    rng: Option<Rng>,
}

impl Ingress {
    /// For a server of `cluster`. A mapping that cannot work is left out, and explained.
    pub(super) fn new(
        mappings: &[Mapping],
        cluster: &str,
        guards_request_info: bool,
        mut explain: impl FnMut(&Filter, &str),
    ) -> Option<Self> {
        let mut ingress = Self { guards_request_info, ..Self::default() };
        for (order, mapping) in mappings.iter().enumerate() {
            let source = &mapping.source;
            match compile(order, mapping, cluster) {
                Ok(_) if ingress.mappings.get(source).is_some() => {
                    explain(source, &format!("cannot map {:?} twice", source.as_str()));
                }
                Ok(compiled) => {
                    ingress.mappings.insert(source, compiled);
                    ingress.sources.push(source.clone());
                    ingress.maps_plain_subjects |= !source.starts_with('$');
                }
                Err(problem) => {
                    explain(source, &format!("cannot map {:?}: {problem}", source.as_str()));
                }
            }
        }
        (guards_request_info || !ingress.mappings.is_empty()).then_some(ingress)
    }

    /// The message as the account is to see it, or `None` if a mapping drops it.
    pub(crate) fn admit<'a>(
        &self,
        mut message: MessageRef<'a>,
        scratch: &'a mut Scratch,
    ) -> Option<MessageRef<'a>> {
        let Scratch { subject, headers, rng } = scratch;
        if self.guards_request_info && mentions_request_info(message.headers) {
            *headers = without_request_info(message.headers);
            message.headers = headers.as_wire();
        }
        message.subject = self.map(message.subject, subject, rng)?;
        Some(message)
    }

    /// The mapped subject alone.
    pub(super) fn mapped<'a>(&self, to: Token<'a>, scratch: &'a mut Scratch) -> Option<Token<'a>> {
        self.map(to, &mut scratch.subject, &mut scratch.rng)
    }

    /// Takes from `headers` what a message of another account must not bring.
    pub(super) fn disarm(&self, headers: &mut Headers) {
        if self.guards_request_info && mentions_request_info(headers.as_wire()) {
            *headers = without_request_info(headers.as_wire());
        }
    }

    fn map<'a>(
        &self,
        subject: Token<'a>,
        out: &'a mut Vec<u8>,
        rng: &mut Option<Rng>,
    ) -> Option<Token<'a>> {
        if !self.maps_plain_subjects && !subject.starts_with(b"$") {
            return Some(subject);
        }
        let matching = self.mappings.matches(subject.as_bytes());
        let Some(mapping) = matching.min_by_key(|mapping| mapping.order) else {
            return Some(subject);
        };
        let rng = rng.get_or_insert_with(crate::random::generator);
        let mut ticket = rng.u32(..PERCENT);
        for (weight, transform) in &mapping.outcomes {
            match ticket.checked_sub(*weight) {
                Some(rest) => ticket = rest,
                None => {
                    transform.apply(&subject, || rng.u64(..), out);
                    return Token::new(out);
                }
            }
        }
        (!mapping.drops_the_rest).then_some(subject)
    }
}

fn compile(order: usize, mapping: &Mapping, cluster: &str) -> Result<Compiled, String> {
    let Mapping { source, destinations } = mapping;
    let is_source = |destination: &Destination| *source == *destination.subject;
    let has_ours = destinations.iter().any(|d| d.cluster.as_deref() == Some(cluster));
    let mut compiled = Compiled { order, outcomes: Vec::new(), drops_the_rest: false };
    for destination in destinations {
        let rivals = destinations.iter().filter(|other| other.cluster == destination.cluster);
        if rivals.clone().map(|rival| u32::from(rival.weight)).sum::<u32>() > PERCENT {
            return Err("its weights add up to more than 100".to_owned());
        } else if rivals.filter(|rival| rival.subject == destination.subject).count() > 1 {
            return Err(format!("{:?} is a destination twice", destination.subject));
        } else if destination.subject.is_empty() {
            return Err("a destination is empty".to_owned());
        }
        let text = if is_source(destination) { "" } else { &destination.subject };
        let transform = Transform::new(source, text).map_err(|error| error.to_string())?;
        if destination.cluster.as_deref() == has_ours.then_some(cluster) {
            compiled.outcomes.push((destination.weight.into(), transform));
            compiled.drops_the_rest |= is_source(destination);
        }
    }
    Ok(compiled)
}

/// Clients differ in how they read names and line ends, so this errs toward yes.
fn mentions_request_info(block: &[u8]) -> bool {
    let name = REQUEST_INFO.as_bytes();
    memchr::memchr2_iter(b'n', b'N', block)
        .any(|at| block.get(at..at + name.len()).is_some_and(|t| t.eq_ignore_ascii_case(name)))
}

/// `block`, less each field that some client could take for [`REQUEST_INFO`].
pub(super) fn without_request_info(block: &[u8]) -> Headers {
    let is_forged = |line: &[u8]| {
        line.split(|&byte| byte == b'\r').any(|field| {
            let name = field.split(|&byte| byte == b':').next().unwrap_or_default();
            mentions_request_info(name)
        })
    };
    let mut lines = block.split_inclusive(|&byte| byte == b'\n');
    let first = lines.next().filter(|line| !is_forged(line)).unwrap_or(b"NATS/1.0\r\n");
    let kept = [first].into_iter().chain(lines.filter(|line| !is_forged(line)));
    let mut headers = Headers::from_wire(kept.flatten().copied().collect::<Bytes>());
    // This ends the block properly, and leaves nothing if no field is left.
    headers.remove(REQUEST_INFO);
    headers
}
