//! A fixed list of users.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use gnatwire_core::access::{Authenticator, Challenge, ConnectionType, Denial, Grant, Login};
use nkeys::KeyPairType;

use crate::certificate::{DistinguishedName, Names};
use crate::password::Attempt;
use crate::{Error, Identity, User, Verifier, key};

/// Admits the users of a list, by password, nkey or certificate, and nobody else. It serves the
/// listeners of server links, where there is no token and no default user.
#[derive(Debug)]
pub struct UserTable {
    users: Vec<User>,
    by_name: HashMap<String, usize>,
    by_nkey: HashMap<String, usize>,
    /// Those whose name is a distinguished name, under its sorted form.
    by_subject: HashMap<DistinguishedName, Vec<(DistinguishedName, usize)>>,
    /// That of the dearest hash.
    failure_cost: Option<u32>,
    verifier: Verifier,
    timeout: Option<Duration>,
}

/// Who a login says that it is.
pub(crate) enum Claim<'a> {
    Nkey(Option<&'a User>),
    Certificate(Option<&'a User>),
    Password(Option<&'a User>),
}

impl<'a> Claim<'a> {
    pub(crate) fn user(&self) -> Option<&'a User> {
        let (Self::Nkey(user) | Self::Certificate(user) | Self::Password(user)) = self;
        *user
    }
}

impl UserTable {
    /// Checks the list: names are unique, and nkeys and hashes are whole.
    pub fn new(users: &[User], verifier: Verifier) -> Result<Self, Error> {
        let mut table = Self {
            users: users.to_vec(),
            by_name: HashMap::new(),
            by_nkey: HashMap::new(),
            by_subject: HashMap::new(),
            failure_cost: None,
            verifier,
            timeout: None,
        };
        for (index, user) in users.iter().enumerate() {
            table.index(user, index).map_err(|problem| Error::new("users", problem))?;
        }
        Ok(table)
    }

    /// Sets how long a connection has to authenticate, in place of 2 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    fn index(&mut self, user: &User, index: usize) -> Result<(), String> {
        let (name, place) = (user.name(), index + 1);
        let names = match &user.identity {
            Identity::Nkey(nkey) if key::is_public(nkey, KeyPairType::User) => &mut self.by_nkey,
            Identity::Nkey(_) => return Err(format!("user {place} has no public user nkey (U…)")),
            _ if name.is_empty() => return Err(format!("user {place} has no name")),
            Identity::Password { password, .. } if password.is_damaged() => {
                return Err(format!("the password of {name:?} is not a whole bcrypt hash"));
            }
            Identity::Password { password, .. } => {
                self.failure_cost = self.failure_cost.max(password.cost());
                &mut self.by_name
            }
            Identity::Certificate(_) => &mut self.by_name,
        };
        if names.insert(name.to_owned(), index).is_some() {
            return Err(format!("{name:?} is listed twice"));
        }
        if let Some(subject) = DistinguishedName::parse(name) {
            let alike = self.by_subject.entry(subject.sorted()).or_default();
            if alike.iter().any(|(other, _)| *other == subject) {
                return Err(format!("{name:?} is listed twice, in two spellings"));
            }
            alike.push((subject, index));
        }
        Ok(())
    }

    pub(crate) fn has_nkeys(&self) -> bool {
        !self.by_nkey.is_empty()
    }

    /// The user with this name or nkey.
    pub(crate) fn get(&self, name: &str) -> Option<&User> {
        self.at(self.by_name.get(name).or_else(|| self.by_nkey.get(name)))
    }

    fn at(&self, index: Option<&usize>) -> Option<&User> {
        self.users.get(*index?)
    }

    pub(crate) fn claim(&self, login: &Login) -> Claim<'_> {
        let credentials = &login.credentials;
        if self.has_nkeys() && !credentials.nkey.is_empty() {
            return Claim::Nkey(self.at(self.by_nkey.get(&credentials.nkey)));
        }
        match &login.tls {
            Some(tls) if tls.names_user => {
                let names = tls.certificates.first().and_then(|der| Names::read(der));
                Claim::Certificate(names.and_then(|names| self.named_by(&names)))
            }
            _ => Claim::Password(self.at(self.by_name.get(&credentials.user))),
        }
    }

    fn named_by(&self, names: &Names) -> Option<&User> {
        // An alternative name that reads as a distinguished name must not pass for that subject.
        let alternative = names
            .alternative
            .iter()
            .filter(|name| DistinguishedName::parse(name).is_none())
            .find_map(|name| self.by_name.get(name));
        self.at(alternative.or_else(|| self.with_subject(names.subject.as_ref()?)))
    }

    /// The user with just this name, or failing that the only one that has it in another order.
    fn with_subject(&self, subject: &DistinguishedName) -> Option<&usize> {
        let alike = |name: &DistinguishedName| {
            self.by_subject.get(&name.sorted()).map_or(&[][..], Vec::as_slice)
        };
        let exactly = |name| alike(name).iter().find(|(other, _)| other == name);
        let reversed = subject.reversed();
        let found = exactly(subject).or_else(|| match alike(subject) {
            [only] => Some(only),
            // Read backwards, `DC=a,DC=b` would be another subject, and not another spelling.
            [] if subject.has_distinct_ends() => exactly(&reversed),
            _ => None,
        });
        found.map(|(_, index)| index)
    }

    /// Checks that the login is who it claims to be.
    pub(crate) async fn prove(&self, claim: Claim<'_>, login: &Login) -> Result<Grant, Denial> {
        let (proven, failure) = match claim {
            Claim::Nkey(_) => (
                key::signed_nonce(login, &login.credentials.nkey),
                "unknown nkey, or wrong signature",
            ),
            Claim::Certificate(_) => (true, "the certificate names no user"),
            Claim::Password(user) => {
                let expected = user.and_then(|user| match &user.identity {
                    Identity::Password { password, .. } => Some(password),
                    _ => None,
                });
                let attempt = Attempt {
                    expected,
                    presented: &login.credentials.password,
                    name: &login.credentials.user,
                    from: login.address.map(|address| address.ip()),
                    failure_cost: self.failure_cost,
                };
                (self.verifier.check(attempt).await, "unknown user, or wrong password")
            }
        };
        match claim.user() {
            Some(user) if proven => admit(user, login),
            _ => Err(Denial::Refused(failure.into())),
        }
    }
}

/// What a user gets, if it may connect in this way.
pub(crate) fn admit(user: &User, login: &Login) -> Result<Grant, Denial> {
    let kind = login.connection_type;
    if user.connection_types.as_ref().is_some_and(|types| !types.contains(&kind)) {
        return Err(Denial::Refused(format!("{:?} may not connect as {kind:?}", user.name())));
    }
    let mut grant = Grant::new(user.account.clone());
    grant.user = user.name().to_owned();
    grant.permissions.clone_from(&user.permissions);
    Ok(grant)
}

#[async_trait]
impl Authenticator for UserTable {
    fn challenge(&self, _: ConnectionType) -> Challenge {
        let mut challenge = Challenge::default();
        challenge.nonce = self.has_nkeys();
        challenge.timeout = self.timeout.unwrap_or(challenge.timeout);
        challenge
    }

    async fn authenticate(&self, login: &Login) -> Result<Grant, Denial> {
        self.prove(self.claim(login), login).await
    }
}
