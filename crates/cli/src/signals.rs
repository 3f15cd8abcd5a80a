//! The signals that a running server answers.

use std::io;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
    Reload,
    ReopenLog,
    LameDuck,
}

impl Signal {
    /// The system's name for it, as nats-server logs it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Interrupt => "interrupt",
            Self::Terminate => "terminated",
            Self::Reload => "hangup",
            Self::ReopenLog => "user defined signal 1",
            Self::LameDuck => "user defined signal 2",
        }
    }
}

/// Signals are kept for [`Self::next`] from the moment this is made.
#[cfg(unix)]
pub(crate) struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

#[cfg(unix)]
impl Signals {
    pub(crate) fn trap() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        // Of two that wait together, the earlier here goes first. A lame duck is usually followed
        // at once by a SIGTERM, which must not overtake it.
        let kinds = [
            (Signal::Interrupt, SignalKind::interrupt()),
            (Signal::LameDuck, SignalKind::user_defined2()),
            (Signal::Terminate, SignalKind::terminate()),
            (Signal::Reload, SignalKind::hangup()),
            (Signal::ReopenLog, SignalKind::user_defined1()),
        ];
        let streams = kinds.into_iter().map(|(meaning, kind)| Ok((meaning, signal(kind)?)));
        streams.collect::<io::Result<_>>().map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        use std::task::Poll;

        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            streams
                .find_map(|(meaning, stream)| {
                    stream.poll_recv(context).is_ready().then_some(*meaning)
                })
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Other systems have only Ctrl-C.
#[cfg(not(unix))]
pub(crate) struct Signals;

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn trap() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        match tokio::signal::ctrl_c().await {
            Ok(()) => Signal::Interrupt,
            Err(_) => std::future::pending().await,
        }
    }
}
