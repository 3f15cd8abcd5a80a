use gnatwire_proto::{
    ClientFrame, DecodeError, Decoded, Limits, Line, MessageRef, ServerFrame, Token,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// The parts from which a frame of any kind can be borrowed.
#[derive(Debug, Clone)]
struct Parts {
    kind: u8,
    tokens: [Vec<u8>; 3],
    optional: bool,
    count: u64,
    text: String,
    headers: Vec<u8>,
    payload: Vec<u8>,
}

prop_compose! {
    fn parts()(
        kind in 0..12u8,
        tokens in prop::array::uniform3(vec(any::<u8>().prop_map(|b| if b" \t\r\n".contains(&b) { b'.' } else { b }), 1..45)),
        optional: bool,
        count: u64,
        text in "[!-~][ -~]{0,20}",
        headers in prop_oneof![Just(Vec::new()), vec(any::<u8>(), 1..20)],
        payload in vec(select(&b"\r\nPUB 1\xff"[..]), 0..120),
    ) -> Parts {
        Parts { kind, tokens, optional, count, text, headers, payload }
    }
}

impl Parts {
    fn token(&self, n: usize) -> Token<'_> {
        Token::new(&self.tokens[n]).unwrap()
    }

    fn message(&self) -> MessageRef<'_> {
        let reply = self.optional.then(|| self.token(1));
        MessageRef { subject: self.token(0), reply, headers: &self.headers, payload: &self.payload }
    }

    fn client(&self) -> ClientFrame<'_> {
        let (sid, line) = (self.token(2), Line::first_of(&self.text));
        match self.kind {
            0 => ClientFrame::Connect(line),
            1 => ClientFrame::Subscribe { filter: self.token(0), queue: self.message().reply, sid },
            2 => ClientFrame::Unsubscribe { sid, max: self.optional.then_some(self.count) },
            3 => ClientFrame::Ping,
            4 => ClientFrame::Pong,
            5 => ClientFrame::Ok,
            6 => ClientFrame::Error(line),
            7 => ClientFrame::Info(line),
            _ => ClientFrame::Publish(self.message()),
        }
    }

    fn server(&self) -> ServerFrame<'_> {
        match self.kind {
            0 => ServerFrame::Info(Line::first_of(&self.text)),
            1 => ServerFrame::Ping,
            2 => ServerFrame::Pong,
            3 => ServerFrame::Ok,
            4 => ServerFrame::Error(Line::first_of(&self.text)),
            _ => ServerFrame::Message { sid: self.token(2), message: self.message() },
        }
    }
}

type Damage = Vec<(Index, u8)>;

fn damage() -> impl Strategy<Value = Damage> {
    vec((any::<Index>(), prop_oneof![select(&b" \t\r\n09\0!"[..]), any::<u8>()]), 0..3)
}

fn damaged(mut bytes: Vec<u8>, damage: Damage) -> Vec<u8> {
    for (at, byte) in damage {
        *at.get_mut(&mut bytes) = byte;
    }
    bytes
}

fn limits() -> impl Strategy<Value = Limits> {
    (30..150usize, 90..150usize).prop_map(|(line, payload)| Limits::new(line, payload))
}

/// The frames that come out when `bytes` arrive `piece` at a time, and the error that ends them.
fn feed(
    bytes: &[u8],
    piece: usize,
    decode: impl Fn(&[u8]) -> Result<Option<(String, usize)>, DecodeError>,
) -> (Vec<String>, Option<DecodeError>) {
    let (mut frames, mut buffer) = (Vec::new(), Vec::new());
    for piece in bytes.chunks(piece) {
        buffer.extend_from_slice(piece);
        loop {
            match decode(&buffer) {
                Ok(Some((frame, len))) => {
                    frames.push(frame);
                    buffer.drain(..len);
                }
                Ok(None) => break,
                Err(error) => return (frames, Some(error)),
            }
        }
    }
    (frames, None)
}

fn shown(decoded: Decoded<impl std::fmt::Debug>) -> Option<(String, usize)> {
    match decoded {
        Decoded::Frame(frame, len) => Some((format!("{frame:?}"), len)),
        Decoded::Incomplete(_) => None,
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn frames_round_trip(parts in parts()) {
        let (mut client, mut server, limits) = (Vec::new(), Vec::new(), Limits::default());
        parts.client().encode(&mut client);
        prop_assert_eq!(ClientFrame::decode(&client, limits), Ok(Decoded::Frame(parts.client(), client.len())));
        parts.server().encode(&mut server);
        prop_assert_eq!(ServerFrame::decode(&server, limits), Ok(Decoded::Frame(parts.server(), server.len())));
    }

    #[test]
    fn client_bytes_read_the_same_however_they_are_split(
        frames in vec(parts(), 1..5), damage in damage(), piece in 1..30usize, limits in limits(),
    ) {
        let mut bytes = Vec::new();
        frames.iter().for_each(|parts| parts.client().encode(&mut bytes));
        let bytes = damaged(bytes, damage);
        let decode = |input: &[u8]| ClientFrame::decode(input, limits).map(shown);
        prop_assert_eq!(feed(&bytes, piece, decode), feed(&bytes, bytes.len(), decode));
    }

    #[test]
    fn server_bytes_read_the_same_however_they_are_split(
        frames in vec(parts(), 1..5), damage in damage(), piece in 1..30usize, limits in limits(),
    ) {
        let mut bytes = Vec::new();
        frames.iter().for_each(|parts| parts.server().encode(&mut bytes));
        let bytes = damaged(bytes, damage);
        let decode = |input: &[u8]| ServerFrame::decode(input, limits).map(shown);
        prop_assert_eq!(feed(&bytes, piece, decode), feed(&bytes, bytes.len(), decode));
    }

    /// Only `PUB` in capitals takes the fast path, so `pub` shows the grammar's answer.
    #[test]
    fn the_fast_path_agrees_with_the_grammar(parts in parts(), damage in damage(), limits in limits()) {
        let mut bytes = Vec::new();
        ClientFrame::Publish(MessageRef { headers: &[], ..parts.message() }).encode(&mut bytes);
        let arguments = damaged(bytes.split_off(3), damage);
        let (fast, slow) = ([b"PUB", &arguments[..]].concat(), [b"pub", &arguments[..]].concat());
        prop_assert_eq!(ClientFrame::decode(&fast, limits), ClientFrame::decode(&slow, limits));
    }
}
