//! Gathers a column's values in the form in which they are stored.

use std::mem;
use std::ops::Range;

use bytes::Bytes;
use chrono::Datelike;
use clinker_columns::batch::{Column, Data, Decimals};
use clinker_plan::parquet::{LeafType, ParquetType};
use clinker_plan::{Cell, Decimal};
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;

use super::prepare::for_each_cell;
use super::types::SMALL_DIGITS;
use crate::tabular::parquet::EPOCH_DAYS;

/// Text up to this long is copied as one vector, which the padding of its buffer allows.
const SHORT_TEXT: usize = 32;

/// Some of one column's [prepared](super::prepare::prepare) values, in the one list that its type uses, and their levels.
#[derive(Default)]
pub struct ValueBuffer {
    flags: Vec<bool>,
    pub ints: Vec<i64>,
    pub floats: Vec<f64>,
    /// Strings, bytes or large decimals, end to end, so that they share one allocation.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    pub definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The most places of any decimal that it has had.
    pub places: u32,
}

impl ValueBuffer {
    pub fn extend(&mut self, column: &Column, rows: Range<usize>, ty: ParquetType) {
        match (&column.data, &column.nulls) {
            _ if ty.lists > 0 => rows.for_each(|row| self.nested(column.cell(row), ty, 0, 0)),
            (Data::Int(values), None) => {
                self.definitions.resize(self.definitions.len() + rows.len(), 1);
                self.ints.extend_from_slice(&values[rows]);
            }
            (Data::Float(values), None) => {
                self.definitions.resize(self.definitions.len() + rows.len(), 1);
                self.floats.extend_from_slice(&values[rows]);
            }
            (Data::Decimal(Decimals::Scaled { scale: own, mantissas }), None)
                if let LeafType::Decimal { precision, scale, .. } = ty.leaf
                    && let Some(zeros) = scale.checked_sub(*own) =>
            {
                self.definitions.resize(self.definitions.len() + rows.len(), 1);
                self.places = self.places.max(*own);
                let factor = 10_i128.pow(zeros);
                for &mantissa in &mantissas[rows] {
                    self.push_mantissa(i128::from(mantissa) * factor, precision);
                }
            }
            (Data::String(texts), None) => {
                self.definitions.resize(self.definitions.len() + rows.len(), 1);
                let padded = texts.buffer.padded();
                for range in texts.ranges[rows].iter().map(|range| range.bytes()) {
                    let end = self.bytes.len() + range.len();
                    if range.len() <= SHORT_TEXT {
                        self.bytes.extend_from_slice(&padded[range.start..range.start + SHORT_TEXT]);
                        self.bytes.truncate(end);
                    } else {
                        self.bytes.extend_from_slice(&padded[range]);
                    }
                    self.ends.push(end);
                }
            }
            _ => for_each_cell(
                column,
                rows,
                #[inline(always)]
                |_, cell| {
                    let is_defined = self.scalar(cell, ty.leaf);
                    self.definitions.push(is_defined.into());
                },
            ),
        }
    }

    /// Adds a value that lies inside `depth` lists. Each list has two definition levels: for itself, and for an item.
    fn nested(&mut self, cell: Cell<'_>, ty: ParquetType, depth: i16, repetition: i16) {
        let is_defined = match cell {
            Cell::Array(items) if !items.is_empty() => {
                for (at, item) in items.iter().enumerate() {
                    self.nested(item.into(), ty, depth + 1, if at == 0 { repetition } else { depth + 1 });
                }
                return;
            }
            Cell::Array(_) => true,
            _ => self.scalar(cell, ty.leaf),
        };
        self.definitions.push(2 * depth + i16::from(is_defined));
        self.repetitions.push(repetition);
    }

    /// Returns false for a null.
    #[inline(always)]
    fn scalar(&mut self, cell: Cell<'_>, leaf: LeafType) -> bool {
        match (cell, leaf) {
            (Cell::Null, _) => return false,
            (Cell::Bool(flag), _) => self.flags.push(flag),
            (Cell::Int(int), _) => self.ints.push(int),
            (Cell::Float(float), _) => self.floats.push(float),
            (Cell::Decimal(value), LeafType::Decimal { precision, scale, .. }) => {
                self.decimal(value, precision, scale)
            }
            (Cell::Date(date), _) => self.ints.push((date.num_days_from_ce() - EPOCH_DAYS).into()),
            (Cell::String(text), _) => self.push_bytes(text.as_bytes()),
            (Cell::Bytes(bytes), _) => self.push_bytes(bytes),
            _ => unreachable!("no other value is stored"),
        }
        true
    }

    #[inline(always)]
    fn decimal(&mut self, value: Decimal, precision: u32, scale: u32) {
        self.places = self.places.max(value.scale());
        let mantissa = value.with_scale(scale).expect("a prepared decimal fits its column").mantissa();
        self.push_mantissa(mantissa, precision);
    }

    #[inline(always)]
    fn push_mantissa(&mut self, mantissa: i128, precision: u32) {
        match precision {
            ..=SMALL_DIGITS => self.ints.push(mantissa as i64),
            _ => self.push_bytes(&mantissa.to_be_bytes()),
        }
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    /// How many values it has that are not null.
    pub fn len(&self) -> usize {
        self.flags.len() + self.ints.len() + self.floats.len() + self.ends.len()
    }

    /// Gives `take` the bits of each int or float.
    #[inline(always)]
    pub fn words(&self, mut take: impl FnMut(u64)) {
        self.ints.iter().for_each(|&int| take(int as u64));
        self.floats.iter().for_each(|float| take(float.to_bits()));
    }

    pub fn byte_arrays(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[mem::replace(&mut start, end)..end])
    }

    /// Appends its values in the plain encoding.
    pub fn put_plainly(&self, physical: Physical, out: &mut Vec<u8>) {
        match physical {
            Physical::INT32 => out.extend(self.ints.iter().flat_map(|&int| (int as i32).to_le_bytes())),
            Physical::INT64 => out.extend(self.ints.iter().flat_map(|int| int.to_le_bytes())),
            Physical::DOUBLE => out.extend(self.floats.iter().flat_map(|float| float.to_le_bytes())),
            Physical::FIXED_LEN_BYTE_ARRAY => out.extend_from_slice(&self.bytes),
            _ => self.byte_arrays().for_each(|bytes| put_bytes(bytes, physical, out)),
        }
    }

    /// The eight bytes with which each byte array starts, whatever follows a shorter one included.
    pub fn heads(&self) -> impl Iterator<Item = u64> {
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let rest = &self.bytes[mem::replace(&mut start, end)..];
            match rest.first_chunk() {
                Some(&head) => u64::from_le_bytes(head),
                None => rest.iter().rev().fold(0, |head, &byte| head << 8 | u64::from(byte)),
            }
        })
    }

    fn take_byte_arrays<T: From<ByteArray>>(&mut self) -> Vec<T> {
        let capacity = self.bytes.len();
        let (all, mut start) = (Bytes::from(mem::replace(&mut self.bytes, Vec::with_capacity(capacity))), 0);
        self.ends
            .drain(..)
            .map(|end| ByteArray::from(all.slice(mem::replace(&mut start, end)..end)).into())
            .collect()
    }

    /// Hands the values to the library's `writer`.
    pub fn write(&mut self, writer: &mut ColumnWriter<'_>, ty: ParquetType) -> Result<()> {
        macro_rules! write {
            ($writer:ident, $values:expr) => {
                $writer.write_batch(
                    &$values,
                    Some(&self.definitions),
                    (ty.lists > 0).then_some(&self.repetitions[..]),
                )?
            };
        }
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => write!(writer, self.flags),
            ColumnWriter::Int32ColumnWriter(writer) => {
                write!(writer, Vec::from_iter(self.ints.iter().map(|&int| int as i32)))
            }
            ColumnWriter::Int64ColumnWriter(writer) => write!(writer, self.ints),
            ColumnWriter::FloatColumnWriter(writer) => {
                write!(writer, Vec::from_iter(self.floats.iter().map(|&float| float as f32)))
            }
            ColumnWriter::DoubleColumnWriter(writer) => write!(writer, self.floats),
            ColumnWriter::ByteArrayColumnWriter(writer) => write!(writer, self.take_byte_arrays()),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => write!(writer, self.take_byte_arrays()),
            ColumnWriter::Int96ColumnWriter(_) => unreachable!("no column is given this type"),
        };
        Ok(())
    }

    /// Empties the lists.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.flags.clear();
        self.ints.clear();
        self.floats.clear();
        self.definitions.clear();
        self.repetitions.clear();
    }
}

/// Appends an int or a float in the plain encoding.
#[inline(always)]
pub fn put_word(word: u64, physical: Physical, out: &mut Vec<u8>) {
    match physical {
        Physical::INT32 => out.extend_from_slice(&(word as u32).to_le_bytes()),
        _ => out.extend_from_slice(&word.to_le_bytes()),
    }
}

/// Appends a byte array in the plain encoding.
#[inline(always)]
pub fn put_bytes(bytes: &[u8], physical: Physical, out: &mut Vec<u8>) {
    if physical == Physical::BYTE_ARRAY {
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(bytes);
}
