//! `_GR_.<cluster>.<server>.`: the return address that a reply subject gets at a gateway.

use gnatwire_proto::Token;
use sha2::{Digest, Sha256};

use super::GATEWAY_REPLY;

/// What stands for a cluster's name or a server's id in a prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark([u8; 6]);

impl Mark {
    pub(crate) fn of(name: &str) -> Self {
        const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let digest = Sha256::digest(name);
        Self(std::array::from_fn(|at| DIGITS[usize::from(digest[at]) % DIGITS.len()]))
    }

    /// Takes a mark and its dot from the start of `bytes`.
    #[inline]
    fn take(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (mark, rest) = bytes.split_first_chunk()?;
        Some((Self(*mark), rest.strip_prefix(b".")?))
    }
}

/// The server that a request was published on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub(crate) cluster: Mark,
    pub(crate) server: Mark,
}

impl Prefix {
    /// The prefix of `subject`, and the subject behind it.
    #[inline(always)]
    pub(crate) fn split(subject: Token<'_>) -> Option<(Self, Token<'_>)> {
        let (cluster, rest) = Mark::take(subject.as_bytes().strip_prefix(GATEWAY_REPLY)?)?;
        let (server, rest) = Mark::take(rest)?;
        Some((Self { cluster, server }, Token::new(rest)?))
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [GATEWAY_REPLY, &self.cluster.0, b".", &self.server.0, b"."].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_the_one_that_nats_server_makes() {
        let prefix = Prefix { cluster: Mark::of("A"), server: Mark::of("XID") };
        assert_eq!(prefix.to_bytes(), b"_GR_.NUmM6c.SluBjC.");
        let token = |text: &'static str| Token::new(text.as_bytes()).unwrap();
        assert_eq!(Prefix::split(token("_GR_.NUmM6c.SluBjC.a.b")), Some((prefix, token("a.b"))));
        for broken in ["_GR_.", "_GR_.NUmM6c.SluBjC.", "_GR_.NUmM6c.SluBjCa.b", "_GR_.a.b.c", "a"] {
            assert_eq!(Prefix::split(token(broken)), None, "{broken}");
        }
    }
}
