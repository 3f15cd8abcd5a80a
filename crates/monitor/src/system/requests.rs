//! Answers to `$SYS.REQ.SERVER`, `$SYS.REQ.ACCOUNT` and `$SYS.REQ.USER`.

use std::sync::Arc;
use std::time::SystemTime;

use gnatwire_core::Message;
use gnatwire_core::access::Permissions;
use gnatwire_core::accounts::REQUEST_INFO;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::reload::Reloader;
use super::voice::{Server, Voice};
use crate::format;
use crate::params::Params;
use crate::reports::{self, Permission};

/// The whole of an answer, or `None` if this server has nothing to say.
type Answer = Result<Option<Vec<u8>>, Refusal>;

#[derive(Serialize)]
struct Refusal {
    code: u16,
    description: String,
}

#[derive(Serialize)]
struct Reply<T> {
    server: Server,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Refusal>,
}

/// A request that is wrong in itself.
impl From<String> for Refusal {
    fn from(description: String) -> Self {
        Self { code: 400, description }
    }
}

fn failure(why: impl ToString) -> Refusal {
    Refusal { code: 500, description: why.to_string() }
}

fn bare(body: &impl Serialize) -> Answer {
    serde_json::to_vec(body).map(Some).map_err(failure)
}

/// Answers one request after another, off the runtime's threads.
pub(super) async fn serve(
    voice: &Arc<Voice>,
    mut requests: mpsc::Receiver<Message>,
    reloader: &Reloader,
) {
    let reload = format!("$SYS.REQ.SERVER.{}.RELOAD", voice.monitor.broker().id());
    while let Some(request) = requests.recv().await {
        if *request.subject == *reload {
            let outcome = reloader.ask().await.map_err(failure);
            voice.reply(request, outcome.and_then(|()| voice.done()));
        } else {
            let voice = Arc::clone(voice);
            // It fails only if the runtime is shutting down.
            let _ = tokio::task::spawn_blocking(move || {
                let answer = voice.answer(&request);
                voice.reply(request, answer);
            })
            .await;
        }
    }
}

impl Voice {
    fn reply(&self, request: Message, answer: Answer) {
        // A larger one would have its reader dropped as slow.
        let largest = self.monitor.broker().options().max_pending / 2;
        let answer = answer.and_then(|body| match body.as_ref().map_or(0, Vec::len) {
            size if size > largest => Err(failure(format!(
                "the answer has {size} bytes, and may have {largest}: ask for a smaller page"
            ))),
            _ => Ok(body),
        });
        let body = answer.or_else(|error| {
            bare(&Reply::<()> { server: self.server(), data: None, error: Some(error) })
        });
        if let (Some(reply), Ok(Some(body))) = (request.reply, body) {
            self.send(reply, body);
        }
    }

    fn data(&self, data: impl Serialize) -> Answer {
        bare(&Reply { server: self.server(), data: Some(data), error: None })
    }

    fn done(&self) -> Answer {
        bare(&Reply::<()> { server: self.server(), data: None, error: None })
    }

    fn answer(&self, request: &Message) -> Answer {
        let tokens: Vec<_> = request.subject.split('.').skip(2).collect();
        if let ["USER", account, _] = tokens[..] {
            return self.user(account, request);
        }
        let params = Params::from_json(&request.payload)?;
        match tokens[..] {
            _ if !self.is_meant(&params)? => Ok(None),
            ["SERVER", server, action @ ("KICK" | "LDM")] if server != "PING" => {
                self.act(action, &params)
            }
            _ if request.reply.is_none() => Ok(None),
            ["SERVER", _] => bare(&self.heartbeat()),
            ["SERVER", _, report] => self.of_server(report, &params),
            ["ACCOUNT", "PING", "STATZ"] => self.statz(params.list("accounts"), &params),
            ["ACCOUNT", "PING", report] => self.of_account(self.account.name(), report, &params),
            ["ACCOUNT", account, report] => self.of_account(account, report, &params),
            _ => Ok(None),
        }
    }

    /// Whether this server passes the request's filters.
    fn is_meant(&self, params: &Params) -> Result<bool, String> {
        let (server, is_exact) = (self.server(), params.switch(&["exact_match"])?);
        let fits = |name, own: &str| {
            params
                .get(&[name])
                .is_none_or(|wanted| if is_exact { own == wanted } else { own.contains(wanted) })
        };
        Ok(fits("server_name", &server.name)
            && fits("host", &server.host)
            && fits("cluster", &server.cluster)
            && params.get(&["domain"]).is_none_or(|wanted| wanted == server.domain)
            && params
                .list("tags")
                .iter()
                .all(|tag| server.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))))
    }

    fn act(&self, action: &str, params: &Params) -> Answer {
        let (broker, id) = (self.monitor.broker(), params.count("cid")?.unwrap_or(0));
        let is_found = if action == "KICK" { broker.kick(id) } else { broker.ask_to_move(id) };
        if is_found { self.done() } else { Err(failure("no such client id")) }
    }

    fn of_server(&self, report: &str, params: &Params) -> Answer {
        let monitor = &self.monitor;
        match report {
            "IDZ" => {
                let Server { name, host, id, .. } = self.server();
                bare(&json!({ "name": name, "host": host, "id": id }))
            }
            "STATSZ" => bare(&self.heartbeat()),
            "VARZ" => self.data(monitor.varz()),
            "CONNZ" => self.data(monitor.connz(&reports::ConnzOptions::parse(params)?)),
            "SUBSZ" => self.data(monitor.subsz(&reports::SubszOptions::parse(params)?)),
            "ACCOUNTZ" => self.data(monitor.accountz(params.get(&["account"])).map_err(failure)?),
            "HEALTHZ" => self.data(monitor.healthz(&reports::HealthzOptions::parse(params)?)),
            #[cfg(feature = "jetstream")]
            "JSZ" => {
                let options = reports::JszOptions::parse(params)?;
                let jsz = monitor.jsz(&options);
                let is_leader = !jsz.disabled && monitor.leads(jsz.meta_cluster.as_ref());
                if options.leader_only && !is_leader { Ok(None) } else { self.data(jsz) }
            }
            #[cfg(feature = "cluster")]
            "ROUTEZ" => self.data(monitor.routez(&reports::RoutezOptions::parse(params)?)),
            #[cfg(feature = "cluster")]
            "GATEWAYZ" => self.data(monitor.gatewayz(&reports::GatewayzOptions::parse(params)?)),
            #[cfg(feature = "cluster")]
            "LEAFZ" => self.data(monitor.leafz(&reports::LeafzOptions::parse(params)?)),
            "KICK" | "LDM" | "RELOAD" => {
                Err(format!("{report} is for one server: give its id in place of PING").into())
            }
            other => Err(unsupported(other)),
        }
    }

    /// An account's own users can ask some of these, so the subject decides the account, never the body.
    fn of_account(&self, name: &str, report: &str, params: &Params) -> Answer {
        let (monitor, account) = (&self.monitor, Some(name.to_owned()));
        match report {
            "CONNZ" => self.data(monitor.connz(&reports::ConnzOptions {
                account,
                ..reports::ConnzOptions::parse(params)?
            })),
            "SUBSZ" => self.data(monitor.subsz(&reports::SubszOptions {
                account,
                subscriptions: true,
                ..reports::SubszOptions::parse(params)?
            })),
            "INFO" => self.data(monitor.account_detail(name).map_err(failure)?),
            "STATZ" => self.statz(account.as_slice(), params),
            "CONNS" => match monitor.account_stats().remove(name).filter(|it| it.total_conns > 0) {
                Some(stat) => bare(&self.advisory("account_connections", stat)),
                None => Ok(None),
            },
            #[cfg(feature = "jetstream")]
            "JSZ" => match monitor
                .jsz(&reports::JszOptions { account, ..reports::JszOptions::parse(params)? })
                .account_details
                .pop()
            {
                Some(detail) => self.data(detail),
                None => Err(failure(format!("account {name:?} not jetstream enabled"))),
            },
            #[cfg(feature = "cluster")]
            "LEAFZ" => self.data(monitor.leafz(&reports::LeafzOptions {
                account,
                ..reports::LeafzOptions::parse(params)?
            })),
            other => Err(unsupported(other)),
        }
    }

    fn statz(&self, accounts: &[String], params: &Params) -> Answer {
        let mut report = self.monitor.accstatz(params.switch(&["include_unused"])?);
        report.account_statz.retain(|it| accounts.is_empty() || accounts.contains(&it.acc));
        if report.account_statz.is_empty() { Ok(None) } else { self.data(report) }
    }

    /// An in-process client has no user, and is told only its account.
    fn user(&self, account: &str, request: &Message) -> Answer {
        #[derive(Deserialize)]
        struct Caller {
            id: u64,
        }
        let caller = request.headers.get(REQUEST_INFO).map(serde_json::from_str::<Caller>);
        let grant = caller.and_then(|caller| self.monitor.broker().grant(caller.ok()?.id));
        let mut info = json!({ "user": "", "account": account, "account_name": account });
        if let Some(grant) = grant.filter(|grant| grant.account == account) {
            info["user"] = grant.user.into();
            if let Some(permissions) = &grant.permissions {
                info["permissions"] = describe(permissions);
            }
            if let Some(time) = grant.expires {
                info["expires"] = nanoseconds(format::between(SystemTime::now(), time)).into();
            }
        }
        self.data(info)
    }
}

fn unsupported(report: &str) -> Refusal {
    Refusal { code: 501, description: format!("{report} is not supported by gnatwire") }
}

fn nanoseconds(time: std::time::Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}

fn describe(permissions: &Permissions) -> Value {
    let mut all = json!({ "publish": Permission::of(&permissions.publish), "subscribe": Permission::of(&permissions.subscribe) });
    if let Some(responses) = permissions.responses {
        all["responses"] = json!({ "max": responses.max.map_or(-1, |max| i64::from(max.get())), "ttl": responses.expires.map_or(-1, nanoseconds) });
    }
    all
}
