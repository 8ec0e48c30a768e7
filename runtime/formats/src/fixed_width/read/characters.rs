//! Lines whose positions count characters, as an editor lines them up, and not bytes.

use std::borrow::Cow;
use std::ops::Range;

use clinker_plan::source::{Discriminator, MultiRecord, Source};
use encoding_rs::Encoding;

use super::{CTRL_Z, line_at, width};

/// A line with fewer characters than bytes.
pub struct CountedLine<'t> {
    text: Cow<'t, str>,
    /// Where each character starts in `text`, and where the last ends.
    bounds: Vec<usize>,
}

impl<'t> CountedLine<'t> {
    /// `None` if each character of `text` is one of the line's `bytes`.
    pub fn new(text: Cow<'t, str>, bytes: usize) -> Option<Self> {
        let bounds: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        (bounds.len() <= bytes).then_some(Self { text, bounds })
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn get(&self, characters: Range<usize>) -> Cow<'t, str> {
        let [start, end] = [characters.start, characters.end].map(|at| self.bounds[at.min(self.len())]);
        match &self.text {
            Cow::Borrowed(text) => text[start..end].into(),
            Cow::Owned(text) => text[start..end].to_owned().into(),
        }
    }

    /// The text at `characters`, if it is the tag of a record type that is as long as the line.
    pub fn tag(&self, characters: Range<usize>, records: &MultiRecord) -> Option<Cow<'t, str>> {
        Some(self.get(characters)).filter(|tag| {
            records
                .types
                .iter()
                .any(|record| record.tag == tag.trim() && width(&record.columns) == self.len())
        })
    }
}

/// Whether some line of `head` has more characters than its layout.
pub fn has_filler(
    source: &Source,
    records: Option<&MultiRecord>,
    head: &[u8],
    encoding: &'static Encoding,
) -> bool {
    let head = head.strip_suffix(&[CTRL_Z]).unwrap_or(head);
    let types = records.iter().flat_map(|records| &records.types);
    let widths: Vec<_> = types.map(|record| (record.tag.as_bytes(), width(&record.columns))).collect();
    let widest = widths.iter().map(|&(_, width)| width).max().unwrap_or_else(|| width(&source.columns));
    let layout_width = |line: &[u8]| {
        let Discriminator::Bytes { start, end } = records?.discriminator else { return None };
        let tag = line.get(start..end)?.trim_ascii();
        widths.iter().find(|(own, _)| *own == tag).map(|&(_, width)| width)
    };
    let mut next = 0;
    let lines = std::iter::from_fn(|| {
        let (start, end);
        (start, (end, next)) = (next, line_at(head, next));
        (start < head.len()).then(|| &head[start..end])
    });
    lines.skip(source.text.skip_rows.unwrap_or(0) as usize).any(|line| {
        let width = layout_width(line).unwrap_or(widest);
        line.len() > width && {
            let (text, _) = encoding.decode_without_bom_handling(line);
            text.chars().count() > width && !text.trim().is_empty()
        }
    })
}
