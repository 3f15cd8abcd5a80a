//! The cluster's name, for a server that may have to agree on one with its peers.

use std::fmt;

use crate::Reason;
use crate::options::is_name;
use crate::reason::quote;
use crate::shared::Cluster;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Name {
    text: String,
    source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Settings,
    /// The settings of another server. It counts as chosen, so that a server without a name of its
    /// own never joins two clusters that have different ones.
    Borrowed,
    /// Chance, here or on another server. Of two such names the greater wins.
    Random,
}

impl Name {
    pub(super) fn new(configured: Option<&str>) -> Self {
        // nats-server calls a name dynamic even after taking it from a server that was given it.
        // Ours sorts first, so that it yields to those.
        let random = || "000".chars().chain((0..19).map(|_| fastrand::alphanumeric())).collect();
        let source = if configured.is_some() { Source::Settings } else { Source::Random };
        Self { text: configured.map_or_else(random, str::to_owned), source }
    }

    /// Whether it was not in this server's settings.
    pub(super) fn is_dynamic(&self) -> bool {
        self.source != Source::Settings
    }

    pub(super) fn describe(&self, cluster: &mut Cluster) {
        cluster.name.clone_from(&self.text);
        cluster.is_dynamic = self.source == Source::Random;
    }

    /// Meets a peer's name, and says whether ours changed. Without an error, one of the two yields.
    pub(super) fn meet(
        &mut self,
        theirs: &str,
        is_dynamic: bool,
        is_alone: bool,
    ) -> Result<bool, Reason> {
        let is_same = self.text == theirs;
        let yields = is_name(theirs)
            && match self.source {
                Source::Settings => false,
                Source::Borrowed => is_alone && !is_dynamic,
                Source::Random => !is_dynamic || *self.text < *theirs,
            };
        if yields {
            let source = if is_dynamic { Source::Random } else { Source::Borrowed };
            *self = Self { text: theirs.to_owned(), source };
        } else if !is_same && !is_dynamic {
            return Err(Reason::WrongCluster(quote(theirs.as_bytes())));
        }
        Ok(yields && !is_same)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::Source::{Borrowed, Random, Settings};
    use super::*;

    #[test]
    fn a_chosen_name_wins_and_two_chosen_ones_never_join() {
        for (source, theirs, is_dynamic, is_alone, expected) in [
            (Settings, "m", false, true, Some(("m", Settings))),
            (Settings, "z", true, true, Some(("m", Settings))),
            (Settings, "z", false, true, None),
            (Random, "a", true, true, Some(("m", Random))),
            (Random, "z", true, false, Some(("z", Random))),
            (Random, "a", false, false, Some(("a", Borrowed))),
            (Random, "m", false, false, Some(("m", Borrowed))),
            (Random, "two words", false, true, None),
            (Borrowed, "z", true, true, Some(("m", Borrowed))),
            (Borrowed, "z", false, false, None),
            (Borrowed, "z", false, true, Some(("z", Borrowed))),
        ] {
            let mut name = Name { text: "m".to_owned(), source };
            let met = name.meet(theirs, is_dynamic, is_alone);
            assert_eq!(
                met.ok().map(|_| (&*name.text, name.source)),
                expected,
                "{source:?} {theirs}"
            );
        }
    }
}
