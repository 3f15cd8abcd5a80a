//! Seeded random histories of JetStream requests, taken by two servers in step.
//!
//! A history is one stream's life: publishes, removals, reads, config changes, consumers, pulls and
//! acks. Both servers must give the same answer to each step, and then describe the stream and its
//! consumers in the same way. Nothing in a history depends on time.
//!
//! nats-server finishes some work after it has answered, such as dropping a removed message from a
//! consumer's pending acks. So descriptions are read again until they agree, and the next step waits
//! for that. Answers get one chance.
//!
//! - `generate`: from a seed to steps.
//! - `exclusions`: where nats-server is no oracle, and why.
//! - `session`, `normalise`: one server's answers, without what may differ.
//! - `lockstep`: comparing, and shrinking a history that fails.

mod exclusions;
mod generate;
mod lockstep;
mod normalise;
mod session;
mod step;

use std::path::Path;

use anyhow::Result;

use self::lockstep::Pairing;

/// Checks that `subject` answers the history of `seed` as `oracle`, a nats-server, does. Both are
/// programs that take nats-server's flags.
///
/// # Errors
/// When they differ, or a server fails. The error has the seed, the steps and both answers.
pub fn against_oracle(seed: u64, oracle: &Path, subject: &Path) -> Result<()> {
    let pairing = Pairing { reference: oracle, subject, reference_is_oracle: true };
    pairing.check(seed, &generate::history(seed, false))
}

/// Checks that restarts between the steps, orderly or not, change none of `program`'s answers.
/// Nothing is excluded.
///
/// # Errors
/// As for [`against_oracle`].
pub fn across_restarts(seed: u64, program: &Path) -> Result<()> {
    let pairing = Pairing { reference: program, subject: program, reference_is_oracle: false };
    pairing.check(seed, &generate::history(seed, true))
}
