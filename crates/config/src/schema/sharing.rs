//! An account's `exports` and `imports`.

use std::num::NonZeroUsize;
use std::time::Duration;

use gnatwire_core::accounts::{Export, Import, ResponseType, Sharing};
use gnatwire_subject::Filter;

use super::field::{Field, Placed, nonzero};
use super::table::{Key, Places, set};
use super::top_level::{TRACING, is_empty};
use crate::diagnostic::Problem;

#[derive(Default)]
struct ExportDraft {
    subject: Option<Filter>,
    accounts: Vec<Placed<String>>,
    account_token_position: Option<NonZeroUsize>,
    response_type: Option<ResponseType>,
    response_threshold: Option<Duration>,
}

#[derive(Default)]
struct ImportDraft {
    source: Source,
    prefix: Option<String>,
    to: Option<String>,
    share: bool,
}

#[derive(Default)]
struct Source {
    account: Option<Placed<String>>,
    subject: Option<Filter>,
}

#[rustfmt::skip]
const EXPORT: &[Key<ExportDraft>] = &[
    Key::served(&["stream"], |e, f| set(&mut e.subject, Some(f.filter()?))),
    Key::served(&["service"], |e, f| set(&mut e.subject, Some(f.filter()?))),
    Key::served(&["accounts"], |e, f| set(&mut e.accounts, f.each(|f| f.placed(Field::name)))),
    Key::served(&["account_token_position"],
        |e, f| set(&mut e.account_token_position, NonZeroUsize::new(f.number()?))),
    Key::served(&["response_type", "response"],
        |e, f| set(&mut e.response_type, Some(response_type(f)?))),
    Key::served(&["response_threshold", "threshold", "response_max_time", "response_time"],
        |e, f| set(&mut e.response_threshold, nonzero(f.duration()?))),
    Key::refused(&["latency"], "latency tracking", is_empty),
    Key::refused(&["allow_trace"], TRACING, is_empty),
];

const IMPORT: &[Key<ImportDraft>] = &[
    Key::served(&["stream"], |i, f| i.source.read(f)),
    Key::served(&["service"], |i, f| i.source.read(f)),
    Key::served(&["prefix"], |i, f| set(&mut i.prefix, prefix(f)?)),
    Key::served(&["to"], |i, f| set(&mut i.to, local_subject(f)?)),
    Key::served(&["share"], |i, f| set(&mut i.share, f.switch()?)),
    Key::refused(&["allow_trace"], TRACING, is_empty),
];

const SOURCE: &[Key<Source>] = &[
    Key::served(&["account"], |s, f| set(&mut s.account, Some(f.placed(Field::name)?))),
    Key::served(&["subject"], |s, f| set(&mut s.subject, Some(f.filter()?))),
];

impl Source {
    fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let places = field.block(SOURCE, self)?;
        if places.contains_key("account") && places.contains_key("subject") {
            Ok(())
        } else {
            Err(field.must_be("a block with an account and a subject"))
        }
    }
}

/// The accounts that the exports name are added to `named`.
pub(super) fn exports(
    field: &mut Field<'_>,
    named: &mut Vec<Placed<String>>,
) -> Vec<Placed<Export>> {
    let mut exports: Vec<Placed<Export>> = Vec::new();
    for export in field.each(|field| export(field, named)).into_iter().flatten() {
        let Export { kind, subject, .. } = &export.value;
        match exports.iter_mut().find(|e| e.value.kind == *kind && e.value.subject == *subject) {
            Some(earlier) => merge(&mut earlier.value, export.value),
            None => exports.push(export),
        }
    }
    exports
}

/// The accounts that the imports name are added to `named`.
pub(super) fn imports(
    field: &mut Field<'_>,
    named: &mut Vec<Placed<String>>,
) -> Vec<Placed<Import>> {
    field.each(|field| import(field, named)).into_iter().flatten().collect()
}

/// A subject that is exported twice is one export, and private if either is.
fn merge(earlier: &mut Export, mut later: Export) {
    if let Some(accounts) = earlier.accounts.take() {
        later.accounts.get_or_insert_default().splice(..0, accounts);
    }
    later.account_token_position = later.account_token_position.or(earlier.account_token_position);
    *earlier = later;
}

/// `None` is one whose mistake has been reported.
fn export(
    field: &mut Field<'_>,
    named: &mut Vec<Placed<String>>,
) -> Result<Option<Placed<Export>>, Problem> {
    let (draft, places) = field.fresh(EXPORT)?;
    let kind = kind(field, &places, &["response_type", "response_threshold"], &[])?;
    let Some(subject) = draft.subject else { return Ok(None) };
    let mut export =
        if kind == Sharing::Stream { Export::stream(subject) } else { Export::service(subject) };
    if !draft.accounts.is_empty() {
        export.accounts = Some(draft.accounts.iter().map(|name| name.value.clone()).collect());
    } else if let Some(&span) = places.get("accounts") {
        let message = "an empty list of accounts makes the export public, as in nats-server";
        field.report.warn(Problem::new(span, message));
    }
    named.extend(draft.accounts);
    export.account_token_position = draft.account_token_position;
    export.response_type = draft.response_type.unwrap_or(export.response_type);
    export.response_threshold = draft.response_threshold.unwrap_or(export.response_threshold);
    Ok(Some(Placed { value: export, span: field.span() }))
}

/// `None` is one whose mistake has been reported.
fn import(
    field: &mut Field<'_>,
    named: &mut Vec<Placed<String>>,
) -> Result<Option<Placed<Import>>, Problem> {
    let (draft, places) = field.fresh(IMPORT)?;
    let kind = kind(field, &places, &[], &["prefix"])?;
    let Source { account: Some(account), subject: Some(subject) } = draft.source else {
        return Ok(None);
    };
    let mut import = match kind {
        Sharing::Stream => Import::stream(&account.value, subject),
        _ => Import::service(&account.value, subject),
    };
    named.push(account);
    match (draft.prefix, draft.to) {
        (Some(_), Some(_)) => return Err(field.problem("an import takes prefix or to, not both")),
        (Some(prefix), None) => import = import.prefix(&prefix),
        (None, to) => import.to = to,
    }
    if draft.share && kind == Sharing::Stream {
        field.warn("\"share\" has no effect: it is for services");
    } else {
        import.share = draft.share;
    }
    Ok(Some(Placed { value: import, span: field.span() }))
}

/// Whether a block is about a stream or a service, and has no key that is only for the other.
fn kind(
    field: &Field<'_>,
    places: &Places,
    for_services: &[&str],
    for_streams: &[&str],
) -> Result<Sharing, Problem> {
    let (kind, foreign, other) = match (places.get("stream"), places.get("service")) {
        (Some(_), None) => (Sharing::Stream, for_services, "a service"),
        (None, Some(_)) => (Sharing::Service, for_streams, "a stream"),
        _ => return Err(field.problem("this needs either a stream or a service")),
    };
    match foreign.iter().find_map(|key| places.get_key_value(key)) {
        Some((key, &span)) => Err(Problem::new(span, format!("{key} is only for {other}"))),
        None => Ok(kind),
    }
}

fn local_subject(field: &mut Field<'_>) -> Result<Option<String>, Problem> {
    field.text()?.map(|_| super::mappings::subject(field)).transpose()
}

fn prefix(field: &mut Field<'_>) -> Result<Option<String>, Problem> {
    field.read("a subject without wildcards", |text| {
        let prefix = text.strip_suffix('.').unwrap_or(text);
        let is_subject = prefix.parse::<gnatwire_subject::Subject>().is_ok();
        (is_subject || text.is_empty()).then(|| is_subject.then(|| prefix.to_owned()))
    })
}

fn response_type(field: &mut Field<'_>) -> Result<ResponseType, Problem> {
    field.read("singleton, stream or chunked", |text| match &*text.to_lowercase() {
        "single" | "singleton" => Some(ResponseType::Singleton),
        "stream" => Some(ResponseType::Stream),
        "chunk" | "chunked" => Some(ResponseType::Chunked),
        _ => None,
    })
}
