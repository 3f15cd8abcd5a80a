use std::fmt;

use bytes::{Bytes, BytesMut};

const VERSION: &str = "NATS/1.0";

/// A message's headers: an optional status, and named values in order.
///
/// They are kept as they stand on the wire and read on demand, so forwarding and cloning cost
/// nothing. As in NATS, names are case-sensitive and may repeat. Servers forward any block, so
/// reading is lenient: a line that is not a UTF-8 `name: value` is passed over.
///
/// ```
/// use gnatwire_proto::Headers;
///
/// let mut headers = Headers::new();
/// headers.append("Trace-Id", "4bf9")?;
/// assert_eq!(headers.get("Trace-Id"), Some("4bf9"));
/// assert_eq!(headers.as_wire(), b"NATS/1.0\r\nTrace-Id: 4bf9\r\n\r\n");
/// assert!(headers.append("Note", "two\r\nlines").is_err());
/// # Ok::<(), gnatwire_proto::HeaderError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(Bytes);

/// A name, value or status that cannot stand in a header block.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HeaderError {
    /// This name is empty, or has more than printable ASCII without spaces and colons.
    #[error("invalid header name {0:?}: use printable ASCII, without spaces or colons")]
    Name(String),
    /// The value for this name, or the status's description, has a line break.
    #[error("the value of header {0:?} has a line break")]
    Value(String),
    /// This status code does not have three digits.
    #[error("status {0} does not have three digits")]
    Status(u16),
}

impl Headers {
    /// No headers.
    pub const fn new() -> Self {
        Self(Bytes::new())
    }

    /// Headers with a status, such as 503 for "no responders". The description may be empty.
    pub fn with_status(code: u16, description: &str) -> Result<Self, HeaderError> {
        if !(100..1000).contains(&code) {
            return Err(HeaderError::Status(code));
        }
        check_value("status", description)?;
        let line = format!("{VERSION} {code} {description}");
        Ok(Self(format!("{}\r\n\r\n", line.trim_end()).into()))
    }

    /// Takes a block as a peer sent it, without checking or copying it.
    pub fn from_wire(block: Bytes) -> Self {
        Self(block)
    }

    /// The block as it is sent; empty if there are no headers.
    pub fn as_wire(&self) -> &[u8] {
        &self.0
    }

    /// Whether a message with these is sent without a header block.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The status code.
    pub fn status(&self) -> Option<u16> {
        self.status_line().map(|(code, _)| code)
    }

    /// The text after the status code.
    pub fn description(&self) -> Option<&str> {
        self.status_line().map(|(_, text)| text).filter(|text| !text.is_empty())
    }

    /// The first value under `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next()
    }

    /// Every value under `name`.
    pub fn get_all<'a, 'n>(&'a self, name: &'n str) -> impl Iterator<Item = &'a str> + use<'a, 'n> {
        self.iter().filter(move |&(other, _)| other == name).map(|(_, value)| value)
    }

    /// Every name and value. Blanks around a value are not part of it.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines().skip(1).filter_map(|line| {
            let (name, value) = str::from_utf8(line).ok()?.split_once(':')?;
            Some((name, value.trim_matches([' ', '\t'])))
        })
    }

    /// Adds a value, after any others under `name`.
    pub fn append(&mut self, name: &str, value: &str) -> Result<(), HeaderError> {
        check_field(name, value)?;
        self.rebuild(|_| true, Some((name, value)));
        Ok(())
    }

    /// Sets a value, in place of any others under `name`.
    pub fn insert(&mut self, name: &str, value: &str) -> Result<(), HeaderError> {
        check_field(name, value)?;
        self.rebuild(|line| !is_named(line, name), Some((name, value)));
        Ok(())
    }

    /// Removes every value under `name`.
    pub fn remove(&mut self, name: &str) {
        self.rebuild(|line| !is_named(line, name), None);
    }

    /// The lines before the blank one, without their ends.
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.0.split(|&byte| byte == b'\n');
        lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).take_while(|l| !l.is_empty())
    }

    fn status_line(&self) -> Option<(u16, &str)> {
        let line = str::from_utf8(self.lines().next()?).ok()?;
        let (code, description) = line.strip_prefix(VERSION)?.trim_start().split_at_checked(3)?;
        Some((code.parse().ok()?, description.trim()))
    }

    fn rebuild(&mut self, keep: impl Fn(&[u8]) -> bool, added: Option<(&str, &str)>) {
        let added_len = added.map_or(0, |(name, value)| name.len() + value.len());
        let mut block = BytesMut::with_capacity(self.0.len() + added_len + 16);
        let mut lines = self.lines();
        let first = lines.next().filter(|line| line.starts_with(VERSION.as_bytes()));
        for line in
            [first.unwrap_or(VERSION.as_bytes())].into_iter().chain(lines.filter(|l| keep(l)))
        {
            block.extend_from_slice(line);
            block.extend_from_slice(b"\r\n");
        }
        for part in added.iter().flat_map(|&(name, value)| [name, ": ", value, "\r\n"]) {
            block.extend_from_slice(part.as_bytes());
        }
        block.extend_from_slice(b"\r\n");
        let says_nothing = block.len() == VERSION.len() + 4;
        self.0 = if says_nothing { Bytes::new() } else { block.freeze() };
    }
}

fn is_named(line: &[u8], name: &str) -> bool {
    line.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b":"))
}

fn check_field(name: &str, value: &str) -> Result<(), HeaderError> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':') {
        return Err(HeaderError::Name(name.to_owned()));
    }
    check_value(name, value)
}

fn check_value(name: &str, value: &str) -> Result<(), HeaderError> {
    if value.contains(['\r', '\n']) { Err(HeaderError::Value(name.to_owned())) } else { Ok(()) }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((code, description)) = self.status_line() {
            write!(f, "{code} {description:?} ")?;
        }
        f.debug_map().entries(self.iter()).finish()
    }
}
