//! One of the `remotes` of `leafnodes`.

use gnatwire_auth::Creds;
use gnatwire_cluster::Compression;
use gnatwire_cluster::leaf::{self, Credentials};
use gnatwire_transport::{Address, Url};

use super::{compression, url};
use crate::diagnostic::Problem;
use crate::schema::field::{Field, Placed};
use crate::schema::operator::read_file;
use crate::schema::table::{Key, add, set, set_given};
use crate::schema::tls::{self, Owner};
use crate::schema::top_level::{is_empty, is_false};
use crate::source::Span;

pub(super) const DIAL_TIMEOUT: &str = "setting for the time that a dial may take";

pub(super) struct Remote {
    pub(super) options: leaf::Remote,
    pub(super) account: Option<Placed<String>>,
    pub(super) span: Span,
    tls: tls::Draft,
}

// `url` and `urls` add up.
#[rustfmt::skip]
const KEYS: &[Key<Remote>] = &[
    Key::served(&["url"], |r, f| add(&mut r.options.urls, f.each(url))),
    Key::served(&["urls"], |r, f| add(&mut r.options.urls, f.each(url))),
    Key::served(&["account", "local"], |r, f| set(&mut r.account, f.placed(Field::text)?.transpose())),
    Key::served(&["credentials", "creds"], |r, f| set(&mut r.options.credentials, Some(file(f)?))),
    Key::served(&["nkey", "seed"], |r, f| set(&mut r.options.credentials, Some(seed(f)?))),
    Key::served(&["tls"], |r, f| r.tls.read(f)),
    Key::served(&["deny_imports", "deny_import"],
        |r, f| set(&mut r.options.deny_imports, f.each(|f| f.filter()))),
    Key::served(&["deny_exports", "deny_export"],
        |r, f| set(&mut r.options.deny_exports, f.each(|f| f.filter()))),
    Key::served(&["hub"], |r, f| set(&mut r.options.hub, f.switch()?)),
    Key::served(&["no_randomize", "dont_randomize"], |r, f| set(&mut r.options.no_randomize, f.switch()?)),
    Key::served(&["ignore_discovered_servers"],
        |r, f| set(&mut r.options.ignore_discovered_servers, f.switch()?)),
    Key::served(&["disabled"], |r, f| set(&mut r.options.disabled, f.switch()?)),
    Key::served(&["isolate_leafnode_interest", "isolate"],
        |r, f| set(&mut r.options.isolate, f.switch()?)),
    Key::served(&["request_isolation"], |r, f| set(&mut r.options.request_isolation, f.switch()?)),
    Key::served(&["first_info_timeout"],
        |r, f| set_given(&mut r.options.first_info_timeout, f.timeout()?)),
    Key::served(&["compression"],
        |r, f| set(&mut r.options.compression, compression(f, Compression::Auto, Compression::Auto)?)),
    Key::served(&["ws_no_masking", "websocket_no_masking"],
        |r, f| set(&mut r.options.websocket.no_masking, f.switch()?)),
    Key::ignored(&["ws_compression", "ws_compress", "websocket_compression", "websocket_compress"],
        "gnatwire compresses links with S2, and not WebSocket frames"),
    Key::refused(&["dial_timeout"], DIAL_TIMEOUT, is_empty),
    Key::refused(&["proxy"], "way to dial through an HTTP proxy", is_empty),
    Key::refused(&["jetstream_cluster_migrate", "js_cluster_migrate"], "replication", is_false),
];

/// `None` is one whose mistake has been reported.
pub(super) fn read(field: &mut Field<'_>) -> Result<Option<Remote>, Problem> {
    let mut options = leaf::Remote::new(Url::new("nats", Address::new("", 0)));
    options.urls.clear();
    let mut remote =
        Remote { options, account: None, span: field.span(), tls: tls::Draft::default() };
    let places = field.block(KEYS, &mut remote)?;
    if let Some(&span) = places.get("nkey").filter(|_| places.contains_key("credentials")) {
        return Err(Problem::new(span, "a remote takes credentials or an nkey, not both"));
    }
    if remote.options.urls.is_empty() {
        let is_explained = field.report.has_error_within(remote.span);
        return if is_explained { Ok(None) } else { Err(field.problem("this needs a url")) };
    }
    if let Some(account) = &remote.account {
        remote.options.account.clone_from(&account.value);
    }
    remote.options.tls = remote.tls.finish(Owner::LeafRemote, field.report);
    Ok(Some(remote))
}

/// The file is read here as a check, and again for each dial.
fn file(field: &mut Field<'_>) -> Result<Credentials, Problem> {
    let path = field.path()?.ok_or_else(|| field.must_be("the path of a file"))?;
    match Creds::parse(&read_file(field)?) {
        Ok(_) => Ok(Credentials::File(path)),
        Err(error) => Err(field.problem(format!("cannot use {}: {error}", path.display()))),
    }
}

fn seed(field: &Field<'_>) -> Result<Credentials, Problem> {
    field.read_secret("a user's nkey seed, which starts with SU", |text| {
        Creds::parse(text).is_ok().then(|| Credentials::memory(text))
    })
}
