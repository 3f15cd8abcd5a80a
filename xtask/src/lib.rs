//! Repository tasks: cargo xtask --help.
