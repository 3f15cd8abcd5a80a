//! A TCP relay that counts, to show what a link really puts on the wire.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;

/// Passes connections on until it is dropped. Each lasts until one of its ends closes.
#[derive(Debug)]
pub(super) struct Relay {
    pub(super) address: SocketAddr,
    bytes: Arc<AtomicUsize>,
    stopped: Arc<AtomicBool>,
}

impl Relay {
    pub(super) fn to(target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let relay = Self {
            address: listener.local_addr()?,
            bytes: Arc::default(),
            stopped: Arc::default(),
        };
        let (bytes, stopped) = (Arc::clone(&relay.bytes), Arc::clone(&relay.stopped));
        thread::spawn(move || -> Result<()> {
            loop {
                let (near, _) = listener.accept()?;
                if stopped.load(Ordering::SeqCst) {
                    return Ok(());
                }
                let far = TcpStream::connect(target)?;
                for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                    to.set_nodelay(true)?;
                    let bytes = Arc::clone(&bytes);
                    thread::spawn(move || pump(from, to, &bytes));
                }
            }
        });
        Ok(relay)
    }

    /// How many bytes have passed, in both directions.
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Ordering::SeqCst)
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, bytes: &AtomicUsize) {
    let mut buffer = [0; 16 << 10];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        bytes.fetch_add(read, Ordering::SeqCst);
        if to.write_all(&buffer[..read]).is_err() {
            break;
        }
    }
    // It fails only if that end has gone too.
    let _ = to.shutdown(Shutdown::Both);
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread, unless that has already ended.
        let _ = TcpStream::connect(self.address);
    }
}
