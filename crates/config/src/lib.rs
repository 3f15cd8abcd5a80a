//! Reads nats-server configuration files into gnatwire's options.
