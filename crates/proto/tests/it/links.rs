use gnatwire_proto::{
    DecodeError, Decoded, Dialect, Limits, Line, LinkConnect, LinkFrame, LinkInfo, LinkInterest,
    LinkMessage, MessageRef, Queues, Token,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const DIALECTS: &[Dialect] =
    &[Dialect::Route, Dialect::PinnedRoute, Dialect::Gateway, Dialect::Leaf];

/// The parts from which a frame of any kind can be borrowed.
#[derive(Debug, Clone)]
struct Parts {
    dialect: Dialect,
    kind: u8,
    tokens: [Vec<u8>; 4],
    present: [bool; 2],
    queues: Vec<u8>,
    weight: u32,
    text: String,
    headers: Vec<u8>,
    payload: Vec<u8>,
}

fn token() -> impl Strategy<Value = Vec<u8>> {
    let byte = any::<u8>().prop_map(|b| if b" \t\r\n".contains(&b) { b'.' } else { b });
    prop_oneof![3 => vec(byte, 1..40), 1 => vec(select(&b"+|17"[..]), 1..3)]
}

prop_compose! {
    fn parts()(
        dialect in select(DIALECTS),
        kind in 0..20u8,
        tokens in prop::array::uniform4(token()),
        present: [bool; 2],
        queues in prop_oneof![Just(Vec::new()), vec(token(), 1..9)],
        weight in 0..1_000_000_000u32,
        text in "[!-~][ -~]{0,20}",
        headers in prop_oneof![Just(Vec::new()), vec(any::<u8>(), 1..20)],
        payload in vec(select(&b"\r\nRMSG 1\xff"[..]), 0..120),
    ) -> Parts {
        let queues = queues.join(&b' ');
        Parts { dialect, kind, tokens, present, queues, weight, text, headers, payload }
    }
}

impl Parts {
    fn frame(&self) -> LinkFrame<'_> {
        let token = |n: usize| Token::new(&self.tokens[n]).unwrap();
        let origin = (self.present[0] && self.dialect.names_origin()).then(|| token(0));
        let account = self.dialect.names_account().then(|| token(1));
        let (subject, extra) = (token(2), self.present[1].then(|| token(3)));
        let mut interest = LinkInterest::new(subject, extra);
        (interest.origin, interest.account) = (origin, account);
        let line = Line::first_of(&self.text);
        match self.kind {
            0 => LinkFrame::Info(line),
            1 => LinkFrame::Connect(line),
            2 => LinkFrame::Ping,
            3 => LinkFrame::Pong,
            4 => LinkFrame::Ok,
            5 => LinkFrame::Error(line),
            6 | 7 => LinkFrame::Subscribe { interest, weight: extra.map_or(1, |_| self.weight) },
            8 | 9 => LinkFrame::Unsubscribe(interest),
            10 if self.dialect == Dialect::Gateway => LinkFrame::AccountWanted(subject),
            11 if self.dialect == Dialect::Gateway => LinkFrame::AccountUnwanted(subject),
            _ => {
                let (headers, payload) = (&self.headers[..], &self.payload[..]);
                let message = MessageRef { subject, reply: extra, headers, payload };
                let queues = Queues::new(&self.queues);
                let mut message = LinkMessage::new(message);
                (message.origin, message.account, message.queues) = (origin, account, queues);
                LinkFrame::Message(message)
            }
        }
    }

    fn bytes(&self, damage: &[(Index, u8)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.frame().encode(self.dialect, &mut bytes);
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = *byte;
        }
        bytes
    }
}

fn damage() -> impl Strategy<Value = Vec<(Index, u8)>> {
    vec((any::<Index>(), prop_oneof![select(&b" \t\r\n09+|\0"[..]), any::<u8>()]), 0..3)
}

fn limits() -> impl Strategy<Value = Limits> {
    prop_oneof![
        Just(Limits::default()),
        (0..150usize, 0..150usize).prop_map(|(a, b)| Limits::new(a, b))
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_frame_decodes_to_what_was_encoded(parts in parts(), after in vec(any::<u8>(), 0..9)) {
        let bytes = parts.bytes(&[]);
        let input = [&bytes[..], &after].concat();
        let decoded = LinkFrame::decode(&input, parts.dialect, Limits::default());
        prop_assert_eq!(decoded, Ok(Decoded::Frame(parts.frame(), bytes.len())));
    }

    #[test]
    fn no_split_changes_the_outcome(parts in parts(), damage in damage(), limits in limits()) {
        let bytes = parts.bytes(&damage);
        let whole = LinkFrame::decode(&bytes, parts.dialect, limits);
        for end in 0..bytes.len() {
            let early = LinkFrame::decode(&bytes[..end], parts.dialect, limits);
            if !matches!(early, Ok(Decoded::Incomplete(_))) {
                prop_assert_eq!(early, whole);
            }
        }
    }

    /// Only the general grammar reads an operation in lower case.
    #[test]
    fn the_short_cut_agrees_with_the_grammar(parts in parts(), damage in damage(), limits in limits()) {
        let bytes = parts.bytes(&damage);
        let mut lower = bytes.clone();
        lower[0].make_ascii_lowercase();
        let decode = |bytes| LinkFrame::decode(bytes, parts.dialect, limits);
        prop_assert_eq!(decode(&bytes), decode(&lower));
    }

    #[test]
    fn no_input_panics(parts in parts(), dialect in select(DIALECTS), noise in vec(any::<u8>(), 0..60)) {
        for input in [&parts.bytes(&[]), &noise] {
            if let Ok(Decoded::Frame(_, len)) = LinkFrame::decode(input, dialect, Limits::default()) {
                prop_assert!(len <= input.len());
            }
            let _ = (LinkInfo::from_json(input), LinkConnect::from_json(input));
        }
    }
}

#[test]
fn lines_seen_from_nats_server_are_written_back_unchanged() {
    for (dialect, text) in [
        (Dialect::Route, "RS+ A foo q0 1\r\n"),
        (Dialect::Route, "RS- A foo q0\r\n"),
        (Dialect::Route, "LS+ edge A foo q3 1\r\n"),
        (Dialect::Route, "LS- edge A foo\r\n"),
        (Dialect::Route, "RMSG A foo | q0 q3 1\r\nx\r\n"),
        (Dialect::Route, "HMSG A foo + rep q1 12 13\r\nNATS/1.0\r\n\r\nx\r\n"),
        (Dialect::Route, "LMSG edge A foo | q1 0 1\r\nx\r\n"),
        (Dialect::Route, "LMSG edge A foo + rep q1 12 13\r\nNATS/1.0\r\n\r\nx\r\n"),
        (Dialect::PinnedRoute, "RS+ $SYS.REQ.ACCOUNT.*.SUBSZ\r\n"),
        (Dialect::Gateway, "RMSG A foo | q1 q3 q0 1\r\nx\r\n"),
        (Dialect::Leaf, "LS+ foo q3 1\r\n"),
        (Dialect::Leaf, "LS- foo q0\r\n"),
        (Dialect::Leaf, "LMSG foo | q3 1\r\nx\r\n"),
    ] {
        let decoded = LinkFrame::decode(text.as_bytes(), dialect, Limits::default());
        let Ok(Decoded::Frame(frame, _)) = decoded else { panic!("{text}: {decoded:?}") };
        let mut out = Vec::new();
        frame.encode(dialect, &mut out);
        assert_eq!(String::from_utf8(out).unwrap(), text);
    }
}

#[test]
fn malformed_and_foreign_operations_are_refused() {
    use DecodeError::{BadArguments, UnknownOperation};
    for (dialect, text, error) in [
        (Dialect::Leaf, "RS+ foo\r\n", UnknownOperation),
        (Dialect::Leaf, "PUB foo 0\r\n\r\n", UnknownOperation),
        (Dialect::Gateway, "LS+ edge A foo\r\n", UnknownOperation),
        (Dialect::Route, "A+ A\r\n", UnknownOperation),
        (Dialect::Leaf, "LS+ foo q\r\n", BadArguments),
        (Dialect::Leaf, "LS+ foo q -1\r\n", BadArguments),
        (Dialect::Leaf, "LS+ foo q 99999999999\r\n", BadArguments),
        (Dialect::Route, "LS+ edge A foo q 1 more\r\n", BadArguments),
        (Dialect::Leaf, "LMSG foo a b 0\r\n\r\n", BadArguments),
        (Dialect::Leaf, "HMSG foo 2 1\r\nx\r\n", BadArguments),
        (Dialect::Route, "RMSG foo 0\r\n\r\n", BadArguments),
    ] {
        assert_eq!(
            LinkFrame::decode(text.as_bytes(), dialect, Limits::default()),
            Err(error),
            "{text}"
        );
    }
}

#[test]
fn link_json_is_read_leniently_and_survives_a_round_trip() {
    let json =
        br#"{"Server_ID":"N","import":{"allow":["\u003e"],"deny":null},"export":null,"x":1} "#;
    let info = LinkInfo::from_json(json).unwrap();
    assert_eq!(info.server_id, "N");
    assert_eq!(info.import.as_ref().unwrap().allow, Some(vec![">".to_owned()]));
    assert_eq!(LinkInfo::from_json(info.to_json().as_bytes()), Ok(info));

    let connect = LinkConnect::default().to_json();
    assert!(connect.contains(r#""verbose":false"#) && !connect.contains("lang"));
}
