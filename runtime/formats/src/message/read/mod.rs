//! Reads a message file. A grammar follows the envelopes in order, and copies each record's segment to a
//! block (`collector`); `columns` splits the segments of a block, in parallel with other blocks.

mod collector;
mod columns;
mod edifact;
mod hl7;
mod input;
mod swift;
mod x12;

use std::iter;
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_plan::message::{MessageReading, Standard};
use clinker_semantics::text::excerpt;

use self::collector::SegmentCollector;
use self::columns::Layout;
use self::input::Input;
use crate::document::Header;
use crate::reader::{Block, Reader, Reading};

/// A block has at most this many cells, so that short segments under a wide schema stay in the cache.
const BLOCK_CELLS: usize = 1 << 18;

/// The envelopes of one standard.
trait Grammar: Send {
    /// Reads one segment, or one SWIFT message. Returns false at the end of a valid file.
    fn step(&mut self, input: &mut Input<'_>, collector: &mut SegmentCollector<'_>) -> Result<bool>;
}

pub fn read<'a>(reading: Reading<'a>, options: &'a MessageReading) -> Result<Reader<'a>> {
    let mut grammar: Box<dyn Grammar> = match options.standard {
        Standard::Edifact => Box::new(edifact::Edifact::new(options)),
        Standard::X12 => Box::new(x12::X12::new(options)),
        Standard::Hl7 => Box::new(hl7::Hl7::new(options)),
        Standard::Swift => Box::new(swift::Swift::new(options)),
    };
    let (mut input, mut collector) = (Input::open(reading)?, SegmentCollector::new(reading, options));
    let layout = Arc::new(Layout::new(reading, options));
    let most_rows = (BLOCK_CELLS / layout.width()).max(1);
    let mut more = true;
    Ok(Box::new(iter::from_fn(move || {
        let mut stop = None;
        while more && !collector.is_full(most_rows) {
            more = grammar.step(&mut input, &mut collector).unwrap_or_else(|error| {
                stop = Some(error);
                false
            });
        }
        let (segments, layout) = (collector.take(), layout.clone());
        (!segments.rows.is_empty() || stop.is_some())
            .then(|| Ok(Box::new(move || Ok(layout.records(segments, stop))) as Block<'a>))
    })))
}

/// A trailer segment, to be held against what it closes.
struct Trailer<'t> {
    tag: &'static str,
    segment: Header,
    input: &'t Input<'t>,
    /// Whether `check_trailers` is on.
    checked: bool,
}

impl Trailer<'_> {
    /// Element 1 must be one of `allowed`, the first of which is the true number of `what`.
    fn count(&self, allowed: std::ops::RangeInclusive<u64>, what: &str) -> Result<()> {
        if !self.checked {
            return Ok(());
        }
        let (tag, stated, actual) = (self.tag, self.segment.value(1), allowed.start());
        let digits = stated.trim_matches(' ');
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let stated = excerpt(&stated);
            return Err(self
                .mismatch(format!("`{tag}` should count {actual} {what}, but `{stated}` is not a number")));
        }
        if digits.parse().is_ok_and(|stated| allowed.contains(&stated)) {
            return Ok(());
        }
        Err(self
            .mismatch(format!("`{tag}` counts {} {what}, but there are {actual}", excerpt(digits)))
            .structural())
    }

    /// Element 2 must be one of `allowed`, which come from `header`. If there is none, anything passes.
    fn echo(&self, allowed: &[impl AsRef<str>], header: &str) -> Result<()> {
        let found = self.segment.value(2);
        match allowed.first() {
            Some(expected) if self.checked && allowed.iter().all(|text| text.as_ref() != found) => {
                let (tag, found, expected) = (self.tag, excerpt(&found), excerpt(expected.as_ref()));
                Err(self.mismatch(format!(
                    "`{tag}` has the reference `{found}`, but its `{header}` has `{expected}`"
                )))
            }
            _ => Ok(()),
        }
    }

    fn mismatch(&self, cause: String) -> RunError {
        let help = "if the content is sound, set `check_trailers: false` in the source's `options`";
        self.input.stop(cause).help(help)
    }
}

/// An envelope that is open.
#[derive(Debug)]
struct Open {
    /// What its trailer must echo.
    reference: String,
    /// How many of the things that its trailer counts it has had.
    count: u64,
}
