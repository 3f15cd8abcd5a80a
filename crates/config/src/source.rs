//! The texts being read, places in them, and the part of a line that is safe to show.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::Location;

/// The most characters shown on each side of a mistake. JSON may be one very long line.
const CONTEXT: usize = 50;
/// The most bytes that are looked at for those. A long secret is shown as three characters.
const REACH: usize = 16 << 10;
const MASK: &str = "***";

/// Sources are numbered in the order in which they were opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourceId(usize);

/// A range of bytes in a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) source: SourceId,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

#[derive(Default)]
struct Source {
    name: String,
    /// A flag, or a file that could not be read, has a name alone.
    text: Option<Arc<str>>,
    /// The ranges that may hold a secret.
    hidden: Vec<Range<usize>>,
    /// The starts and ends of those among them that turned out to hold none.
    revealed: BTreeSet<(usize, usize)>,
}

/// Part of one line with its secrets masked, and the range in it to underline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Excerpt {
    pub(crate) text: String,
    pub(crate) mark: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Sources {
    all: Vec<Source>,
    /// How many entries and list items have been read from them.
    pub(crate) elements: usize,
}

impl Sources {
    pub(crate) fn add(&mut self, name: &str, text: Arc<str>) -> SourceId {
        self.all.push(Source { name: name.to_owned(), text: Some(text), ..Source::default() });
        SourceId(self.all.len() - 1)
    }

    /// Adds a source that has no lines to point at.
    pub(crate) fn add_name(&mut self, name: &str) -> Span {
        self.all.push(Source { name: name.to_owned(), ..Source::default() });
        Span { source: SourceId(self.all.len() - 1), start: 0, end: 0 }
    }

    pub(crate) fn hide(&mut self, id: SourceId, ranges: Vec<Range<usize>>) {
        self.all[id.0].hidden = ranges;
    }

    /// Lets a value be shown, now that its place in the tree says that it is no secret.
    pub(crate) fn reveal(&mut self, span: Span) {
        self.all[span.source.0].revealed.insert((span.start, span.end));
    }

    /// Masks what the parser took for harmless, such as a key.
    #[cfg(feature = "auth")]
    pub(crate) fn conceal(&mut self, span: Span) {
        self.all[span.source.0].hidden.push(span.start..span.end);
    }

    /// Whether it stands for a flag, and not for a place in a file.
    pub(crate) fn is_name(&self, span: Span) -> bool {
        self.all[span.source.0].text.is_none()
    }

    pub(crate) fn name(&self, span: Span) -> &str {
        &self.all[span.source.0].name
    }

    /// Where `span` starts, and its first line as it may be shown.
    pub(crate) fn locate(&self, span: Span) -> Option<(Location, Excerpt)> {
        let source = &self.all[span.source.0];
        let (before, after) = source.text.as_ref()?.split_at_checked(span.start)?;
        let head = before.rsplit('\n').next()?;
        let tail = after.split('\n').next()?;
        let location =
            Location { line: before.matches('\n').count() + 1, column: head.chars().count() + 1 };

        let head = &head[head.ceil_char_boundary(head.len().saturating_sub(REACH))..];
        let end = span.start + tail.floor_char_boundary(REACH);
        let mark_end = span.end.min(end);
        let head = source.masked(span.start - head.len()..span.start);
        let marked = source.masked(span.start..mark_end);
        let tail = source.masked(mark_end..end);
        let mut text = match head.char_indices().nth_back(CONTEXT) {
            Some((cut, _)) => format!("...{}", &head[cut..]),
            None => head,
        };
        let mark_start = text.len();
        text += &clip(&marked);
        let mark = mark_start..text.len();
        text += clip(&tail).trim_end();
        Some((location, Excerpt { text, mark }))
    }
}

impl Source {
    fn masked(&self, range: Range<usize>) -> String {
        let text = self.text.as_deref().and_then(|text| text.get(range.clone())).unwrap_or("");
        let mut hidden = vec![false; text.len()];
        let is_secret = |part: &&Range<usize>| !self.revealed.contains(&(part.start, part.end));
        let overlaps = |part: &&Range<usize>| part.start < range.end && range.start < part.end;
        for secret in self.hidden.iter().filter(overlaps).filter(is_secret) {
            let within = |offset: usize| offset.clamp(range.start, range.end) - range.start;
            if let Some(part) = hidden.get_mut(within(secret.start)..within(secret.end)) {
                part.fill(true);
            }
        }
        let mut shown = String::new();
        for (offset, character) in text.char_indices() {
            if !hidden[offset] {
                shown.push(if character == '\t' { ' ' } else { printable(character) });
            } else if offset == 0 || !hidden[offset - 1] {
                shown.push_str(MASK);
            }
        }
        shown
    }
}

/// Keeps a file's text from steering the terminal that shows it.
pub(crate) fn printable(character: char) -> char {
    if character.is_control() { char::REPLACEMENT_CHARACTER } else { character }
}

/// Shortens text that is too long for a message.
pub(crate) fn clip(text: &str) -> String {
    match text.char_indices().nth(CONTEXT) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}
