//! The gnatwire NATS server, as a program.
