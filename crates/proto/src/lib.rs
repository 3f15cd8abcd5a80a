//! An incremental, zero-copy codec for the NATS protocol.
