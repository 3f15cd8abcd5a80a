//! Errors, statuses, durations and pages.

use std::time::Duration;

use gnatwire_jetstream_api::{ApiError, DurationText, ErrorCode, Page, Status};

#[test]
fn every_error_knows_its_kind_and_shows_its_detail() {
    let kinds: Vec<_> = (0..=u16::MAX).filter_map(ErrorCode::from_number).collect();
    assert!(kinds.len() > 190);
    for kind in kinds {
        assert_eq!(ApiError::from(kind).kind(), Some(kind));
        let error = kind.with("DETAIL");
        assert!((400..600).contains(&error.code));
        assert!(
            error.description.contains("DETAIL") && !error.description.contains("{}"),
            "{error}"
        );
    }
}

#[test]
fn a_status_detail_cannot_add_headers() {
    let mut out = Vec::new();
    Status::BAD_REQUEST.write_with("a\r\nNats-Stream: b", &mut out);
    assert_eq!(out, b"NATS/1.0 400 Bad Request - a  Nats-Stream: b\r\n\r\n");
}

#[test]
fn durations_read_as_they_do_from_nats_server() {
    for (nanos, text) in [
        (0, "0s"),
        (100, "100ns"),
        (1_050, "1.05µs"),
        (250_000_000, "250ms"),
        (10_000_000_000, "10s"),
        (60_000_000_000, "1m0s"),
        (3_600_500_000_000, "1h0m0.5s"),
        (i64::MAX.unsigned_abs(), "2562047h47m16.854775807s"),
    ] {
        assert_eq!(DurationText(Duration::from_nanos(nanos)).to_string(), text);
    }
}

#[test]
fn a_page_past_the_end_is_empty() {
    assert_eq!(Page::new(5, 3, 4).select(0..5).collect::<Vec<_>>(), [3, 4]);
    let page = Page::new(5, usize::MAX, 4);
    assert_eq!((page.offset, page.select(0..5).count()), (5, 0));
}
