//! A client on a byte stream.
//!
//! | File | Job |
//! |---|---|
//! | `driver` | The task: read, write, keep time, close |
//! | `inbound` | Buffers reads, and keeps what is left of them |
//! | `session` | What each frame does |
//! | `keepalive` | When to ping and when to give up |
//! | `outlet`, `send_queue` | The way out, shared with every publisher |
//! | `peer`, `close`, `trace` | What monitoring and the log see |

mod close;
mod driver;
mod inbound;
mod keepalive;
mod outlet;
mod peer;
mod send_queue;
mod session;
mod trace;

pub use close::CloseReason;
pub(crate) use driver::open;
pub use peer::Arrival;
pub(crate) use peer::Peer;
