//! The `websocket` block.

use gnatwire_transport::{Address, WebSocketAcceptor, WebSocketOptions};

use super::address::Listener;
use super::field::{Field, nonzero};
use super::table::{Key, Places, set, set_given};
use super::tls::{self, Owner};
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

pub(super) struct Draft {
    listener: Listener,
    tls: tls::Draft,
    no_tls: bool,
    options: WebSocketOptions,
    places: Places,
    #[cfg(feature = "auth")]
    pub(super) login: super::authorization::Login,
    #[cfg(feature = "auth")]
    pub(super) no_auth_user: Option<super::field::Placed<String>>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["listen"], |d, f| f.listen(&mut d.listener.own)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listener.own.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listener.own.port, f.port()?)),
    Key::served(&["advertise"], |d, f| set(&mut d.listener.advertised, f.advertise()?)),
    Key::served(&["tls"], |d, f| d.tls.read(f)),
    Key::served(&["no_tls"], |d, f| set(&mut d.no_tls, f.switch()?)),
    Key::served(&["same_origin"], |d, f| set(&mut d.options.same_origin, f.switch()?)),
    Key::served(&["allowed_origins", "allowed_origin", "allow_origins", "allow_origin", "origins", "origin"],
        |d, f| {
            let what = "an origin, such as \"https://app.example.com\"";
            set(&mut d.options.allowed_origins, f.each(|f| f.read(what, |text| text.parse().ok())))
        }),
    Key::served(&["handshake_timeout"],
        |d, f| set_given(&mut d.options.handshake_timeout, f.timeout()?)),
    Key::served(&["compression", "compress"], |d, f| set(&mut d.options.compression, f.switch()?)),
    Key::served(&["jwt_cookie"], |d, f| set(&mut d.options.cookies.jwt, f.text()?)),
    Key::served(&["user_cookie"], |d, f| set(&mut d.options.cookies.user, f.text()?)),
    Key::served(&["pass_cookie"], |d, f| set(&mut d.options.cookies.password, f.text()?)),
    Key::served(&["token_cookie"], |d, f| set(&mut d.options.cookies.token, f.text()?)),
    Key::served(&["headers"], |d, f| set(&mut d.options.headers, f.pairs()?.into_iter().collect())),
    Key::served(&["ping_interval"], |d, f| set(&mut d.options.ping_interval, nonzero(f.duration()?))),
    #[cfg(feature = "auth")]
    Key::served(&["authorization", "authentication"],
        |d, f| f.block(super::authorization::LOGIN, &mut d.login).map(drop)),
    #[cfg(feature = "auth")]
    Key::served(&["no_auth_user"], |d, f| set(&mut d.no_auth_user, f.placed(Field::text)?.transpose())),
    #[cfg(not(feature = "auth"))]
    Key::refused(&["authorization", "authentication"], super::top_level::NO_AUTH, super::top_level::is_empty),
    #[cfg(not(feature = "auth"))]
    Key::refused(&["no_auth_user"], super::top_level::NO_AUTH, super::top_level::is_empty),
];

impl Default for Draft {
    fn default() -> Self {
        Self {
            listener: Listener::default(),
            tls: tls::Draft::default(),
            no_tls: false,
            options: WebSocketOptions::new(Address::new("", 0)),
            places: Places::new(),
            #[cfg(feature = "auth")]
            login: super::authorization::Login::default(),
            #[cfg(feature = "auth")]
            no_auth_user: None,
        }
    }
}

impl Draft {
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let places = field.block(KEYS, self)?;
        set(&mut self.places, places)
    }

    pub(super) fn finish(&self, top: &Places, report: &mut Report) -> Option<WebSocketOptions> {
        let span: Span = *top.get("websocket")?;
        let mut options = self.options.clone();
        (options.listen, options.advertise) =
            self.listener.finish("websocket", &self.places, span, report)?;
        // Before it has TLS, whose files are read and blamed apart.
        if let Err(error) = WebSocketAcceptor::new(&options) {
            let message = error.to_string();
            let headers = self.places.get("headers").filter(|_| message.contains("header"));
            report.error(Problem::new(headers.copied().unwrap_or(span), message));
        }
        // With both, nats-server serves TLS.
        options.tls = self.tls.finish(Owner::WebSocket, report);
        if !self.tls.is_given() && !self.no_tls && !report.has_error_within(span) {
            report.error(Problem::new(span, "websocket needs a tls block, or else no_tls: true"));
        }
        let is_operated = top.contains_key("operator") || top.contains_key("trusted_keys");
        if let Some(&span) = self.places.get("jwt_cookie")
            && options.cookies.jwt.is_some()
            && !is_operated
        {
            report.error(Problem::new(span, "jwt_cookie needs an operator"));
        }
        Some(options)
    }
}
