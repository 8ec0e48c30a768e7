//! The envelopes of X12: `ISA (GS (ST … SE)* GE)* IEA`.

use std::ops::Range;

use clinker_columns::error::Result;
use clinker_plan::message::{MessageReading, Standard};

use super::collector::SegmentCollector;
use super::input::{Ending, Extent, Input, shown};
use super::{Grammar, Open, Trailer};
use crate::document::{Charset, Header, Syntax};

/// A padded `ISA` has 106 bytes. This leaves room for folding, and for senders that overfill its elements.
const MOST_ISA_BYTES: usize = 1024;

/// Follows and checks the envelopes of an X12 file.
pub struct X12<'a> {
    options: &'a MessageReading,
    /// How the segments of the latest interchange end.
    ending: Ending,
    has_begun: bool,
    interchange: Option<Interchange>,
    scratch: Vec<u8>,
}

struct Interchange {
    syntax: Syntax,
    separator: Vec<u8>,
    checked: bool,
    open: Open,
    has_acknowledgement: bool,
    group: Option<Open>,
    set: Option<Open>,
}

impl<'a> X12<'a> {
    pub fn new(options: &'a MessageReading) -> Self {
        let ending = Ending { terminator: b"~".into(), release: None, unwraps: options.unwrap_lines };
        Self { options, ending, has_begun: false, interchange: None, scratch: Vec::new() }
    }

    /// Reads `ISA`, whose elements are found by counting separators.
    fn open(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<Interchange> {
        let start = input.unfolded(3)?;
        if start != b"ISA" {
            return Err(input.misplaced(&start, "`ISA`, which opens an interchange"));
        }
        let charset = Charset::declared(self.options.encoding);
        let bytes = input.peek(MOST_ISA_BYTES)?.to_vec();
        let (mut text, mut unwraps) = (String::new(), self.options.unwrap_lines);
        // With its bytes, once it is known.
        let mut separator: Option<(char, Range<usize>)> = None;
        let (mut separators, mut has_component) = (0, false);
        for (character, range) in characters(&bytes, charset) {
            let character = character.ok_or_else(|| input.undecodable(b"ISA", charset))?;
            if matches!(character, '\r' | '\n') && (unwraps || !has_component) {
                unwraps = true;
                continue;
            }
            if let (true, Some((element, element_bytes))) = (has_component, &separator) {
                let syntax = Syntax {
                    element: *element,
                    terminator: character,
                    ..Syntax::usual(Standard::X12, charset)
                };
                let (header, separator) = (Header { syntax, text }, bytes[element_bytes.clone()].to_vec());
                self.ending = Ending { terminator: bytes[range.clone()].into(), release: None, unwraps };
                input.check_len(range.start)?;
                input.consume(range.end);
                return self.begin(header, separator, input, collector);
            }
            if text.len() == 3 {
                separator = Some((character, range));
            }
            has_component = separators == 16;
            separators += usize::from(separator.as_ref().is_some_and(|(element, _)| *element == character));
            text.push(character);
        }
        Err(input
            .stop("`ISA` lacks some of its 16 elements, or its terminator")
            .help("the file may be truncated"))
    }

    fn begin(
        &self,
        header: Header,
        separator: Vec<u8>,
        input: &Input<'_>,
        collector: &mut SegmentCollector<'_>,
    ) -> Result<Interchange> {
        let syntax = header.syntax;
        let Syntax { element, terminator, .. } = syntax;
        let is_unfit = |mark: char| mark.is_ascii_alphanumeric() || mark == ' ';
        if is_unfit(element)
            || is_unfit(terminator)
            || header.text.ends_with([element, terminator])
            || element == terminator
        {
            let found = shown(format!("{element}{}{terminator}", header.value(16)).as_bytes());
            let cause =
                format!("`ISA` gives `{found}` as element separator, component separator and terminator");
            return Err(input
                .stop(cause)
                .help("they must differ and be no letter or digit; an element may be missing"));
        }
        let open = Open { reference: header.value(13).into_owned(), count: 0 };
        collector.enter(0, header, input.position)?;
        collector.leave(1);
        collector.leave(2);
        let checked = self.options.check_trailers;
        Ok(Interchange {
            syntax,
            separator,
            checked,
            open,
            has_acknowledgement: false,
            group: None,
            set: None,
        })
    }
}

/// Each character of `bytes` and its extent. One that does not decode is `None`.
fn characters(bytes: &[u8], charset: Charset) -> impl Iterator<Item = (Option<char>, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, first) = (end, *bytes.get(end)?);
        let len = if charset == Charset::Utf8 { first.leading_ones().max(1) as usize } else { 1 };
        end = bytes.len().min(start + len);
        let decoded = || str::from_utf8(&bytes[start..end]).ok()?.chars().next();
        Some((charset.character(first).or_else(decoded), start..end))
    })
}

impl Grammar for X12<'_> {
    fn step(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<bool> {
        if !input.next_segment(&self.ending.terminator)? {
            return match &self.interchange {
                Some(open) => Err(input.ends_without(open.next_trailer())),
                None if self.has_begun => Ok(false),
                None => Err(input.stop("the file holds no interchange: expected `ISA`")),
            };
        }
        let Some(open) = &mut self.interchange else {
            (self.interchange, self.has_begun) = (Some(self.open(input, collector)?), true);
            return Ok(true);
        };
        let mut extent = input.extent(&self.ending, 0)?;
        if input.rest()[0] == b'B' {
            let start = input.segment(extent, &self.ending, &mut self.scratch);
            if let Some((head, data)) = open.binary_lengths(start, input)? {
                extent = binary_extent(head, data, &self.ending, input)?;
            }
        }
        let segment = input.segment(extent, &self.ending, &mut self.scratch);
        let tag = input.tag(segment, &open.separator)?;
        if !extent.is_terminated && tag != b"IEA" {
            return Err(input.unterminated(tag, open.syntax.terminator, "IEA"));
        }
        open.take(tag, segment, input, collector)?;
        if tag == b"IEA" {
            self.interchange = None;
        }
        input.consume(extent.whole);
        Ok(true)
    }
}

/// The extent of a segment that has `head` bytes, and then `data` bytes of any kind.
fn binary_extent(head: usize, data: usize, ending: &Ending, input: &mut Input<'_>) -> Result<Extent> {
    input.check_len(head.saturating_add(data))?;
    let tag = shown(&input.unfolded(3)?);
    if let Some(len) = input.span(head + data, ending.unwraps)? {
        let extent = input.extent(ending, len)?;
        if extent.len == len {
            return Ok(extent);
        }
    }
    Err(input
        .stop(format_args!("`{tag}` declares {data} bytes of data, but no terminator follows that many")))
}

impl Interchange {
    /// For `BIN` and `BDS`, which `start` begins: how many bytes precede the data, and how many it has.
    fn binary_lengths(&self, start: &[u8], input: &Input<'_>) -> Result<Option<(usize, usize)>> {
        let mut ends = memchr::memmem::find_iter(start, &self.separator);
        let (tag, before) = match start {
            [b'B', b'I', b'N', ..] => ("BIN", 0),
            [b'B', b'D', b'S', ..] => ("BDS", 1),
            _ => return Ok(None),
        };
        let is_binary = start[3..].starts_with(&self.separator);
        let (true, Some(from), Some(to)) = (is_binary, ends.nth(before), ends.next()) else {
            return Ok(None);
        };
        let stated = &start[from + self.separator.len()..to];
        let digits = str::from_utf8(stated.trim_ascii()).ok().filter(|digits| !digits.starts_with('+'));
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(data) => Ok(Some((to + self.separator.len(), data))),
            None => {
                Err(input.stop(format_args!("the length in `{tag}` is `{}`, not a number", shown(stated))))
            }
        }
    }

    fn take(
        &mut self,
        tag: &[u8],
        segment: &[u8],
        input: &Input<'_>,
        collector: &mut SegmentCollector<'_>,
    ) -> Result<()> {
        let (syntax, checked, position) = (self.syntax, self.checked, input.position);
        let trailer =
            |tag| input.header(segment, syntax).map(|segment| Trailer { tag, segment, input, checked });
        match (tag, &mut self.set, &mut self.group) {
            (b"SE", Some(set), _) => {
                let trailer = trailer("SE")?;
                trailer.echo(&[&set.reference], "ST")?;
                trailer.count(set.count + 1..=set.count + 1, "segments")?;
                self.set = None;
            }
            (b"ST" | b"GS" | b"GE" | b"IEA" | b"ISA", Some(_), _) => return Err(input.misplaced(tag, "`SE`")),
            (_, Some(set), _) => {
                set.count += 1;
                collector.push(segment, position);
            }
            (b"ST", None, Some(group)) => {
                group.count += 1;
                let header = input.header(segment, syntax)?;
                let reference = header.value(2).into_owned();
                collector.describe(syntax, &reference, &header.value(1));
                collector.enter(2, header, position)?;
                collector.push(segment, position);
                self.set = Some(Open { reference, count: 1 });
            }
            (b"GE", None, Some(group)) => {
                let trailer = trailer("GE")?;
                trailer.echo(&[&group.reference], "GS")?;
                trailer.count(group.count..=group.count, "transaction sets")?;
                self.group = None;
                collector.leave(1);
                collector.leave(2);
            }
            (_, None, Some(_)) => return Err(input.misplaced(tag, "`ST` or `GE`")),
            (b"GS", None, None) => {
                let header = input.header(segment, syntax)?;
                self.group = Some(Open { reference: header.value(6).into_owned(), count: 0 });
                self.open.count += 1;
                collector.enter(1, header, position)?;
            }
            (b"TA1" | b"ISB" | b"ISE", None, None) => {
                self.has_acknowledgement |= tag == b"TA1";
                collector.describe(syntax, "", "");
                collector.push(segment, position);
            }
            (b"IEA", None, None) => {
                let (trailer, groups) = (trailer("IEA")?, self.open.count);
                trailer.echo(&[&self.open.reference], "ISA")?;
                trailer.count(groups..=groups.max(self.has_acknowledgement.into()), "groups")?;
            }
            (_, None, None) => return Err(input.misplaced(tag, "`GS` or `IEA`")),
        }
        Ok(())
    }

    fn next_trailer(&self) -> &'static str {
        match (&self.set, &self.group) {
            (Some(_), _) => "SE",
            (None, Some(_)) => "GE",
            (None, None) => "IEA",
        }
    }
}
