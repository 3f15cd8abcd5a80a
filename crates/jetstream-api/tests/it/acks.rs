//! Ack subjects and the answers to publishes.

use gnatwire_jetstream_api::{AckSubject, ErrorCode, PubAck, PubAckWriter, read_response};

#[test]
fn ack_subjects_of_both_versions_are_read_and_written_again() {
    for subject in [
        "$JS.ACK.S.C.1.2.3.4.5",
        "$JS.ACK._.hash.S.C.1.2.3.4.5",
        "$JS.ACK.hub.hash.S.C.1.2.3.4.5",
        "$JS.ACK._.hash.8.9.1.2.3.4.5",
        "$JS.ACK.8.9.1.2.3.4.5",
    ] {
        let ack = AckSubject::parse(subject.as_bytes()).unwrap();
        let numbers = [ack.deliveries, ack.stream_seq, ack.consumer_seq, ack.time, ack.pending];
        assert_eq!(numbers, [1, 2, 3, 4, 5], "{subject}");
        assert_eq!(ack.domain.is_some(), subject.contains("hub"));
        let mut written = Vec::new();
        ack.write(&mut written);
        assert_eq!(written, subject.as_bytes());
    }
}

#[test]
fn only_version_2_may_have_more_tokens() {
    assert_eq!(AckSubject::parse(b"$JS.ACK._.hash.S.C.1.2.3.4.5.more.6").unwrap().pending, 5);
    assert_eq!(AckSubject::parse(b"$JS.ACK.S.C.1.2.3.4.5.6"), None);
}

#[test]
fn malformed_ack_subjects_are_refused() {
    for subject in [
        "",
        "$JS.ACK.",
        "$JS.FC.S.C.1.2.3.4.5",
        "$JS.ACK.S.C.1.2.3.4",
        "$JS.ACK.S.C.1.2.3.4.5.",
        "$JS.ACK.S..1.2.3.4.5",
        "$JS.ACK.S.C.1.-2.3.4.5",
        "$JS.ACK.S.C.1.2x.3.4.5",
        "$JS.ACK.S.C.1.18446744073709551616.3.4.5",
    ] {
        assert_eq!(AckSubject::parse(subject.as_bytes()), None, "{subject}");
    }
}

#[test]
fn answers_to_publishes_are_json_whatever_the_stream_is_called() {
    let writer = PubAckWriter::new("a\"b");
    let (mut stored, mut duplicate, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    let error = ErrorCode::StreamWrongLastMsgId.with("\"{}\r\n");
    writer.stored(u64::MAX, &mut stored);
    writer.duplicate(3, &mut duplicate);
    writer.refused(&error, &mut refused);

    let ack: PubAck = read_response(&stored).unwrap();
    assert_eq!((ack.stream.as_str(), ack.seq, ack.duplicate), ("a\"b", u64::MAX, false));
    assert!(read_response::<PubAck>(&duplicate).unwrap().duplicate);
    assert_eq!(read_response::<PubAck>(&refused), Err(error));
}
