//! HTTP monitoring endpoints for the gnatwire NATS server.
