//! Folds a frame that moves through a partition, at a cost per row that does not depend on its size.
//!
//! This is the two-stack queue. The frame is cut at a `middle`: the rows after it are one running fold, and for each
//! row before it the fold from there to the middle is known. When the frame's start passes the middle, the middle jumps
//! to its end. Nothing is ever taken out of a fold, so a NaN, a fault or a decimal's scale leaves with its row.
//!
//! The folds before the middle are worked out one *section* at a time, so that a frame of any length fits in memory.

use std::ops::Range;

use clinker_columns::error::Result;
use clinker_plan::Value;
use clinker_semantics::fault::Outcome;

use super::functions::Fold;
use super::layout::Arguments;

/// A section has the square root of the frame's rows, which makes the fewest folds to keep, or else this many.
const SMALLEST_SECTION: usize = 256;

/// One call's fold of the latest frame.
pub struct SlidingFold<'a> {
    empty: Fold,
    entering: Arguments<'a>,
    leaving: Arguments<'a>,
    middle: usize,
    end: usize,
    /// The fold of `middle..end`.
    back: Fold,
    /// Where each section that is yet to be worked out ends, the nearest last, and the fold from there to the middle.
    sections: Vec<(usize, Fold)>,
    /// Where the present section ends.
    section_end: usize,
    /// The fold from each row of that section to the middle, from its last row backwards.
    suffixes: Vec<Fold>,
}

impl<'a> SlidingFold<'a> {
    pub fn new(empty: Fold, arguments: Arguments<'a>) -> Self {
        let (middle, end, sections, section_end, suffixes) = Default::default();
        let (entering, leaving, back) = (arguments.clone(), arguments, empty.clone());
        Self { empty, entering, leaving, middle, end, back, sections, section_end, suffixes }
    }

    /// The result for the rows of `frame`. Neither of its bounds is before that of the previous frame, and it starts no
    /// more than one row later unless the two have no row in common.
    pub fn over(&mut self, frame: Range<usize>) -> Result<Outcome<Value>> {
        if frame.start >= self.end {
            self.cut_at(frame.start);
        } else if frame.start > self.middle {
            self.cut_at(self.end);
            self.divide(frame.start)?;
        }
        for position in self.end..frame.end {
            let (value, fault) = self.entering.at(position)?;
            self.back.add(value, fault);
        }
        self.end = frame.end;
        if frame.start == self.middle {
            return Ok(self.back.result());
        }
        if frame.start >= self.section_end {
            self.open_section(frame.start)?;
        }
        let mut whole = self.suffixes[self.section_end - 1 - frame.start].clone();
        whole.append(&self.back);
        Ok(whole.result())
    }

    fn cut_at(&mut self, middle: usize) {
        (self.middle, self.end, self.section_end) = (middle, middle, 0);
        self.back.clone_from(&self.empty);
        self.sections.clear();
    }

    /// Divides the rows from `start` to the middle into sections.
    fn divide(&mut self, start: usize) -> Result<()> {
        let size = (self.middle - start).isqrt().max(SMALLEST_SECTION);
        let (mut end, mut rest) = (self.middle, self.empty.clone());
        while end - start > size {
            let mut section = self.empty.clone();
            for position in end - size..end {
                let (value, fault) = self.leaving.at(position)?;
                section.add(value, fault);
            }
            section.append(&rest);
            self.sections.push((end, std::mem::replace(&mut rest, section)));
            end -= size;
        }
        self.sections.push((end, rest));
        Ok(())
    }

    fn open_section(&mut self, start: usize) -> Result<()> {
        let (end, rest) = self.sections.pop().expect("the sections reach to the middle");
        self.section_end = end;
        self.suffixes.clear();
        for position in (start..end).rev() {
            let ((value, fault), mut suffix) = (self.leaving.at(position)?, self.empty.clone());
            suffix.add(value, fault);
            suffix.append(self.suffixes.last().unwrap_or(&rest));
            self.suffixes.push(suffix);
        }
        Ok(())
    }
}
