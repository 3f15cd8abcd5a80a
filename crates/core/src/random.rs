//! Randomness: quick for names and for picking queue members, and the system's for secrets.

use std::hash::{BuildHasher, RandomState};

use fastrand::Rng;

const ALPHABET: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

/// A generator with a seed from the operating system. It is not fit for secrets.
pub(crate) fn generator() -> Rng {
    Rng::with_seed(RandomState::new().hash_one(()))
}

/// `len` characters of the base 32 alphabet.
pub(crate) fn name(len: usize) -> String {
    let mut rng = generator();
    (0..len).map(|_| char::from(ALPHABET[rng.usize(..ALPHABET.len())])).collect()
}

/// The same, and not to be guessed.
pub(crate) fn secret_name(len: usize) -> Option<String> {
    let mut bytes = vec![0; len];
    getrandom::fill(&mut bytes).ok()?;
    Some(bytes.iter().map(|&byte| char::from(ALPHABET[usize::from(byte) % 32])).collect())
}
