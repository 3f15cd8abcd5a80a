//! An incremental, zero-copy codec for the NATS client protocol, in both directions. No I/O.
//!
//! | Type | Use |
//! |---|---|
//! | [`ClientFrame`], [`ServerFrame`] | What each side sends, with `decode` and `encode` |
//! | [`MessageRef`] | The message in a `PUB`, `HPUB`, `MSG` or `HMSG` |
//! | [`Token`], [`Line`] | Fields that cannot break out of their protocol line |
//! | [`Headers`] | A message's header block |
//! | [`Info`], [`Connect`] | The JSON of the handshake |
//!
//! Decoding keeps no state and allocates nothing. Give it the bytes that you have; it returns a
//! frame that borrows from them, or asks for more. The outcome does not depend on how the bytes
//! were split, and input that cannot become a frame is refused as soon as that shows.
//!
//! ```
//! use gnatwire_proto::{ClientFrame, Decoded, Limits};
//!
//! let mut input = &b"PUB greet 5\r\nhello\r\nPI"[..];
//! while let Decoded::Frame(frame, len) = ClientFrame::decode(input, Limits::default())? {
//!     let ClientFrame::Publish(message) = frame else { unreachable!() };
//!     assert_eq!(message.payload, b"hello");
//!     input = &input[len..];
//! }
//! assert_eq!(input, b"PI"); // Keep this until more arrives.
//! # Ok::<(), gnatwire_proto::DecodeError>(())
//! ```

mod client_frame;
mod decode;
mod fast_delivery;
mod fast_publish;
mod field;
mod grammar;
mod handshake;
mod headers;
mod json;
mod link;
mod message;
mod server_frame;

pub use client_frame::ClientFrame;
pub use decode::{DecodeError, Decoded, Limits};
#[doc(hidden)]
pub use field::TokenBuf;
pub use field::{Line, Token};
pub use handshake::{Connect, Info, RequestInfo, Secret};
pub use headers::{HeaderError, Headers};
pub use json::JsonError;
#[doc(hidden)]
pub use json::check_json_parts;
#[doc(hidden)]
pub use link::{
    Dialect, LinkConnect, LinkFrame, LinkInfo, LinkInterest, LinkMessage, LinkRule, Queues,
};
pub use message::MessageRef;
pub use server_frame::ServerFrame;
