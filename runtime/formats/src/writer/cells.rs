//! A column as the text that a format writes for each of its values.
//!
//! Writers work a column at a time, so that the type is matched once and each loop is tight. A column
//! whose text needs no change is borrowed as it lies in the input.

use std::borrow::Cow;

use clinker_columns::batch::{Column, Data, Decimals, TextRange, Texts, partition};
use clinker_plan::{Cell, Decimal, Name, Type};

use super::simd_copy::{ColumnSlices, MOVE, Padded};
use super::{Fault, Problem, Written};

/// How a format writes one column's values. Implementations inline, so that a loop over one type of value
/// keeps only that type's code.
pub trait CellEncoder {
    /// Appends the text of `cell`. Never fails for a null.
    fn cell(&self, out: &mut Vec<u8>, cell: Cell<'_>) -> Written;

    /// Gives what `cell` gives for a string.
    fn string(&self, out: &mut Vec<u8>, text: Padded<'_>);

    /// Gives what `cell` gives for the int, decimal or date that displays as `text`.
    fn printed(&self, out: &mut Vec<u8>, ty: Type, text: Padded<'_>);
}

/// The text that a format writes for each row of one column.
#[derive(Debug)]
pub struct EncodedCells<'a> {
    buffer: Cow<'a, [u8]>,
    /// See [`ColumnSlices::side_buffer`].
    side_buffer: Vec<u8>,
    ranges: Cow<'a, [TextRange]>,
}

impl<'a> EncodedCells<'a> {
    pub fn borrowed(texts: &'a Texts) -> Self {
        Self {
            buffer: texts.buffer.padded().into(),
            side_buffer: Vec::new(),
            ranges: texts.ranges.as_slice().into(),
        }
    }

    /// Borrows `texts`, but for these `rows`, which become what `write` appends. `None` if offsets would overflow.
    #[inline(always)]
    pub fn amended(texts: &'a Texts, rows: &[u32], write: impl Fn(&mut Vec<u8>, Padded<'_>)) -> Option<Self> {
        let mut cells = Self::borrowed(texts);
        if rows.is_empty() {
            return Some(cells);
        }
        let (offset, ranges) = (cells.buffer.len(), cells.ranges.to_mut());
        let mut side_buffer = Vec::with_capacity((rows.len() + 2) * MOVE);
        for &row in rows {
            let start = offset + side_buffer.len();
            write(&mut side_buffer, Padded::of(texts, row as usize));
            ranges[row as usize] = TextRange::new(start, offset + side_buffer.len());
        }
        side_buffer.extend_from_slice(&[0; MOVE]);
        u32::try_from(offset + side_buffer.len()).is_ok().then_some(Self { side_buffer, ..cells })
    }

    /// Encodes every value of `column`. The result means nothing if this adds to `faults`.
    pub fn encode(name: &Name, column: &Column, encoder: &impl CellEncoder, faults: &mut Vec<Fault>) -> Self {
        let mut column_encoder = ColumnEncoder { name, nulls: column.nulls.as_deref(), encoder, faults };
        match &column.data {
            Data::Constant(value, len) => {
                let before = column_encoder.faults.len();
                let once = column_encoder.values(&[value], Cell::from);
                if let Some(fault) =
                    faults.get(before).filter(|fault| fault.problem.conflict.is_some()).cloned()
                {
                    faults.extend((1..*len).map(|row| Fault { row, ..fault.clone() }));
                }
                Self { ranges: vec![once.ranges[0]; *len].into(), ..once }
            }
            Data::Bool(values) => column_encoder.values(values, Cell::Bool),
            Data::Int(values) => column_encoder.values(values, Cell::Int),
            Data::Float(values) => column_encoder.values(values, Cell::Float),
            Data::Decimal(Decimals::Each(values)) => column_encoder.values(values, Cell::Decimal),
            Data::Decimal(Decimals::Scaled { scale, mantissas }) => {
                column_encoder.values(mantissas, |mantissa| Cell::Decimal(Decimal::new(mantissa, *scale)))
            }
            Data::Decimal(values @ Decimals::Aligned { .. }) => {
                column_encoder.values(&Vec::from_iter(values.iter()), Cell::Decimal)
            }
            Data::Date(values) => column_encoder.values(values, Cell::Date),
            Data::DateTime(values) => column_encoder.values(values, Cell::DateTime),
            Data::Timestamp(values) => column_encoder.values(values, Cell::Timestamp),
            Data::Time(values) => column_encoder.values(values, Cell::Time),
            Data::String(texts) => column_encoder.texts(texts, |out, text| encoder.string(out, text)),
            Data::Printed(ty, texts) => {
                column_encoder.texts(texts, |out, text| encoder.printed(out, *ty, text))
            }
            Data::Mixed(values) => column_encoder
                .each(values.len(), 16 * values.len(), |out, row| encoder.cell(out, (&values[row]).into())),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Padded<'_> {
        let range = self.ranges[row];
        match (range.start as usize).checked_sub(self.buffer.len()) {
            Some(start) => Padded::within(&self.side_buffer, TextRange { start: start as u32, ..range }),
            None => Padded::within(&self.buffer, range),
        }
    }

    pub fn after<'s>(&'s self, before: &'s [u8]) -> ColumnSlices<'s> {
        ColumnSlices { before, buffer: &self.buffer, side_buffer: &self.side_buffer, ranges: &self.ranges }
    }
}

/// Whether each null of `column`, whose data is `texts`, lies there as empty text.
pub fn nulls_are_empty(column: &Column, texts: &Texts) -> bool {
    let nulls = column.nulls.as_deref().unwrap_or_default();
    nulls.iter().zip(&texts.ranges).fold(true, |so_far, (&null, range)| so_far & (!null | (range.len == 0)))
}

struct ColumnEncoder<'a, S> {
    name: &'a Name,
    nulls: Option<&'a [bool]>,
    encoder: &'a S,
    faults: &'a mut Vec<Fault>,
}

impl<S: CellEncoder> ColumnEncoder<'_, S> {
    fn values<'v, T: Copy>(&mut self, values: &[T], cell: impl Fn(T) -> Cell<'v>) -> EncodedCells<'static> {
        let encoder = self.encoder;
        self.each(values.len(), 12 * values.len(), |out, row| encoder.cell(out, cell(values[row])))
    }

    fn texts(&mut self, texts: &Texts, write: impl Fn(&mut Vec<u8>, Padded<'_>)) -> EncodedCells<'static> {
        let expected = texts.ranges.iter().map(|range| range.len as usize + 4).sum();
        let buffer = texts.buffer.padded();
        self.each(texts.ranges.len(), expected, |out, row| {
            write(out, Padded::within(buffer, texts.ranges[row]));
            Ok(())
        })
    }

    /// `expected` is a guess at the bytes that all `rows` will take.
    fn each(
        &mut self,
        rows: usize,
        expected: usize,
        write: impl Fn(&mut Vec<u8>, usize) -> Written,
    ) -> EncodedCells<'static> {
        let mut buffer = Vec::with_capacity(expected + 2 * MOVE);
        // Nulls come at random, so they share one text and the loop never asks for them.
        let present = self.nulls.map(|nulls| {
            self.encoder.cell(&mut buffer, Cell::Null).expect("a null can always be encoded");
            partition(&Vec::from_iter(0..rows as u32), nulls).1
        });
        let mut ranges = vec![TextRange::new(0, buffer.len()); rows];
        for position in 0..present.as_ref().map_or(rows, Vec::len) {
            let row = present.as_ref().map_or(position, |rows| rows[position] as usize);
            let start = buffer.len();
            if let Err(problem) = write(&mut buffer, row)
                && !self.goes_on_after(row, problem)
            {
                break;
            }
            ranges[row] = TextRange::new(start, buffer.len());
        }
        if u32::try_from(buffer.len()).is_err() {
            let cause = "its text comes to more than 4 GiB in one block of records";
            self.goes_on_after(0, Problem::new(cause, "shorten the values, or `exclude` the column"));
        }
        buffer.extend_from_slice(&[0; MOVE]);
        EncodedCells { buffer: buffer.into(), side_buffer: Vec::new(), ranges: ranges.into() }
    }

    #[cold]
    fn goes_on_after(&mut self, row: usize, problem: Box<Problem>) -> bool {
        let rejects_the_row = problem.conflict.is_some();
        self.faults.push(Fault { row, column: self.name.clone(), problem });
        rejects_the_row
    }
}
