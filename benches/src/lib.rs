//! Benchmarks of gnatwire.
