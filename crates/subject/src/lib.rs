//! NATS subjects and filters, validated, and an index that matches them.
