//! The protocols between servers. They share their shapes, and differ in which fields a line has.

mod frame;
mod json;
mod message;

use crate::field::Token;

pub use frame::{LinkFrame, LinkInterest};
pub use json::{LinkConnect, LinkInfo, LinkRule};
pub use message::{LinkMessage, Queues};

/// Which protocol a link speaks.
///
/// | | Interest | Messages | Names the account | Names a leaf's cluster |
/// |---|---|---|---|---|
/// | `Route` | `RS+`, `RS-` | `RMSG`, `HMSG` | yes | in `LS+`, `LS-`, `LMSG` |
/// | `PinnedRoute` | `RS+`, `RS-` | `RMSG`, `HMSG` | no | in `LS+`, `LS-`, `LMSG` |
/// | `Gateway` | `RS+`, `RS-`, `A+`, `A-` | `RMSG`, `HMSG` | yes | no |
/// | `Leaf` | `LS+`, `LS-` | `LMSG`, `HMSG` | no | no |
///
/// Encoding leaves out a field that the dialect has no place for. Where it names the account, a
/// frame without one is written for the default account, `$G`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// A route that carries many accounts.
    Route,
    /// A route for one account.
    PinnedRoute,
    /// A link between clusters.
    Gateway,
    /// A link between a leaf and its hub, for one account.
    Leaf,
}

impl Dialect {
    /// Whether its lines name the account.
    #[inline]
    pub fn names_account(self) -> bool {
        matches!(self, Self::Route | Self::Gateway)
    }

    /// Whether its lines can name the cluster of the leaf that they come from.
    #[inline]
    pub fn names_origin(self) -> bool {
        matches!(self, Self::Route | Self::PinnedRoute)
    }

    /// The origin and account that stand before a subject.
    #[inline(always)]
    fn scope<'a>(
        self,
        origin: Option<Token<'a>>,
        account: Option<Token<'a>>,
    ) -> (Option<Token<'a>>, Option<Token<'a>>) {
        let account = self.names_account().then(|| account.unwrap_or(Token(b"$G")));
        (origin.filter(|_| self.names_origin()), account)
    }
}
