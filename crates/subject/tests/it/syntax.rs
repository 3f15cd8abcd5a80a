use gnatwire_subject::SubjectErrorKind::*;
use gnatwire_subject::{Filter, Index, Subject, ToFilter};

#[test]
fn each_rule_is_named_when_broken() {
    for (text, as_subject, as_filter) in [
        ("a", None, None),
        ("é.漢.$x", None, None),
        ("a*.>b.**", None, None),
        ("", Some(Empty), Some(Empty)),
        (".", Some(EmptyToken), Some(EmptyToken)),
        (".a", Some(EmptyToken), Some(EmptyToken)),
        ("a.", Some(EmptyToken), Some(EmptyToken)),
        ("a..b", Some(EmptyToken), Some(EmptyToken)),
        ("a b", Some(Whitespace), Some(Whitespace)),
        ("a\tb", Some(Whitespace), Some(Whitespace)),
        ("a\r\nPUB", Some(Whitespace), Some(Whitespace)),
        ("a.*", Some(Wildcard), None),
        (">", Some(Wildcard), None),
        ("a.>.b", Some(Wildcard), Some(TailNotLast)),
    ] {
        assert_eq!(Subject::new(text).err().map(|e| e.kind()), as_subject, "{text:?}");
        assert_eq!(Subject::is_valid(text), as_subject.is_none(), "{text:?}");
        assert_eq!(Filter::new(text).err().map(|e| e.kind()), as_filter, "{text:?}");
    }
}

#[test]
fn an_error_shows_the_text_escaped() {
    let error = Subject::new("a\nb").unwrap_err();
    assert_eq!(error.to_string(), r#"invalid subject "a\nb": it contains white space"#);
}

#[test]
fn a_subject_from_the_wire_can_neither_break_a_line_nor_become_a_pattern() {
    assert_eq!(Subject::from_wire(b"a b\r\n"), "a\u{fffd}b\u{fffd}\u{fffd}");
    assert_eq!(Subject::from_wire(b""), "\u{fffd}");
    assert_eq!(Subject::from_wire(b"a.>").to_filter().unwrap_err().kind(), Wildcard);
}

#[test]
fn very_deep_filters_do_not_overflow_the_stack() {
    let deep = |token| vec![token; 200_000].join(".");
    let mut index = Index::new();
    index.insert(&Filter::new(&deep("*")).unwrap(), 1);
    let id = index.insert(&Filter::new(&deep("a")).unwrap(), 2);
    assert_eq!(index.matches(&deep("a")).sum::<i32>(), 3);
    assert_eq!(index.remove(id), Some(2));
}
