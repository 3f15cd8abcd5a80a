use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};

use crate::Address;

/// The system lowers this to its own limit. It absorbs every client reconnecting at once.
const BACKLOG: i32 = 65_535;
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// A listening TCP socket. Clones share it: one task accepts, and any clone can close it.
///
/// ```
/// use gnatwire_transport::{Address, Listener};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), gnatwire_transport::ListenError> {
/// let listener = Listener::bind(&Address::new("127.0.0.1", 0)).await?;
/// assert_ne!(listener.address().port, 0);
/// listener.close();
/// assert!(listener.accept().await.is_none());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Listener {
    address: Address,
    local: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    socket: Option<TcpListener>,
    acceptor: Option<Waker>,
}

/// An address could not be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct ListenError {
    address: Address,
    cause: io::Error,
}

impl ListenError {
    /// The system's reason, such as [`ErrorKind::AddrInUse`].
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }
}

impl Listener {
    /// Listens on `address`. A name's IPv4 address is preferred, and `0.0.0.0` takes IPv6 too where
    /// the host has it; both as in nats-server.
    pub async fn bind(address: &Address) -> Result<Self, ListenError> {
        let error = |cause| ListenError { address: address.clone(), cause };
        let mut found: Vec<SocketAddr> =
            lookup_host((address.host.as_str(), address.port)).await.map_err(error)?.collect();
        found.sort_by_key(SocketAddr::is_ipv6);
        let wanted = *found.first().ok_or_else(|| error(ErrorKind::AddrNotAvailable.into()))?;
        let socket = if wanted.ip() == Ipv4Addr::UNSPECIFIED {
            listen((Ipv6Addr::UNSPECIFIED, wanted.port()).into()).or_else(|_| listen(wanted))
        } else {
            listen(wanted)
        };
        let socket = socket.map_err(error)?;
        let port = socket.local_addr().map_err(error)?.port();
        Ok(Self {
            address: Address::new(&address.host, port),
            local: SocketAddr::new(wanted.ip(), port),
            state: Arc::new(Mutex::new(State { socket: Some(socket), acceptor: None })),
        })
    }

    /// The host as it was given, with the port that is in use.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The IP address and port that are in use.
    pub fn local_addr(&self) -> SocketAddr {
        self.local
    }

    /// Where a program on this host connects: as [`address`](Self::address), with loopback in
    /// place of "every interface".
    pub fn dial_address(&self) -> Address {
        match self.local {
            SocketAddr::V4(at) if at.ip().is_unspecified() => Address::new("127.0.0.1", at.port()),
            SocketAddr::V6(at) if at.ip().is_unspecified() => Address::new("::1", at.port()),
            _ => self.address.clone(),
        }
    }

    /// The next connection and its peer, or `None` once closed. A failure to accept, such as
    /// running out of descriptors, is logged and retried with a growing pause.
    pub async fn accept(&self) -> Option<(TcpStream, SocketAddr)> {
        let mut pause = FIRST_RETRY;
        loop {
            match poll_fn(|cx| self.poll_accept(cx)).await? {
                Ok((stream, peer)) => {
                    // This fails only on a connection that is already reset, which its first read
                    // will report.
                    let _ = stream.set_nodelay(true);
                    return Some((stream, SocketAddr::new(peer.ip().to_canonical(), peer.port())));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let address = &self.address;
                    tracing::error!("Cannot accept on {address}, retrying in {pause:?}: {error}");
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_RETRY);
                }
            }
        }
    }

    fn poll_accept(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<(TcpStream, SocketAddr)>>> {
        let mut state = self.state.lock();
        state.acceptor = Some(cx.waker().clone());
        match &state.socket {
            Some(socket) => socket.poll_accept(cx).map(Some),
            None => Poll::Ready(None),
        }
    }

    /// Stops listening. The port is free when this returns.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.socket = None;
        if let Some(acceptor) = state.acceptor.take() {
            acceptor.wake();
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restarted server must get its port back while old connections are in TIME_WAIT. On Windows
    // that is so already, and the option would let another program take a port that is in use.
    #[cfg(not(windows))]
    socket.set_reuse_address(true)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn closing_frees_the_port_and_ends_a_waiting_accept() {
        let listener = Listener::bind(&Address::new("127.0.0.1", 0)).await.unwrap();
        let taken = Listener::bind(listener.address()).await.unwrap_err();
        assert_eq!(taken.kind(), ErrorKind::AddrInUse);

        let (accepted, ()) = tokio::join!(listener.accept(), async { listener.close() });
        assert!(accepted.is_none());
        Listener::bind(listener.address()).await.unwrap();
    }

    #[tokio::test]
    async fn a_name_is_resolved_and_kept() {
        let listener = Listener::bind(&Address::new("localhost", 0)).await.unwrap();
        assert_eq!(listener.dial_address().host, "localhost");
        let client = TcpStream::connect(listener.local_addr()).await.unwrap();
        let (stream, peer) = listener.accept().await.unwrap();
        assert_eq!(peer, client.local_addr().unwrap());
        assert!(stream.nodelay().unwrap());
    }
}
