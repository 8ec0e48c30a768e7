//! Encodes a row group as column chunks.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::Datelike;
use clinker_columns::batch::{Column, Data};
use clinker_columns::error::Result as RunResult;
use clinker_formats::writer::columnar::RowGroup;
use clinker_plan::parquet::{LeafType, ParquetType};
use clinker_plan::{Cell, Decimal};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use super::failure;
use super::prepare::for_each_cell;
use super::types::SMALL_DIGITS;
use crate::tabular::parquet::EPOCH_DAYS;

/// A column's writer takes this many rows at a time, however they were batched: where it ends a page depends on
/// how it is fed.
const STEP_ROWS: usize = 1024;

/// One column of a row group, encoded.
pub struct ColumnChunk {
    pub pages: Bytes,
    pub metadata: ColumnCloseResult,
    /// The most places of any of its decimals.
    pub places: u32,
}

/// What all the row groups of a file share.
pub struct FileLayout {
    /// The sink, for a message.
    pub owner: String,
    pub types: Vec<ParquetType>,
    pub schema: SchemaDescriptor,
    pub properties: Arc<WriterProperties>,
}

impl FileLayout {
    pub fn encode(&self, group: &RowGroup) -> RunResult<Vec<ColumnChunk>> {
        let failed = |cause| failure(&self.owner, cause);
        let mut pages: Vec<_> = self.types.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let encoders = pages.iter_mut().zip(self.schema.columns()).zip(&self.types);
        let encoders = encoders.map(|((pages, column), &ty)| {
            let pages = Box::new(SerializedPageWriter::new(pages));
            let writer = get_column_writer(column.clone(), self.properties.clone(), pages);
            ColumnEncoder { writer, ty, values: ValueBuffer::default(), rows: 0 }
        });
        let mut encoders: Vec<_> = encoders.collect();
        group.read(|number, column, rows| encoders[number].add(column, rows).map_err(failed))?;
        let closed =
            encoders.into_iter().map(ColumnEncoder::close).collect::<Result<Vec<_>>>().map_err(failed)?;
        let chunk = |(pages, (metadata, places)): (TrackedWrite<Vec<u8>>, _)| {
            Ok(ColumnChunk { pages: pages.into_inner().map_err(failed)?.into(), metadata, places })
        };
        pages.into_iter().zip(closed).map(chunk).collect()
    }
}

struct ColumnEncoder<'p> {
    writer: ColumnWriter<'p>,
    ty: ParquetType,
    /// The values of the `rows` rows that the writer has not had yet.
    values: ValueBuffer,
    rows: usize,
}

impl ColumnEncoder<'_> {
    fn add(&mut self, column: &Column, mut rows: Range<usize>) -> Result<()> {
        while !rows.is_empty() {
            let step = rows.start..rows.end.min(rows.start + STEP_ROWS - self.rows);
            (rows.start, self.rows) = (step.end, self.rows + step.len());
            self.values.extend(column, step, self.ty);
            if self.rows == STEP_ROWS {
                self.values.write(&mut self.writer, self.ty)?;
                self.rows = 0;
            }
        }
        Ok(())
    }

    /// Also returns the most places of any decimal.
    fn close(mut self) -> Result<(ColumnCloseResult, u32)> {
        if self.rows > 0 {
            self.values.write(&mut self.writer, self.ty)?;
        }
        Ok((self.writer.close()?, self.values.places))
    }
}

/// Some of one column's [prepared](super::prepare::prepare) values, in the one list that its type uses, and their levels.
#[derive(Default)]
struct ValueBuffer {
    flags: Vec<bool>,
    ints: Vec<i64>,
    floats: Vec<f64>,
    /// Strings, bytes or large decimals, end to end, so that they share one allocation.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The most places of any decimal that it has had.
    places: u32,
}

impl ValueBuffer {
    fn extend(&mut self, column: &Column, rows: Range<usize>, ty: ParquetType) {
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

    fn take_byte_arrays<T: From<ByteArray>>(&mut self) -> Vec<T> {
        let capacity = self.bytes.len();
        let (all, mut start) = (Bytes::from(mem::replace(&mut self.bytes, Vec::with_capacity(capacity))), 0);
        self.ends
            .drain(..)
            .map(|end| ByteArray::from(all.slice(mem::replace(&mut start, end)..end)).into())
            .collect()
    }

    /// Leaves the lists empty.
    fn write(&mut self, writer: &mut ColumnWriter<'_>, ty: ParquetType) -> Result<()> {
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
        self.flags.clear();
        self.ints.clear();
        self.floats.clear();
        self.definitions.clear();
        self.repetitions.clear();
        Ok(())
    }
}
