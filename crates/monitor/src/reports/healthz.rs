//! `/healthz`: whether new clients should be sent here.

use serde::Serialize;

use crate::params::Params;
use crate::{Monitor, format};

/// What [`Monitor::healthz`] looks at.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HealthzOptions {
    /// How deep it looks.
    pub scope: Scope,
    /// Only the streams of this account.
    pub account: Option<String>,
    /// Only this stream of it.
    pub stream: Option<String>,
    /// Also that this consumer of it exists.
    pub consumer: Option<String>,
    /// Whether every fault is listed, and not only the first.
    pub details: bool,
}

/// How deep a health check looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Every stream here is running, has a leader and has caught up. Damage that is contained and reported does not count, nor does a hub that is away.
    #[default]
    Streams,
    /// The server is in step with its cluster's metadata: `js-meta-only`.
    Meta,
    /// It takes clients: `js-server-only` and `js-enabled-only`. A restart would mend nothing else.
    Server,
}

/// The outcome of a health check.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// `ok`, `unavailable`, or with details `error`.
    pub status: &'static str,
    /// The HTTP status: 200, 400, 404 or 503.
    #[serde(skip_serializing_if = "format::is_default")]
    pub status_code: u16,
    /// The first fault, unless details were asked for.
    #[serde(skip_serializing_if = "format::is_default")]
    pub error: Option<String>,
    /// With details, each fault.
    #[serde(skip_serializing_if = "format::is_default")]
    pub errors: Vec<HealthError>,
}

/// One fault.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HealthError {
    /// What is at fault.
    #[serde(rename = "type")]
    pub part: Part,
    /// Its account.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account: String,
    /// Its stream.
    #[serde(skip_serializing_if = "format::is_default")]
    pub stream: String,
    /// Its consumer.
    #[serde(skip_serializing_if = "format::is_default")]
    pub consumer: String,
    /// What is wrong.
    pub error: String,
}

/// What a fault is in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Part {
    /// The server takes no clients.
    #[default]
    Connection,
    /// The options of the check.
    BadRequest,
    /// JetStream as a whole.
    Jetstream,
    /// An account.
    Account,
    /// A stream.
    Stream,
    /// A consumer.
    Consumer,
}

impl Health {
    /// Whether no fault was found.
    pub fn is_ok(&self) -> bool {
        self.status_code == 200
    }
}

impl HealthzOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        let is_server_only = params.switch(&["js-enabled-only", "js-server-only", "js-enabled"])?;
        let scope = match params.switch(&["js-meta-only"])? {
            _ if is_server_only => Scope::Server,
            true => Scope::Meta,
            false => Scope::Streams,
        };
        Ok(Self {
            scope,
            account: params.text(&["account"]),
            stream: params.text(&["stream"]),
            consumer: params.text(&["consumer"]),
            details: params.switch(&["details"])?,
        })
    }
}

/// An HTTP status, and its causes.
type Faults = (u16, Vec<HealthError>);

fn fault(status: u16, part: Part, error: impl Into<String>) -> Faults {
    (status, vec![HealthError { part, error: error.into(), ..HealthError::default() }])
}

impl Monitor {
    /// Whether the server is fit for clients.
    pub fn healthz(&self, options: &HealthzOptions) -> Health {
        let (status_code, mut errors) = self.check(options).err().unwrap_or((200, Vec::new()));
        let status = match status_code {
            200 => "ok",
            400 => "error",
            _ if options.details => "error",
            _ => "unavailable",
        };
        let error =
            if options.details { None } else { errors.drain(..).next().map(|first| first.error) };
        Health { status, status_code, error, errors }
    }

    fn check(&self, options: &HealthzOptions) -> Result<(), Faults> {
        if options.consumer.is_some() && options.stream.is_none() {
            Err(fault(
                400,
                Part::BadRequest,
                r#""stream" must not be empty when checking consumer health"#,
            ))
        } else if options.stream.is_some() && options.account.is_none() {
            Err(fault(
                400,
                Part::BadRequest,
                r#""account" must not be empty when checking stream health"#,
            ))
        } else if self.broker().is_closed() {
            Err(fault(503, Part::Connection, "the server is shutting down"))
        } else if self.broker().is_lame_duck() {
            Err(fault(503, Part::Connection, "the server is in lame duck mode"))
        } else {
            #[cfg(feature = "jetstream")]
            if let Some(jetstream) = self.jetstream().filter(|_| options.scope != Scope::Server) {
                let unready =
                    jetstream.readiness().err().map(|why| fault(503, Part::Jetstream, why));
                let streams =
                    (options.scope == Scope::Streams).then(|| check_streams(jetstream, options));
                return match (unready, streams.and_then(Result::err)) {
                    (Some((status, first)), Some((503, more))) => {
                        Err((status, [first, more].concat()))
                    }
                    (first, second) => first.or(second).map_or(Ok(()), Err),
                };
            }
            Ok(())
        }
    }
}

#[cfg(feature = "jetstream")]
fn check_streams(
    jetstream: &gnatwire_jetstream::JetStream,
    options: &HealthzOptions,
) -> Result<(), Faults> {
    let is =
        |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
    let troubles = jetstream
        .troubles()
        .into_iter()
        .filter(|it| is(&options.account, &it.account) && is(&options.stream, &it.stream));
    let errors: Vec<_> = troubles
        .map(|it| HealthError {
            part: Part::Stream,
            error: it.to_string(),
            account: it.account,
            stream: it.stream,
            consumer: String::new(),
        })
        .collect();
    if !errors.is_empty() {
        return Err((503, errors));
    }
    let Some(account) = &options.account else { return Ok(()) };
    let absent = |part, what: String| {
        let [account, stream, consumer] = [&options.account, &options.stream, &options.consumer]
            .map(|it| it.clone().unwrap_or_default());
        Err((
            404,
            vec![HealthError {
                part,
                account,
                stream,
                consumer,
                error: format!("JetStream {what}"),
            }],
        ))
    };
    if !jetstream.serves(account) {
        return absent(Part::Account, format!("account {account:?} not found"));
    }
    let Some(stream) = &options.stream else { return Ok(()) };
    match (
        jetstream.streams(account, Some(stream), options.consumer.is_some()).pop(),
        &options.consumer,
    ) {
        (None, _) => {
            absent(Part::Stream, format!("stream {stream:?} not found on account {account:?}"))
        }
        (Some(found), Some(name)) if !found.consumers.iter().any(|it| it.name == *name) => absent(
            Part::Consumer,
            format!("consumer {name:?} not found for stream {stream:?} on account {account:?}"),
        ),
        _ => Ok(()),
    }
}
