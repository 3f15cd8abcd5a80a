use gnatwire_proto::{Connect, Info, JsonError, Secret};

#[test]
fn connect_is_read_as_leniently_as_by_nats_server() {
    let connect =
        Connect::from_json(b"{\"Verbose\":false,\"lang\":null,\"x\":[1],\"name\":\"\xff\"} ");
    let connect = connect.unwrap();
    assert!(!connect.verbose && connect.pedantic && connect.echo);
    assert_eq!((connect.name.as_str(), connect.lang.as_str()), ("\u{fffd}", ""));
    assert_eq!(Connect::from_json(b"null"), Ok(Connect::default()));
}

#[test]
fn bad_json_is_refused_without_being_quoted() {
    assert_eq!(Connect::from_json(br#"{"verbose":"hunter2"}"#), Err(JsonError::Type));
    for bad in ["", "[]", "{", "{} x", &"[".repeat(4000)] {
        assert!(matches!(Connect::from_json(bad.as_bytes()), Err(JsonError::Syntax(_))), "{bad}");
    }
}

#[test]
fn the_handshake_round_trips_on_one_line() {
    let mut connect = Connect::default();
    connect.name = "two\r\nlines".into();
    connect.pass = Secret::new("hunter2");
    assert!(!connect.to_json().contains(['\r', '\n']));
    assert_eq!(Connect::from_json(connect.to_json().as_bytes()), Ok(connect));

    let mut info = Info::default();
    assert!(!info.to_json().contains("ldm"));
    info.ldm = true;
    info.connect_urls = vec!["a:4222".into()];
    assert_eq!(Info::from_json(info.to_json().as_bytes()), Ok(info));
}
