//! An embeddable NATS server.
