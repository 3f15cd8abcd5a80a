//! Distinguished names, compared by their parts and never as text.

use std::str::Bytes;

use x509_cert::der::asn1::{Any, ObjectIdentifier};
use x509_cert::der::{Decode, Tag, Tagged};
use x509_cert::name::Name;

const TYPES: &[(&str, &str)] = &[
    ("CN", "2.5.4.3"),
    ("SN", "2.5.4.4"),
    ("SERIALNUMBER", "2.5.4.5"),
    ("C", "2.5.4.6"),
    ("L", "2.5.4.7"),
    ("ST", "2.5.4.8"),
    ("STREET", "2.5.4.9"),
    ("O", "2.5.4.10"),
    ("OU", "2.5.4.11"),
    ("TITLE", "2.5.4.12"),
    ("POSTALCODE", "2.5.4.17"),
    ("GN", "2.5.4.42"),
    ("UID", "0.9.2342.19200300.100.1.1"),
    ("DC", "0.9.2342.19200300.100.1.25"),
    ("EMAILADDRESS", "1.2.840.113549.1.9.1"),
];

/// A type and its value.
type Attribute = (ObjectIdentifier, String);

/// Relative names in the order of RFC 4514, the most specific first. Each is sorted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct DistinguishedName(Vec<Vec<Attribute>>);

impl DistinguishedName {
    /// `None` for an empty name, or one with a value that is not text.
    pub(super) fn of(name: &Name) -> Option<Self> {
        let mut parts = Vec::new();
        for part in name.iter_rdn() {
            let attributes = part.iter().map(|pair| Some((pair.oid, text_of(&pair.value)?)));
            parts.push(attributes.collect::<Option<_>>()?);
        }
        parts.reverse();
        Self::new(parts)
    }

    /// Reads the form of RFC 4514, and allows spaces around its separators.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = vec![Vec::new()];
        let mut rest = text.bytes();
        loop {
            let kind: Vec<u8> = rest.by_ref().take_while(|&byte| byte != b'=').collect();
            let kind = attribute_type(str::from_utf8(&kind).ok()?.trim())?;
            let (value, separator) = value(&mut rest)?;
            parts.last_mut()?.push((kind, value));
            match separator {
                Some(b',') => parts.push(Vec::new()),
                Some(_) => {}
                None => return Self::new(parts),
            }
        }
    }

    fn new(mut parts: Vec<Vec<Attribute>>) -> Option<Self> {
        parts.iter_mut().for_each(|part| part.sort());
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// As `openssl x509 -subject` prints it.
    pub(crate) fn reversed(&self) -> Self {
        Self(self.0.iter().rev().cloned().collect())
    }

    /// Whether it starts and ends with different types, so that its direction can be told.
    pub(crate) fn has_distinct_ends(&self) -> bool {
        let kind = |part: Option<&Vec<Attribute>>| part?.first().map(|(kind, _)| *kind);
        kind(self.0.first()) != kind(self.0.last())
    }

    /// The same whatever the order of its types. Values of one type keep their order, which is
    /// what tells `DC=a,DC=b` from `DC=b,DC=a`.
    pub(crate) fn sorted(&self) -> Self {
        let mut parts = self.0.clone();
        parts.sort_by_key(|part| part.first().map(|(kind, _)| *kind));
        Self(parts)
    }
}

fn attribute_type(name: &str) -> Option<ObjectIdentifier> {
    let known = TYPES.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
    ObjectIdentifier::new(known.map_or(name, |(_, digits)| digits)).ok()
}

/// Takes one value, and the `,` or `+` after it.
fn value(rest: &mut Bytes<'_>) -> Option<(String, Option<u8>)> {
    let (mut value, mut significant, mut encoded) = (Vec::new(), 0, false);
    let separator = loop {
        match rest.next() {
            end @ (None | Some(b',' | b'+')) => break end,
            Some(b' ') if value.is_empty() => continue,
            Some(b' ') => {
                value.push(b' ');
                continue;
            }
            Some(b'#') if value.is_empty() && !encoded => encoded = true,
            Some(b'\\') => value.push(match rest.next()? {
                high if high.is_ascii_hexdigit() => *hex(&[high, rest.next()?])?.first()?,
                byte => byte,
            }),
            Some(byte) => value.push(byte),
        }
        significant = value.len();
    };
    value.truncate(significant);
    let text = if encoded {
        text_of(&Any::from_der(&hex(&value)?).ok()?)?
    } else {
        String::from_utf8(value).ok()?
    };
    (!text.is_empty()).then_some((text, separator))
}

fn hex(digits: &[u8]) -> Option<Vec<u8>> {
    data_encoding::HEXLOWER_PERMISSIVE.decode(digits).ok()
}

fn text_of(value: &Any) -> Option<String> {
    let bytes = value.value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::NumericString => {
            String::from_utf8(bytes.to_vec()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .map(Result::ok)
                .collect()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> DistinguishedName {
        DistinguishedName::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_name_are_equal() {
        for (one, other) in [
            ("CN=a b,O=c", "cn = a b , o = c"),
            ("CN=a", "2.5.4.3=#0c0161"),
            ("CN=a\\,b", "CN=a\\2Cb"),
            ("OU=a+OU=b", "OU=b+OU=a"),
        ] {
            assert_eq!(name(one), name(other));
        }
    }

    #[test]
    fn near_misses_differ_in_any_order() {
        for (one, other) in [
            ("CN=a", "CN=A"),
            ("CN=a", "CN=a\\ "),
            ("CN=a,O=b", "CN=a\\,O=b"),
            ("CN=a,O=b", "CN=a+O=b"),
            ("CN=a,O=b", "CN=b,O=a"),
            ("CN=a,CN=a,O=b", "CN=a,O=b,O=b"),
            ("DC=a,DC=b", "DC=b,DC=a"),
        ] {
            assert_ne!(name(one).sorted(), name(other).sorted(), "{one}");
        }
    }

    #[test]
    fn other_text_is_no_name() {
        for text in ["", "CN", "CN=", "CN=a,", "CN=a\\", "CN=#zz", "a@b.c", "spiffe://a/b=c", "9=a"]
        {
            assert_eq!(DistinguishedName::parse(text), None, "{text}");
        }
    }
}
