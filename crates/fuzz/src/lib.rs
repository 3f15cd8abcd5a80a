//! Fuzz targets for gnatwire's parsers. `docs/fuzzing.md` says how to run them.
//!
//! | Part | Job |
//! |---|---|
//! | `targets/` | One file for each [`Target`], with the form of its input and its seeds |
//! | `server` | JetStream on a disk in memory and a fake clock, and the scripts that it takes |
//! | `samples` | Seeds and words from the repository's transcripts, tests and sources |
//! | `mutate` | Changes that a fuzzer of bytes would seldom make |
//! | `parts` | Several files or records in one input |
// A panic is how a target reports a finding.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod mutate;
mod parts;
mod samples;
mod server;
mod targets;

pub use mutate::Mutator;
pub use targets::TARGETS;

/// One parser, and what lies behind it.
#[derive(Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Takes any bytes, and panics on a finding.
    pub run: fn(&[u8]),
    /// Makes real inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The folders under `crates` whose short strings are its dictionary. A binary format has none.
    pub vocabulary: &'static [&'static str],
}

impl Target {
    /// Its words, in the form of libFuzzer's `-dict`.
    pub fn dictionary(&self) -> String {
        let line = |word: String| {
            let escaped: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
            format!("\"{escaped}\"\n")
        };
        samples::words(self.vocabulary).into_iter().chain(["\r\n".to_owned()]).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::panic;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::TARGETS;

    #[test]
    fn every_target_takes_its_seeds() {
        // JetStream catches a panic, and stops only the stream.
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.store(true, Relaxed);
            report(panic);
        }));
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(seeds.len() >= 5, "{} has lost its seeds", target.name);
            for seed in seeds.iter().chain([&Vec::new()]) {
                let _ = panic::catch_unwind(|| (target.run)(seed));
                assert!(!HAS_PANICKED.load(Relaxed), "{}: {}", target.name, seed.escape_ascii());
            }
        }
    }
}
