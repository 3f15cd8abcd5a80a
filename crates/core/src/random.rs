//! Randomness for names and for picking queue members. None of it is fit for secrets.

use std::hash::{BuildHasher, RandomState};

use fastrand::Rng;

/// A generator with a seed from the operating system.
pub(crate) fn generator() -> Rng {
    Rng::with_seed(RandomState::new().hash_one(()))
}

/// `len` characters of the base 32 alphabet.
pub(crate) fn name(len: usize) -> String {
    const ALPHABET: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let mut rng = generator();
    (0..len).map(|_| char::from(ALPHABET[rng.usize(..ALPHABET.len())])).collect()
}
