//! The client port: what happens between the TCP connection and the protocol.

use std::net::SocketAddr;
use std::time::Duration;

use gnatwire_core::{Broker, CloseReason, Greeting};
use gnatwire_transport::{HandshakeError, HandshakeFirst, Stream, TlsAcceptor};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::time::{timeout, timeout_at};

use super::{Entrance, needs_certificate, report, tls_session};

const TLS_REQUIRED: &[u8] = b"-ERR 'Secure Connection - TLS Required'\r\n";
const THROTTLED: &[u8] = b"-ERR 'Connection throttling is active. Please try again later.'\r\n";
/// How long, and how much, a refused client may go on sending. A socket closed with unread bytes is
/// reset, which can destroy the refusal on its way.
const LINGER: (Duration, u64) = (Duration::from_millis(100), 64 << 10);

pub(super) fn serve(entrance: Entrance) {
    tracing::info!("Listening for client connections on {}", entrance.listener.address());
    let options = &entrance.settings().options;
    if options.tls.is_some() && !options.allow_non_tls {
        tracing::info!("TLS required for client connections");
    }
    entrance.warn_if_open(needs_certificate(options.tls.as_ref()) && !options.allow_non_tls);
    entrance.tasks.clone().spawn(async move {
        while let Some((socket, peer)) = entrance.listener.accept().await {
            let settings = entrance.settings();
            let mut arrival = entrance.arrival(peer, settings.options.advertise.as_ref());
            let Some(acceptor) = settings.tls.clone() else {
                arrival.tls_available = settings.options.allow_non_tls;
                let (reader, writer) = socket.into_split();
                entrance.broker.serve(reader, writer, arrival);
                continue;
            };
            let tls = acceptor.options();
            let optional =
                settings.options.allow_non_tls && tls.handshake_first != HandshakeFirst::Always;
            (arrival.tls_required, arrival.tls_available) = (!optional, optional);
            arrival.tls_verify = tls.client_certificates.are_required();
            let greeting = entrance.broker.greet(arrival);
            entrance.spawn(
                Handshake { broker: entrance.broker.clone(), acceptor, optional, peer }
                    .run(greeting, socket.into()),
            );
        }
    });
}

struct Handshake {
    broker: Broker,
    acceptor: TlsAcceptor,
    /// A client may do without.
    optional: bool,
    peer: SocketAddr,
}

enum Failure {
    Tls(HandshakeError),
    Refused(CloseReason),
}

impl<E: Into<HandshakeError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Tls(error.into())
    }
}

impl Handshake {
    async fn run(self, mut greeting: Greeting, stream: Stream) {
        match self.negotiate(&mut greeting, stream).await {
            Ok(stream) => {
                greeting.arrival_mut().tls = tls_session(&stream, Some(&self.acceptor.options()));
                let (reader, writer) = stream.into_split();
                greeting.serve(reader, writer);
            }
            Err(Failure::Tls(error)) => {
                report(&self.broker, self.peer, "TLS", &error);
                greeting.fail(CloseReason::TlsHandshake);
            }
            Err(Failure::Refused(reason)) => greeting.fail(reason),
        }
    }

    /// The stream to serve, which is plain only if that is allowed or the core is to turn it away.
    async fn negotiate(
        &self,
        greeting: &mut Greeting,
        mut stream: Stream,
    ) -> Result<Stream, Failure> {
        let options = self.acceptor.options();
        let first = match options.handshake_first {
            HandshakeFirst::Never => false,
            HandshakeFirst::Always => true,
            HandshakeFirst::Fallback(_) if !greeting.is_admitted() => false,
            HandshakeFirst::Fallback(wait) => {
                timeout(wait, stream.starts_tls()).await.unwrap_or(Ok(false))?
            }
        };
        // One too many gets no handshake, or `max_connections` would bound nothing.
        if !greeting.is_admitted() {
            return if first {
                Err(Failure::Refused(CloseReason::MaxConnections))
            } else {
                Ok(stream)
            };
        }
        let deadline = tokio::time::sleep(options.timeout).deadline();
        if !first {
            timeout_at(deadline, stream.write_all(&greeting.info())).await??;
        }
        match timeout_at(deadline, stream.starts_tls()).await {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) | Err(_) if self.optional => return Ok(stream),
            Ok(Ok(false)) => {
                if self.broker.may_log_refusal() {
                    tracing::error!(
                        "{} - TLS handshake error: the client does not speak TLS",
                        self.peer
                    );
                }
                return Err(refuse(stream, TLS_REQUIRED, CloseReason::TlsRequired).await);
            }
            Ok(Err(error)) => return Err(error.into()),
            Err(elapsed) => return Err(elapsed.into()),
        }
        if !self.acceptor.admits(self.peer.ip()) {
            if self.broker.may_log_refusal() {
                tracing::warn!("{} - Rejecting connection due to TLS rate limiting", self.peer);
            }
            return Err(refuse(stream, THROTTLED, CloseReason::MaxConnections).await);
        }
        Ok(timeout_at(deadline, self.acceptor.accept(stream)).await??)
    }
}

async fn refuse(mut stream: Stream, line: &[u8], reason: CloseReason) -> Failure {
    let farewell = async {
        stream.write_all(line).await?;
        stream.shutdown().await?;
        copy(&mut stream.take(LINGER.1), &mut sink()).await
    };
    // The client is refused whether or not it hears why.
    let _ = timeout(LINGER.0, farewell).await;
    Failure::Refused(reason)
}
