//! Checks account definitions against each other, and works out what is to be built.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_subject::Filter;

use super::rename::Rename;
use super::{AccountOptions, DEFAULT, Export, Import, Ingress, Limits, ResponseType, Sharing};
use crate::{Options, OptionsError};

/// An account's name goes into the protocol lines of links.
const LONGEST_NAME: usize = 255;

/// The accounts and imports that can work, and why the others cannot.
#[derive(Default)]
pub(crate) struct Blueprint {
    pub(super) accounts: BTreeMap<String, (Limits, Option<Arc<Ingress>>)>,
    pub(super) imports: Vec<(Terms, Rename)>,
    pub(crate) problems: Vec<OptionsError>,
}

/// All that an import's behaviour depends on. While it stays the same, the import is left running.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    pub(super) importer: String,
    pub(super) import: Import,
    pub(super) response_type: ResponseType,
    pub(super) response_threshold: Duration,
}

/// One import, in the direction that its messages take.
struct Edge<'a> {
    takes: Filter,
    into: &'a str,
    gives: Filter,
}

/// The imports so far, by their kind and the account in which they take messages.
type Graph<'a> = HashMap<(Sharing, &'a str), Vec<Edge<'a>>>;

impl Blueprint {
    /// For the accounts of `options` and those `provided` beside them, on a server of `cluster`.
    pub(crate) fn new(
        options: &Options,
        provided: &BTreeMap<String, AccountOptions>,
        cluster: &str,
    ) -> Self {
        let mut blueprint = Self::default();
        let (plain, system) = (AccountOptions::default(), options.system_account.as_deref());
        let default = AccountOptions { mappings: options.mappings.clone(), ..plain.clone() };
        let mut all = BTreeMap::from([(DEFAULT, &default)]);
        let system_alone = system
            .filter(|&name| !options.accounts.contains_key(name) && !provided.contains_key(name));
        let defined = options.accounts.iter().chain(provided).map(|(name, a)| (name.as_str(), a));
        for (name, account) in defined.chain(system_alone.map(|name| (name, &plain))) {
            let is_odd = |c: char| c.is_whitespace() || c.is_control();
            if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(is_odd) {
                blueprint.explain(
                    name,
                    None,
                    &format!("must be one word of at most {LONGEST_NAME} bytes"),
                );
            } else if all.contains_key(name) {
                blueprint.explain(name, None, "is a name that is taken");
            } else {
                all.insert(name, account);
            }
        }

        let mut graph = Graph::new();
        for (&name, account) in &all {
            let serves = account.exports.iter().any(|export| export.kind == Sharing::Service);
            let guards = serves || system == Some(name);
            let explain = |source: &Filter, why: &str| blueprint.explain(name, Some(source), why);
            let mappings =
                super::domain::with_domain(&account.mappings, options.jetstream_domain.as_deref());
            let ingress = Ingress::new(&mappings, cluster, guards, explain).map(Arc::new);
            blueprint.accounts.insert(name.to_owned(), (Limits::from(*account), ingress));
            for export in &account.exports {
                export_problem(export)
                    .inspect(|why| blueprint.explain(name, Some(&export.subject), why));
            }
            for import in &account.imports {
                match resolve(name, import, &all, &mut graph) {
                    Ok(resolved) => blueprint.imports.push(resolved),
                    Err(problem) => {
                        let (subject, from) = (import.subject.as_str(), &import.account);
                        let what = format!("cannot import {subject:?} from {from:?}: {problem}");
                        blueprint.explain(name, Some(&import.subject), &what);
                    }
                }
            }
        }
        blueprint
    }

    fn explain(&mut self, account: &str, subject: Option<&Filter>, problem: &str) {
        self.problems.push(OptionsError::of_account(account, subject.map(Filter::as_str), problem));
    }
}

fn export_problem(export: &Export) -> Option<String> {
    let Export { subject, account_token_position: position, .. } = export;
    let problem = if position.is_some_and(|at| subject.tokens().nth(at.get() - 1) != Some("*")) {
        "account_token_position must be that of a `*`"
    } else if export.response_threshold.is_zero() {
        "response_threshold must be longer than zero"
    } else {
        return None;
    };
    Some(format!("cannot export {:?}: {problem}", subject.as_str()))
}

fn resolve<'a>(
    importer: &'a str,
    import: &'a Import,
    all: &BTreeMap<&str, &AccountOptions>,
    graph: &mut Graph<'a>,
) -> Result<(Terms, Rename), String> {
    let exporter = all.get(import.account.as_str()).ok_or("there is no such account")?;
    let exports = narrowest(&exporter.exports, import);
    let export = *exports.first().ok_or("it is not exported")?;
    let named_at = |at: std::num::NonZeroUsize| import.subject.tokens().nth(at.get() - 1);
    let refuses = |export: &&Export| {
        export.accounts.as_ref().is_some_and(|allowed| !allowed.iter().any(|a| a == importer))
            || export.account_token_position.is_some_and(|at| named_at(at) != Some(importer))
    };
    if exports.iter().any(refuses) {
        return Err("it is not exported to this account".to_owned());
    }
    let (subject, exporter) = (&import.subject, import.account.as_str());
    let rename =
        || import.to.as_ref().map_or(Ok(Rename::same(subject)), |to| Rename::new(subject, to));
    let funnelled = import.to.as_ref().filter(|_| subject.is_literal());
    let (from, into, rename) = match (import.kind, funnelled.and_then(|to| Filter::new(to).ok())) {
        (Sharing::Stream, _) => (exporter, importer, rename()?),
        (Sharing::Service, Some(many)) => (importer, exporter, Rename::funnel(many, subject)),
        (Sharing::Service, None) => (importer, exporter, rename()?.reversed()),
    };
    let edge = Edge { takes: rename.from.clone(), into, gives: rename.to.clone() };
    let twins = |other: &Edge<'_>| {
        other.into == into && other.takes == edge.takes && other.gives == edge.gives
    };
    if graph.get(&(import.kind, from)).is_some_and(|edges| edges.iter().any(twins)) {
        return Err("it is imported twice".to_owned());
    } else if closes_cycle(graph, import.kind, from, &edge) {
        return Err("the imports would form a cycle".to_owned());
    }
    graph.entry((import.kind, from)).or_default().push(edge);
    let Export { response_type, response_threshold, .. } = *export;
    let (importer, import) = (importer.to_owned(), import.clone());
    Ok((Terms { importer, import, response_type, response_threshold }, rename))
}

/// The exports that decide on `import`: those that cover it and have no narrower one that does. So a
/// private export holds beside a wider public one, in whatever order they are written.
fn narrowest<'a>(exports: &'a [Export], import: &Import) -> Vec<&'a Export> {
    let covers = |e: &&Export| e.kind == import.kind && import.subject.is_subset_of(&e.subject);
    let all: Vec<_> =
        exports.iter().filter(covers).filter(|e| export_problem(e).is_none()).collect();
    let is_inside =
        |a: &Export, b: &Export| a.subject != b.subject && a.subject.is_subset_of(&b.subject);
    all.iter().copied().filter(|export| !all.iter().any(|other| is_inside(other, export))).collect()
}

/// Whether what `new` gives could come back to be taken by it in the account `from`.
fn closes_cycle(graph: &Graph<'_>, kind: Sharing, from: &str, new: &Edge<'_>) -> bool {
    let (mut reached, mut seen) = (vec![new], HashSet::new());
    while let Some(edge) = reached.pop() {
        if edge.into == from && edge.gives.overlaps(&new.takes) {
            return true;
        }
        let onward = graph.get(&(kind, edge.into)).into_iter().flatten();
        let onward = onward.filter(|next| edge.gives.overlaps(&next.takes));
        reached.extend(onward.filter(|&next| seen.insert(std::ptr::from_ref(next))));
    }
    false
}
