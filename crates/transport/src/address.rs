use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

/// A host, by name or number, and a port. Port 0 asks the system for a free one.
///
/// ```
/// use gnatwire_transport::Address;
///
/// let address: Address = "[::1]:4222".parse()?;
/// assert_eq!(address, Address::new("::1", 4222));
/// # Ok::<(), gnatwire_transport::AddressError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Address {
    /// A name or an IP address, without brackets. `0.0.0.0` is every interface.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

/// Text that is not `HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not HOST:PORT: {reason}")]
pub struct AddressError {
    text: String,
    reason: &'static str,
}

impl Address {
    /// Joins a host and a port.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// Reads `HOST:PORT` or `[IPV6]:PORT`. An empty host is every interface, and port -1 is 0, as
    /// nats-server spells a free port.
    fn from_str(text: &str) -> Result<Self, AddressError> {
        let error = |reason| AddressError { text: text.to_owned(), reason };
        let (host, port) = text.rsplit_once(':').ok_or_else(|| error("it has no port"))?;
        let port = match port {
            "-1" => 0,
            digits => digits.parse().map_err(|_| error("the port is not a number up to 65535"))?,
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => ipv6,
            None if host.contains("://") => return Err(error("leave out the scheme")),
            None if host.contains(':') => return Err(error("an IPv6 address needs brackets")),
            None => host,
        };
        Ok(Self::new(if host.is_empty() { "0.0.0.0" } else { host }, port))
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::new(address.ip().to_string(), address.port())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_are_read() {
        for (text, shown) in [
            ("localhost:4222", "localhost:4222"),
            (":4222", "0.0.0.0:4222"),
            ("127.0.0.1:-1", "127.0.0.1:0"),
            ("[::1]:0", "[::1]:0"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, reason) in [
            ("localhost", "no port"),
            ("a:65536", "up to 65535"),
            ("::1:4222", "brackets"),
            ("nats://a:4222", "scheme"),
        ] {
            assert!(text.parse::<Address>().unwrap_err().to_string().contains(reason), "{text}");
        }
    }
}
