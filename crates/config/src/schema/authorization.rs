//! Who may connect: `authorization` with its callout, `no_auth_user`, and the users of all accounts.

use std::collections::HashSet;
use std::time::Duration;

use gnatwire_auth::{Callout, Options, Password, User};
use gnatwire_core::accounts::DEFAULT;

use super::field::{Field, Placed};
use super::nkey::Role;
use super::table::{Key, Places, set};
use super::top_level::{PROXIES, is_empty};
use super::users::{Users, password};
use super::{accounts, operator};
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

#[derive(Default)]
pub(super) struct Draft {
    /// Whether there is an `authorization` block, even an empty one.
    is_given: bool,
    login: Login,
    users: Users,
    callout: Option<Callout>,
    /// The accounts that the callout names.
    named: Vec<Placed<String>>,
    /// The names of the users of all lists.
    listed: Vec<Placed<String>>,
    places: Places,
    pub(super) no_auth_user: Option<Placed<String>>,
    pub(super) operator: operator::Draft,
}

/// The one user or token of a listener.
#[derive(Default)]
pub(super) struct Login {
    pub(super) user: Option<Placed<String>>,
    pub(super) password: Option<Placed<String>>,
    pub(super) token: Option<Placed<String>>,
    pub(super) timeout: Option<Duration>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["user", "username"], |d, f| d.login.read_user(f)),
    Key::served(&["password", "pass"], |d, f| d.login.read_password(f)),
    Key::served(&["token"], |d, f| d.login.read_token(f)),
    Key::served(&["timeout"], |d, f| set(&mut d.login.timeout, f.timeout()?)),
    Key::served(&["users"], |d, f| d.users.read(f)),
    Key::served(&["default_permissions", "default_permission", "permissions"],
        |d, f| d.users.read_defaults(f)),
    Key::served(&["auth_callout", "auth_hook"], |d, f| d.read_callout(f)),
    Key::refused(&["proxy_required"], PROXIES, is_empty),
];

/// The `authorization` block of the WebSocket listener.
pub(super) const LOGIN: &[Key<Login>] = &[
    Key::served(&["user", "username"], Login::read_user),
    Key::served(&["password", "pass"], Login::read_password),
    Key::served(&["token"], Login::read_token),
    Key::served(&["timeout"], |l, f| set(&mut l.timeout, f.timeout()?)),
];

#[derive(Default)]
struct CalloutDraft {
    issuer: Option<String>,
    account: Option<Placed<String>>,
    users: Vec<String>,
    xkey: Option<String>,
    allowed_accounts: Vec<Placed<String>>,
}

#[rustfmt::skip]
const CALLOUT: &[Key<CalloutDraft>] = &[
    Key::served(&["issuer"], |c, f| set(&mut c.issuer, Some(f.public_key(Role::Account)?))),
    Key::served(&["account", "acc"], |c, f| set(&mut c.account, f.placed(Field::text)?.transpose())),
    Key::served(&["auth_users", "users"], |c, f| set(&mut c.users, f.each(|f| f.name()))),
    Key::served(&["xkey", "key"], |c, f| set(&mut c.xkey, Some(f.public_key(Role::Curve)?))),
    Key::served(&["allowed_accounts"],
        |c, f| set(&mut c.allowed_accounts, f.each(|f| f.placed(Field::name)))),
];

impl Login {
    pub(super) fn read_user(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.user, field.placed(Field::text)?.transpose())
    }

    pub(super) fn read_password(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.password, field.placed(password)?.transpose())
    }

    fn read_token(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        set(&mut self.token, field.placed(password)?.transpose())
    }

    /// The user's name and its password, which may be empty.
    pub(super) fn credentials(&self, report: &mut Report) -> Option<(String, String)> {
        match (&self.user, &self.password, &self.token) {
            (Some(_), _, Some(token)) => {
                report.error(Problem::new(token.span, "a token cannot be used beside a user"));
            }
            // nats-server takes this, and then asks for nothing.
            (None, Some(password), _) => {
                report.error(Problem::new(password.span, "this password has no user"));
            }
            _ => {}
        }
        let password = self.password.as_ref().map(|password| password.value.clone());
        Some((self.user.as_ref()?.value.clone(), password.unwrap_or_default()))
    }

    pub(super) fn user(&self, report: &mut Report) -> Option<User> {
        self.credentials(report).map(|(name, password)| User::password(name, password))
    }

    fn token(&self) -> Option<Password> {
        self.token.as_ref().map(|token| Password::new(&token.value))
    }

    /// Where its user or its token is.
    pub(super) fn span(&self) -> Option<Span> {
        self.user.as_ref().or(self.token.as_ref()).map(|placed| placed.span)
    }
}

impl Draft {
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        self.is_given = true;
        let places = field.block(KEYS, self)?;
        self.places.extend(places);
        Ok(())
    }

    fn read_callout(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let (draft, places) = field.fresh(CALLOUT)?;
        if !places.contains_key("issuer") || draft.users.is_empty() {
            return Err(field.must_be("a block with an issuer and some auth_users"));
        }
        let Some(issuer) = draft.issuer else { return Ok(()) };
        let mut callout = Callout::new(issuer, "");
        (callout.auth_users, callout.xkey) = (draft.users, draft.xkey);
        callout.allowed_accounts = draft.allowed_accounts.iter().map(|a| a.value.clone()).collect();
        callout.account = draft.account.as_ref().map_or(callout.account, |a| a.value.clone());
        self.named = draft.allowed_accounts.into_iter().chain(draft.account).collect();
        set(&mut self.callout, Some(callout))
    }

    /// What an error about the option `key` is about, if that is in one of these blocks.
    pub(super) fn place(&self, key: &str, message: &str) -> Option<Span> {
        let user = self.listed.iter().find(|name| message.contains(&format!("{:?}", name.value)));
        let user = user.filter(|_| key == "users").map(|name| name.span);
        user.or(self.places.get(key).copied()).or_else(|| self.operator.place(key, message))
    }

    pub(super) fn finish(
        &mut self,
        accounts: &mut accounts::Draft,
        websocket: &super::websocket::Draft,
        places: &Places,
        report: &mut Report,
    ) -> Options {
        let mut options = Options::default();
        options.operator = self.operator.finish(places, report);
        options.users = self.listed_users(accounts, report);
        options.token = self.login.token();
        options.timeout = self.login.timeout;
        options.callout = self.callout.take();
        options.no_auth_user = no_auth_user(self.no_auth_user.as_ref(), &options.users, report);
        self.named.iter().for_each(|name| accounts.expect(name, report));

        let (own, login) = (&mut options.websocket, &websocket.login);
        (own.user, own.token, own.timeout) = (login.user(report), login.token(), login.timeout);
        own.no_auth_user = no_auth_user(websocket.no_auth_user.as_ref(), &options.users, report);

        if !options.users.is_empty() {
            for span in [self.login.span(), login.span()].into_iter().flatten() {
                let message = "a single user or token cannot be used beside a list of users";
                report.error(Problem::new(span, message));
            }
        }
        options.users.extend(self.login.user(report));
        if options.operator.is_none() {
            self.admit_anonymous(&mut options, accounts, report);
        }
        options
    }

    fn listed_users(&mut self, accounts: &mut accounts::Draft, report: &mut Report) -> Vec<User> {
        let mut own = std::mem::take(&mut self.users);
        // nats-server takes these, and then lets the user do anything.
        if own.list.is_empty()
            && self.login.span().is_some()
            && let Some(defaults) = own.defaults.take()
        {
            let problem =
                Problem::new(defaults.span, "a single user or token takes no permissions");
            report
                .error(problem.help("write users: [{ user: .., password: .., permissions: .. }]"));
        }
        let mut users = own.finish(DEFAULT, report);
        for (name, account) in &mut accounts.list {
            users.extend(std::mem::take(&mut account.value.users).finish(name, report));
        }
        users.sort_by_key(|user| user.span);
        let mut seen = HashSet::new();
        for user in users.iter().filter(|user| !seen.insert(user.value.name())) {
            report.error(Problem::new(user.span, "this user is defined twice"));
        }
        let name =
            |user: &Placed<User>| Placed { value: user.value.name().to_owned(), span: user.span };
        self.listed = users.iter().map(name).collect();
        users.into_iter().map(|user| user.value).collect()
    }

    /// Giving the system account a user, and saying no more, leaves the default account open.
    fn admit_anonymous(
        &self,
        options: &mut Options,
        accounts: &accounts::Draft,
        report: &mut Report,
    ) {
        let system = accounts.system_account(None).and_then(|name| accounts.list.get(&name));
        let Some(system) = system.filter(|_| accounts.list.len() == 1) else { return };
        if self.is_given || options.users.is_empty() || self.no_auth_user.is_some() {
            return;
        }
        options.anonymous = true;
        let message = "only the system account has users, so clients without credentials are \
                       admitted to the default account";
        report.warn(Problem::new(system.span, message).help("`authorization {}` keeps them out"));
    }
}

fn no_auth_user(
    name: Option<&Placed<String>>,
    users: &[User],
    report: &mut Report,
) -> Option<String> {
    let Placed { value: name, span } = name?;
    if !users.iter().any(|user| user.name() == name) {
        report.error(Problem::new(*span, "no_auth_user must be in a list of users"));
    }
    Some(name.clone())
}
