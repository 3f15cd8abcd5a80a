//! A client on a byte stream. The [driver](crate::link) moves its bytes.
//!
//! | File | Job |
//! |---|---|
//! | `greeting` | From the accept to the first frame |
//! | `session` | What each frame does, and who may send it |
//! | `feed` | Turns deliveries into frames |
//! | `peer`, `trace` | What monitoring and the log see |

mod feed;
mod greeting;
mod peer;
mod session;
mod trace;

pub use greeting::{Arrival, Greeting};
pub(crate) use peer::Peer;
