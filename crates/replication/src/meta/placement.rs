//! Choosing the servers for a stream's replicas.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gnatwire_jetstream_api::{ApiError, ErrorCode};

use super::record::lists;

/// A server with this tag is given no replica.
const EXCLUDED: &str = "!jetstream";

/// A member of the metadata group.
#[derive(Debug, Clone, Default)]
pub(super) struct Candidate {
    pub name: String,
    pub cluster: String,
    pub tags: Vec<String>,
    pub is_alive: bool,
    /// What is neither used nor reserved of the kind of storage in question, if that is known.
    pub free: Option<u64>,
    /// How many replicas it has, and how many streams it is meant to lead.
    pub replicas: usize,
    pub leads: usize,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Needs<'a> {
    pub count: usize,
    /// Servers that are among them whatever they are like.
    pub keep: Vec<String>,
    /// Servers that are not.
    pub shun: Option<&'a str>,
    /// The cluster that they must be in, and the one that is tried first if any will do.
    pub cluster: Option<&'a str>,
    pub home: &'a str,
    /// Tags that each must have, or with `!` before one, must not.
    pub tags: Vec<String>,
    pub unique_tag: Option<&'a str>,
    pub bytes: u64,
    /// Whether servers that are down may make up a minority.
    pub takes_offline: bool,
}

/// Why servers were passed over.
#[derive(Default)]
struct Objections {
    offline: bool,
    excluded: bool,
    tags: BTreeSet<String>,
    full: bool,
    not_unique: bool,
}

impl Candidate {
    /// The first of the `wanted` tags that it does not satisfy.
    pub(super) fn unmatched<'a>(&self, wanted: &'a [String]) -> Option<&'a String> {
        wanted.iter().find(|tag| {
            let tag = tag.trim().to_lowercase();
            match tag.strip_prefix('!') {
                Some(unwanted) => lists(&self.tags, unwanted),
                None => !lists(&self.tags, &tag),
            }
        })
    }

    fn tag_with(&self, prefix: &str) -> Option<&String> {
        self.tags.iter().find(|tag| tag.starts_with(prefix))
    }
}

/// The servers for a stream, all in one cluster: those that it keeps, and then the least loaded.
pub(super) fn choose(all: &[Candidate], needs: &Needs<'_>) -> Result<Vec<String>, ApiError> {
    let kept = all.iter().find(|it| needs.keep.contains(&it.name)).map(|it| it.cluster.as_str());
    let mut clusters: Vec<_> = match kept.or(needs.cluster) {
        Some(only) => vec![only],
        None => all.iter().map(|it| it.cluster.as_str()).collect(),
    };
    clusters.sort_by_key(|&cluster| (cluster != needs.home, cluster));
    clusters.dedup();
    let mut objections = Objections::default();
    let chosen = clusters.into_iter().find_map(|it| choose_in(all, it, needs, &mut objections));
    chosen.ok_or_else(|| objections.into_error())
}

fn choose_in(
    all: &[Candidate],
    cluster: &str,
    needs: &Needs<'_>,
    objections: &mut Objections,
) -> Option<Vec<String>> {
    // To ask for one value of the unique tag is to ask for replicas that share it.
    let unique = needs.unique_tag.map(str::to_lowercase).filter(|prefix| {
        !prefix.is_empty() && !needs.tags.iter().any(|tag| tag.to_lowercase().starts_with(prefix))
    });
    let (kept, mut rest): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| needs.keep.contains(&it.name));
    let mut taken: Vec<_> = kept.iter().filter_map(|it| it.tag_with(unique.as_ref()?)).collect();
    let (mut chosen, mut alive) =
        (needs.keep.clone(), kept.iter().filter(|it| it.is_alive).count());
    rest.retain(|it| it.cluster == cluster && needs.shun != Some(&it.name));
    rest.sort_by_key(|it| (!it.is_alive, it.replicas, Reverse(it.free), &it.name));
    for candidate in rest {
        let tag = unique.as_ref().map(|prefix| candidate.tag_with(prefix));
        if chosen.len() >= needs.count {
            break;
        } else if lists(&candidate.tags, EXCLUDED) {
            objections.excluded = true;
        } else if let Some(tag) = candidate.unmatched(&needs.tags) {
            objections.tags.insert(tag.clone());
        } else if !candidate.is_alive && (!needs.takes_offline || alive <= needs.count / 2) {
            objections.offline = true;
        } else if candidate.free.is_some_and(|free| free < needs.bytes.max(1)) {
            objections.full = true;
        } else if tag.is_some_and(|tag| tag.is_none_or(|tag| taken.contains(&tag))) {
            objections.not_unique = true;
        } else {
            taken.extend(tag.flatten());
            chosen.push(candidate.name.clone());
            alive += usize::from(candidate.is_alive);
        }
    }
    (chosen.len() >= needs.count).then_some(chosen)
}

/// The one of `chosen` that is alive and leads least.
pub(super) fn leader_among(all: &[Candidate], chosen: &[String]) -> Option<String> {
    let able = all.iter().filter(|it| it.is_alive && chosen.contains(&it.name));
    able.min_by_key(|it| (it.leads, it.replicas, &it.name)).map(|it| it.name.clone())
}

impl Objections {
    fn into_error(self) -> ApiError {
        let tags: Vec<_> = self.tags.iter().map(|tag| format!("'{tag}'")).collect();
        let unmatched = format!("tags not matched [{}]", tags.join(", "));
        let reasons = [
            (true, "no suitable peers for placement"),
            (self.offline, "peer offline"),
            (self.excluded, "exclude tag set"),
            (!tags.is_empty(), &unmatched),
            (self.full, "insufficient storage"),
            (self.not_unique, "server tag not unique"),
        ];
        let given: Vec<_> = reasons.iter().filter(|it| it.0).map(|it| it.1).collect();
        ErrorCode::ClusterNoPeers.with(given.join(", "))
    }
}
