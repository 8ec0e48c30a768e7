//! The envelopes of EDIFACT: `[UNA] UNB (UNH … UNT)* UNZ`, with or without groups `UNG … UNE`.

use std::mem;

use clinker_columns::error::Result;
use clinker_plan::message::MessageReading;

use super::collector::SegmentCollector;
use super::input::{Ending, Input, is_break, shown};
use super::{Grammar, Open, Trailer};
use crate::document::{Charset, Syntax, control_references};

const USUAL: [u8; 6] = *b":+.? '";

/// Follows and checks the envelopes of an EDIFACT file.
pub struct Edifact<'a> {
    options: &'a MessageReading,
    /// How the segments of the latest interchange end.
    ending: Ending,
    has_begun: bool,
    interchange: Option<Interchange>,
    scratch: Vec<u8>,
}

struct Interchange {
    syntax: Syntax,
    separator: u8,
    checked: bool,
    /// The references that `UNZ` may echo.
    references: Vec<String>,
    groups: u64,
    /// The number of messages outside any group.
    messages: u64,
    group: Option<Open>,
    message: Option<Open>,
}

impl<'a> Edifact<'a> {
    pub fn new(options: &'a MessageReading) -> Self {
        let ending = Ending { terminator: vec![USUAL[5]], release: None, unwraps: options.unwrap_lines };
        Self { options, ending, has_begun: false, interchange: None, scratch: Vec::new() }
    }

    /// Reads `UNA`, if it is there, and `UNB`.
    fn open(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<Interchange> {
        let six = self.advice(input)?;
        let [component, separator, _, release, _, terminator] = six;
        let release = (release != b' ').then_some(release);
        let start = input.unfolded(4)?;
        if start != [b'U', b'N', b'B', separator] {
            return Err(input.misplaced(&start, "`UNB`, which opens an interchange"));
        }
        self.ending = Ending { terminator: vec![terminator], release, unwraps: self.options.unwrap_lines };
        let mut extent = input.extent(&self.ending, 0)?;
        if input.rest()[..extent.len].iter().any(|&byte| is_break(byte)) {
            self.ending.unwraps = true;
            extent = input.extent(&self.ending, 0)?;
        }
        let segment = input.segment(extent, &self.ending, &mut self.scratch);
        let identifier = segment.iter().skip(4).take_while(|&&byte| byte != component && byte != separator);
        let charset =
            Charset::of_interchange(&identifier.copied().collect::<Vec<_>>(), self.options.encoding);
        let characters: Option<Vec<char>> = six.iter().map(|&byte| charset.character(byte)).collect();
        let characters = characters.and_then(|characters| characters.try_into().ok());
        let syntax = Syntax::advised(characters.ok_or_else(|| input.undecodable(b"UNA", charset))?, charset);
        if !extent.is_terminated {
            return Err(input.unterminated(b"UNB", syntax.terminator, "UNZ"));
        }
        let header = input.header(segment, syntax)?;
        let values: Vec<_> = header.values().collect();
        let references = control_references(&values).map(|index| values[index].to_string()).collect();
        collector.enter(0, header, input.position)?;
        collector.leave(1);
        input.consume(extent.whole);
        let checked = self.options.check_trailers;
        Ok(Interchange {
            syntax,
            separator,
            checked,
            references,
            groups: 0,
            messages: 0,
            group: None,
            message: None,
        })
    }

    /// The six service characters. The input is left at the segment after `UNA`.
    fn advice(&self, input: &mut Input<'_>) -> Result<[u8; 6]> {
        if input.unfolded(3)? != b"UNA" {
            return Ok(USUAL);
        }
        let tag = input.span(3, true)?.unwrap_or_default();
        input.consume(tag);
        let folded = self.ending.unwraps;
        let len = input.span(6, folded)?.ok_or_else(|| input.ends_without("UNB"))?;
        let mut six = USUAL;
        let given = input.rest()[..len].iter().filter(|&&byte| !(folded && is_break(byte)));
        six.iter_mut().zip(given).for_each(|(own, given)| *own = *given);
        let [component, separator, _, release, _, terminator] = six;
        let marks = [component, separator, terminator, release];
        let marks = &marks[..if release == b' ' { 3 } else { 4 }];
        if marks
            .iter()
            .enumerate()
            .any(|(at, mark)| mark.is_ascii_alphanumeric() || marks[..at].contains(mark))
        {
            let cause = format!("`UNA{}` does not give distinct delimiters", shown(&six));
            return Err(input
                .stop(cause)
                .help("`UNA` is followed by exactly six characters, as in `UNA:+.? '`"));
        }
        input.consume(len);
        if input.next_segment(&[terminator])? { Ok(six) } else { Err(input.ends_without("UNB")) }
    }
}

impl Grammar for Edifact<'_> {
    fn step(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<bool> {
        if !input.next_segment(&self.ending.terminator)? {
            return match &self.interchange {
                Some(open) => Err(input.ends_without(open.next_trailer())),
                None if self.has_begun => Ok(false),
                None => Err(input.stop("the file holds no interchange: expected `UNB`")),
            };
        }
        let Some(open) = &mut self.interchange else {
            (self.interchange, self.has_begun) = (Some(self.open(input, collector)?), true);
            return Ok(true);
        };
        let extent = input.extent(&self.ending, 0)?;
        let segment = input.segment(extent, &self.ending, &mut self.scratch);
        let tag = input.tag(segment, &[open.separator])?;
        if !extent.is_terminated && tag != b"UNZ" {
            return Err(input.unterminated(tag, open.syntax.terminator, "UNZ"));
        }
        open.take(tag, segment, input, collector)?;
        if tag == b"UNZ" {
            self.interchange = None;
        }
        input.consume(extent.whole);
        Ok(true)
    }
}

impl Interchange {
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
        match (tag, &mut self.message, &mut self.group) {
            (b"UNT", Some(message), _) => {
                let (trailer, count) = (trailer("UNT")?, message.count + 1);
                trailer.echo(&[mem::take(&mut message.reference)], "UNH")?;
                trailer.count(count..=count, "segments")?;
                self.message = None;
            }
            (b"UNH" | b"UNG" | b"UNE" | b"UNZ" | b"UNB", Some(_), _) => {
                return Err(input.misplaced(tag, "`UNT`"));
            }
            (_, Some(message), _) => {
                message.count += 1;
                collector.push(segment, position);
            }
            (b"UNH", None, group) if group.is_some() || self.groups == 0 => {
                *group.as_mut().map_or(&mut self.messages, |group| &mut group.count) += 1;
                let header = input.header(segment, syntax)?;
                let reference = header.value(1).into_owned();
                collector.begin_message();
                collector.describe(syntax, &reference, &header.value(2));
                collector.push(segment, position);
                collector.describe(syntax, &reference, "");
                self.message = Some(Open { reference, count: 1 });
            }
            (b"UNG", None, None) if self.messages == 0 => {
                let header = input.header(segment, syntax)?;
                self.group = Some(Open { reference: header.value(5).into_owned(), count: 0 });
                self.groups += 1;
                collector.enter(1, header, position)?;
            }
            (b"UNE", None, Some(group)) => {
                let trailer = trailer("UNE")?;
                trailer.echo(&[&group.reference], "UNG")?;
                trailer.count(group.count..=group.count, "messages")?;
                self.group = None;
            }
            (b"UNZ", None, None) => {
                let (count, what) =
                    if self.groups > 0 { (self.groups, "groups") } else { (self.messages, "messages") };
                let trailer = trailer("UNZ")?;
                trailer.echo(&self.references, "UNB")?;
                trailer.count(count..=count, what)?;
            }
            (_, None, Some(_)) => return Err(input.misplaced(tag, "`UNH` or `UNE`")),
            (_, None, None) if self.groups > 0 => return Err(input.misplaced(tag, "`UNG` or `UNZ`")),
            (_, None, None) => return Err(input.misplaced(tag, "`UNH` or `UNZ`")),
        }
        Ok(())
    }

    fn next_trailer(&self) -> &'static str {
        match (&self.message, &self.group) {
            (Some(_), _) => "UNT",
            (None, Some(_)) => "UNE",
            (None, None) => "UNZ",
        }
    }
}
