use gnatwire_proto::{ClientFrame, Decoded, Limits, Line, MessageRef, Token};

/// The frame in its usual spelling, or what stands in its way.
fn read(input: &str) -> String {
    match ClientFrame::decode(input.as_bytes(), Limits::new(16, 100)) {
        Ok(Decoded::Frame(frame, len)) => {
            assert_eq!(len, input.len(), "{input:?}");
            let mut out = Vec::new();
            frame.encode(&mut out);
            String::from_utf8(out).unwrap()
        }
        Ok(Decoded::Incomplete(len)) => format!("{len:?}"),
        Err(error) => error.to_string(),
    }
}

#[test]
fn frames_are_read_as_people_type_them() {
    for (typed, usual) in [
        ("pub \t a\tb  2 \nhi\r\n", "PUB a b 2\r\nhi\r\n"),
        ("HPUB a 0 1\r\nx\r\n", "PUB a 1\r\nx\r\n"),
        ("Sub a q 1\n", "SUB a q 1\r\n"),
        ("UNSUB 1 soon\r\n", "UNSUB 1\r\n"),
        ("ping me\r\n", "PING\r\n"),
        ("CONNECT{}\r\n", "CONNECT {}\r\n"),
        ("SUB      aaaaaaaaaaaaaa 1\r\n", "SUB aaaaaaaaaaaaaa 1\r\n"),
    ] {
        assert_eq!(read(typed), usual);
    }
}

#[test]
fn bad_input_is_refused_as_soon_as_it_shows() {
    for (input, outcome) in [
        ("", "None"),
        ("PU", "None"),
        ("X", "unknown protocol operation"),
        ("PUBX", "unknown protocol operation"),
        ("\r\n", "unknown protocol operation"),
        ("MSG a 1 0\r\n", "unknown protocol operation"),
        ("PUB a\r\n", "malformed arguments"),
        ("PUB a b c 1\r\n", "malformed arguments"),
        ("PUB a -1\r\n", "malformed arguments"),
        ("PUB a 9999999999\r\n", "malformed arguments"),
        ("HPUB a 2 1\r\n", "malformed arguments"),
        ("SUB a\r\n", "malformed arguments"),
        ("PUB a 100\r\n", "Some(113)"),
        ("PUB a 101\r\n", "maximum payload exceeded: 101 vs 100"),
        ("PUB a 1\r\nxy", "the payload does not have the announced size"),
        ("SUB aaaaaaaaaaaaaa 1\r", "None"),
        ("SUB aaaaaaaaaaaaaaa 1", "maximum control line exceeded"),
        ("PUB aaaaaaaaaaaaaaa 0\r\n\r\n", "maximum control line exceeded"),
        (&format!("SUB{:100}", ""), "maximum control line exceeded"),
    ] {
        assert_eq!(read(input), outcome, "{input:?}");
    }
}

#[test]
fn fields_cannot_break_out_of_their_line() {
    for bad in ["", "a b", "a\tb", "a\r", "a\n"] {
        assert_eq!(Token::new(bad.as_bytes()), None);
    }
    for (len, at) in (1..30).flat_map(|len| (0..len).map(move |at| (len, at))) {
        for (byte, is_allowed) in [(b' ', false), (b'\n', false), (1, true), (0xa0, true)] {
            let mut bytes = vec![b'a'; len];
            bytes[at] = byte;
            assert_eq!(Token::new(&bytes).is_some(), is_allowed);
        }
    }
    assert_eq!(Line::new(b"a\nPING"), None);
    assert_eq!(Line::first_of("a\r\nPING").as_bytes(), b"a");
    assert_eq!(Token::new(b"\x1b[2J\xff").unwrap().to_string(), r"\u{1b}[2J\xff");
}

#[test]
fn a_delivery_states_its_size_in_plain_digits() {
    let (payload, token) = ([0; 10_001], Token::new(b"a").unwrap());
    for size in 0..=payload.len() {
        let mut head = Vec::new();
        MessageRef::new(token, &payload[..size]).encode_delivery_head(token, &mut head);
        assert_eq!(head, format!("MSG a a {size}\r\n").as_bytes());
    }
}
