use gnatwire_proto::{HeaderError, Headers};
use proptest::collection::vec;
use proptest::prelude::*;

#[test]
fn a_status_is_read_and_kept_through_changes() {
    let mut headers = Headers::with_status(503, "").unwrap();
    headers.append("Nats-Subject", "a").unwrap();
    assert_eq!(headers.as_wire(), b"NATS/1.0 503\r\nNats-Subject: a\r\n\r\n");
    assert_eq!((headers.status(), headers.description()), (Some(503), None));

    let headers = Headers::from_wire("NATS/1.0 408 Request Timeout\r\n\r\n".into());
    assert_eq!((headers.status(), headers.description()), (Some(408), Some("Request Timeout")));
}

#[test]
fn text_that_would_forge_a_header_is_refused() {
    let mut headers = Headers::new();
    for name in ["", "a b", "a:b", "a\r\n", "é"] {
        assert_eq!(headers.append(name, "x"), Err(HeaderError::Name(name.into())));
    }
    assert_eq!(headers.insert("a", "x\nb: y"), Err(HeaderError::Value("a".into())));
    assert_eq!(Headers::with_status(42, ""), Err(HeaderError::Status(42)));
    assert!(Headers::with_status(400, "x\r\nb: y").is_err());
    assert!(headers.is_empty());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn headers_agree_with_a_list(changes in vec((0..3u8, "[aAb]{1,2}", "([!-~é]( ?[!-~])*)?"), 0..10)) {
        let (mut headers, mut list) = (Headers::new(), Vec::<(&str, &str)>::new());
        for (change, name, value) in &changes {
            match change {
                0 => headers.append(name, value).unwrap(),
                1 => headers.insert(name, value).unwrap(),
                _ => headers.remove(name),
            }
            list.retain(|(other, _)| *change == 0 || other != name);
            list.extend((*change < 2).then_some((name.as_str(), value.as_str())));
        }
        prop_assert_eq!(headers.is_empty(), list.is_empty());
        prop_assert_eq!(headers.iter().collect::<Vec<_>>(), list);
    }

    #[test]
    fn any_block_can_be_read_and_added_to(block in "(NATS/1.0)?[ \r\n:a5é]{0,20}") {
        let mut headers = Headers::from_wire(block.into());
        let status = headers.status();
        headers.insert("a", "x").unwrap();
        prop_assert_eq!(headers.get_all("a").collect::<Vec<_>>(), ["x"]);
        prop_assert_eq!(headers.status(), status);
        prop_assert!(headers.as_wire().starts_with(b"NATS/1.0"));
    }
}
