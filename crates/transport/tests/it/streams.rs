//! Every stack of layers carries bytes alike.

use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{Reader, Stream, Writer};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{pair, shake, showing, trusting, websocket};

async fn stacks() -> Vec<(Stream, Stream)> {
    let authority = Authority::new();
    let (server, client) = (showing(&authority.issue(&["localhost"])), trusting(&authority));
    let tls = async || {
        let (accepted, dialled) = shake(&server, &client).await;
        (accepted.unwrap(), dialled.unwrap())
    };
    let mut all = vec![pair().await, tls().await];
    for no_masking in [false, true] {
        all.push(websocket::upgrade(pair().await, no_masking).await);
        all.push(websocket::upgrade(tls().await, no_masking).await);
    }
    all
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn any_size(rng: &mut fastrand::Rng) -> usize {
    let most = rng.choice([3, 200, 20_000, 300_000]).unwrap();
    rng.usize(1..most)
}

async fn write_unevenly(mut writer: Writer, bytes: Vec<u8>) {
    let (mut rng, mut rest) = (fastrand::Rng::with_seed(2), &bytes[..]);
    while !rest.is_empty() {
        let piece = &rest[..any_size(&mut rng).min(rest.len())];
        let slices = piece.chunks(any_size(&mut rng)).take(100).flat_map(|chunk| [&[], chunk]);
        let slices: Vec<_> = slices.map(IoSlice::new).collect();
        rest = &rest[writer.write_vectored(&slices).await.unwrap()..];
    }
    writer.flush().await.unwrap();
    // Closing a WebSocket ends both directions, so the writer is kept until all has been read.
    std::future::pending::<()>().await;
}

async fn read_unevenly(mut reader: Reader, len: usize) -> (Vec<u8>, Reader) {
    let (mut rng, mut bytes, mut at) = (fastrand::Rng::with_seed(3), vec![0; len], 0);
    while at < len {
        let end = len.min(at + any_size(&mut rng));
        let read = reader.read(&mut bytes[at..end]).await.unwrap();
        assert_ne!(read, 0);
        at += read;
    }
    (bytes, reader)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn bytes_cross_both_ways_at_once_in_any_pieces() {
    let sent = noise(1 << 20);
    for (number, (server, client)) in stacks().await.into_iter().enumerate() {
        let [one, other] = [server, client].map(|stream| {
            let (reader, writer) = stream.into_split();
            tokio::spawn(write_unevenly(writer, sent.clone()));
            tokio::spawn(read_unevenly(reader, sent.len()))
        });
        let (one, other) = (one.await.unwrap(), other.await.unwrap());
        assert!(one.0 == sent && other.0 == sent, "stack {number}");
    }
}

#[tokio::test]
async fn a_peer_that_does_not_read_stops_the_writer_and_loses_nothing() {
    let block = noise(1 << 20);
    for (mut server, mut client) in stacks().await {
        server.write_all(&block[..1]).await.unwrap();
        let (cx, mut taken) = (&mut Context::from_waker(Waker::noop()), 1);
        while let Poll::Ready(len) =
            Pin::new(&mut server).poll_write(cx, &block[taken % block.len()..])
        {
            taken += len.unwrap();
            assert!(taken < 64 << 20, "more than any socket holds");
        }
        let mut got = Vec::new();
        let (shut, read) = tokio::join!(server.shutdown(), client.read_to_end(&mut got));
        shut.unwrap();
        assert_eq!(read.unwrap(), taken);
        assert!(got.chunks(block.len()).all(|chunk| block.starts_with(chunk)));
    }
}

#[tokio::test]
async fn hanging_up_without_a_goodbye_is_an_ordinary_end() {
    for (mut server, mut client) in stacks().await {
        client.write_all(b"last").await.unwrap();
        client.flush().await.unwrap();
        drop(client);
        let mut got = Vec::new();
        server.read_to_end(&mut got).await.unwrap();
        assert_eq!(got, b"last");
    }
}
