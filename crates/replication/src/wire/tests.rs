use bytes::Bytes;
use raft::eraftpb::{Entry, Message, MessageType};

use super::members::{Membership, servers};
use super::note::{Note, Report, Tip};
use super::packet::{self, Packet, Receipt, Run, Sender};

fn append(log_term: u64, terms: &[u64]) -> Message {
    let mut m = Message { term: 5, index: 9, log_term, commit: 7, ..Message::default() };
    m.set_msg_type(MessageType::MsgAppend);
    for (&term, index) in terms.iter().zip(10..) {
        let data = vec![index as u8; index as usize - 10].into();
        m.entries.push(Entry { index, term, data, ..Entry::default() });
    }
    m
}

fn notes() -> Vec<Note> {
    let (tip, bytes) = (Tip { term: 2, index: 3 }, Bytes::from_static(b"opaque"));
    let report = Report { term: 4, remembers: true, tip, voters: vec![u64::MAX, 1] };
    vec![
        Note::Raft { incarnation: 1, message: append(3, &[3, 4, 5]) },
        Note::Sleep { term: 1, index: 2 },
        Note::Nudge,
        Note::Resign { term: 1 },
        Note::RollCall { nonce: u64::MAX },
        Note::Present { nonce: 1, report },
        Note::Lost { nonce: 1 },
        Note::Target { nonce: 1, term: 4, tip },
        Note::Diverged { term: 4, tip },
        Note::Removed { term: 1, version: 2 },
        Note::Fill { term: 1, from_leader: true, bytes: bytes.clone() },
        Note::Repair { incarnation: 1, bytes },
    ]
}

fn flat(note: Note) -> Bytes {
    note.encode(Vec::new()).concat().into()
}

fn membership() -> Membership {
    let [voters, learners] =
        [["a", "b"], ["c", "é"]].map(|names| servers(&names.map(String::from)));
    Membership { incarnation: 1, version: 2, wanted: learners.clone(), voters, learners }
}

#[test]
fn everything_decodes_to_what_was_encoded() {
    for note in notes() {
        assert_eq!(Note::decode(flat(note.clone())), Ok(note));
    }
    assert_eq!(Membership::decode(&membership().encode()), Ok(membership()));
    let sender = Sender { name: "a".into(), boot: 7 };
    let beat = Packet::Beat { max_packet: 9, status: "well".into() };
    assert_eq!(packet::decode(sender.beat(9, b"well")), Ok((sender.clone(), beat)));
    let head =
        Run { position: 1, wants_receipt: true, receipt: Receipt { boot: 2, heard: [3, 4] } };
    let bytes = sender.run(head, 0);
    assert_eq!(bytes.len(), sender.run_head_len());
    let run = Packet::Run { head, fragments: Bytes::new() };
    assert_eq!(packet::decode(bytes.into()), Ok((sender, run)));
}

#[test]
fn raft_messages_that_no_leader_would_send_are_refused() {
    let mut proposal = append(3, &[]);
    proposal.set_msg_type(MessageType::MsgPropose);
    let local = Message { term: 0, ..append(0, &[]) };
    let endless = Message { index: u64::MAX, ..append(3, &[]) };
    for message in [proposal, local, endless, append(3, &[2]), append(3, &[5, 4]), append(3, &[6])]
    {
        assert!(Note::decode(flat(Note::Raft { incarnation: 0, message })).is_err());
    }
}

#[test]
fn cut_or_changed_bytes_are_refused_or_mean_something_else() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut spoil = |bytes: &[u8]| {
        let (mut bytes, at) = (bytes.to_vec(), rng.usize(..bytes.len()));
        if rng.bool() {
            bytes.truncate(at);
        } else {
            bytes[at] ^= rng.u8(1..);
        }
        Bytes::from(bytes)
    };
    let beat = Sender { name: "a".into(), boot: 7 }.beat(9, b"well");
    for _ in 0..500 {
        for note in notes() {
            assert_ne!(Note::decode(spoil(&flat(note.clone()))), Ok(note));
        }
        assert_ne!(Membership::decode(&spoil(&membership().encode())), Ok(membership()));
        assert_ne!(packet::decode(spoil(&beat)), packet::decode(beat.clone()));
    }
}
