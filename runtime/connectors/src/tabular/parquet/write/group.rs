//! Encodes a row group as column chunks.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{Datelike, NaiveDateTime};
use clinker_columns::batch::{Column, Data};
use clinker_columns::error::Result as RunResult;
use clinker_formats::json_writer;
use clinker_formats::writer::columnar::RowGroup;
use clinker_plan::Cell;
use clinker_semantics::text;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use super::failure;
use super::prepare::for_each_cell;
use super::types::{LeafType, NARROW_DIGITS, ParquetType};
use crate::tabular::parquet::EPOCH_DAYS;

/// A column's writer takes this many rows at a time, however they were batched: where it ends a page depends on
/// how it is fed.
const STEP_ROWS: usize = 1024;

/// The encoded pages of each column of a row group, with their metadata.
pub type ColumnChunks = Vec<(Bytes, ColumnCloseResult)>;

/// What all the row groups of a file share.
pub struct FileLayout {
    /// The sink, for a message.
    pub owner: String,
    pub shapes: Vec<ParquetType>,
    pub schema: SchemaDescriptor,
    pub properties: Arc<WriterProperties>,
}

impl FileLayout {
    pub fn encode(&self, group: &RowGroup) -> RunResult<ColumnChunks> {
        let failed = |cause| failure(&self.owner, cause);
        let mut pages: Vec<_> = self.shapes.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let encoders = pages.iter_mut().zip(self.schema.columns()).zip(&self.shapes);
        let encoders = encoders.map(|((pages, column), &shape)| {
            let pages = Box::new(SerializedPageWriter::new(pages));
            let writer = get_column_writer(column.clone(), self.properties.clone(), pages);
            ColumnEncoder { writer, shape, values: ValueBuffer::default(), rows: 0 }
        });
        let mut encoders: Vec<_> = encoders.collect();
        group.read(|number, column, rows| encoders[number].add(column, rows).map_err(failed))?;
        let closed =
            encoders.into_iter().map(ColumnEncoder::close).collect::<Result<Vec<_>>>().map_err(failed)?;
        let chunk = |(pages, chunk): (TrackedWrite<Vec<u8>>, _)| {
            Ok((pages.into_inner().map_err(failed)?.into(), chunk))
        };
        pages.into_iter().zip(closed).map(chunk).collect()
    }
}

struct ColumnEncoder<'p> {
    writer: ColumnWriter<'p>,
    shape: ParquetType,
    /// The values of the `rows` rows that the writer has not had yet.
    values: ValueBuffer,
    rows: usize,
}

impl ColumnEncoder<'_> {
    fn add(&mut self, column: &Column, mut rows: Range<usize>) -> Result<()> {
        while !rows.is_empty() {
            let step = rows.start..rows.end.min(rows.start + STEP_ROWS - self.rows);
            (rows.start, self.rows) = (step.end, self.rows + step.len());
            self.values.extend(column, step, self.shape);
            if self.rows == STEP_ROWS {
                self.values.write(&mut self.writer, self.shape)?;
                self.rows = 0;
            }
        }
        Ok(())
    }

    fn close(mut self) -> Result<ColumnCloseResult> {
        if self.rows > 0 {
            self.values.write(&mut self.writer, self.shape)?;
        }
        self.writer.close()
    }
}

/// Some of one column's values, in the one list that its type uses, and their levels.
#[derive(Default)]
struct ValueBuffer {
    flags: Vec<bool>,
    days: Vec<i32>,
    ints: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<ByteArray>,
    wide: Vec<FixedLenByteArray>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl ValueBuffer {
    fn extend(&mut self, column: &Column, rows: Range<usize>, shape: ParquetType) {
        match (&column.data, shape.scalar) {
            _ if shape.is_list => rows.for_each(|row| self.list(column.cell(row), shape.scalar)),
            // The strings share one allocation.
            (Data::String(texts), LeafType::Text) => {
                let mut joined = Vec::with_capacity(rows.clone().map(|row| texts.bytes(row).len()).sum());
                rows.clone().for_each(|row| joined.extend_from_slice(texts.bytes(row)));
                let (joined, mut end) = (Bytes::from(joined), 0);
                for row in rows {
                    let (start, is_defined) = (end, !column.is_null(row));
                    end += texts.ranges[row].len as usize;
                    self.texts.extend(is_defined.then(|| joined.slice(start..end).into()));
                    self.definitions.push(is_defined.into());
                }
            }
            _ => for_each_cell(
                column,
                rows,
                #[inline(always)]
                |_, cell| {
                    let is_defined = self.scalar(cell, shape.scalar);
                    self.definitions.push(is_defined.into());
                },
            ),
        }
    }

    /// The definition levels count the list, its first item, and the item's value.
    fn list(&mut self, cell: Cell<'_>, scalar: LeafType) {
        self.repetitions.push(0);
        match cell {
            Cell::Array(items) if items.is_empty() => self.definitions.push(1),
            Cell::Array(items) => {
                for item in items.iter() {
                    let is_defined = self.scalar(item.into(), scalar);
                    self.definitions.push(2 + i16::from(is_defined));
                }
                self.repetitions.resize(self.definitions.len(), 1);
            }
            _ => self.definitions.push(0),
        }
    }

    /// Returns false for a null. `scalar` was chosen to hold `cell`, so nothing here overflows.
    #[inline(always)]
    fn scalar(&mut self, cell: Cell<'_>, scalar: LeafType) -> bool {
        match (scalar, cell) {
            (_, Cell::Null) => return false,
            (LeafType::Bool, Cell::Bool(flag)) => self.flags.push(flag),
            (LeafType::Int, Cell::Int(int)) => self.ints.push(int),
            (LeafType::Double, Cell::Float(float)) => self.floats.push(float),
            (LeafType::Double, Cell::Int(int)) => self.floats.push(int as f64),
            (LeafType::Decimal { precision, scale }, Cell::Int(int)) => {
                self.decimal(int.into(), scale, precision)
            }
            (LeafType::Decimal { precision, scale }, Cell::Decimal(decimal)) => {
                self.decimal(decimal.mantissa(), scale - decimal.scale(), precision);
            }
            (LeafType::Date, Cell::Date(date)) => self.days.push(date.num_days_from_ce() - EPOCH_DAYS),
            (LeafType::Timestamp { nanoseconds, .. }, Cell::Date(date)) => {
                self.timestamp(date.into(), nanoseconds)
            }
            (LeafType::Timestamp { nanoseconds, .. }, Cell::DateTime(time)) => {
                self.timestamp(time, nanoseconds)
            }
            (LeafType::Timestamp { nanoseconds, .. }, Cell::Timestamp(time)) => {
                self.timestamp(time.utc(), nanoseconds)
            }
            (LeafType::Time { nanoseconds }, Cell::Time(time)) => {
                self.timestamp(NaiveDateTime::default().date().and_time(time), nanoseconds)
            }
            (LeafType::Bytes, Cell::Bytes(bytes)) => self.texts.push(bytes.to_vec().into()),
            (LeafType::Text, Cell::String(text)) | (LeafType::Json, Cell::Numeral(text)) => {
                self.texts.push(text.into())
            }
            _ => self.texts.push(as_text(cell, scalar).into()),
        }
        true
    }

    #[inline(always)]
    fn decimal(&mut self, mantissa: i128, zeros: u32, precision: u32) {
        let mantissa = if zeros == 0 { mantissa } else { mantissa * 10_i128.pow(zeros) };
        match precision {
            ..=NARROW_DIGITS => self.ints.push(mantissa as i64),
            _ => self.wide.push(mantissa.to_be_bytes().to_vec().into()),
        }
    }

    #[inline(always)]
    fn timestamp(&mut self, time: NaiveDateTime, nanoseconds: bool) {
        let (seconds, part) =
            (time.and_utc().timestamp(), i64::from(time.and_utc().timestamp_subsec_nanos()));
        self.ints.push(if nanoseconds {
            seconds * 1_000_000_000 + part
        } else {
            seconds * 1_000_000 + part / 1000
        });
    }

    /// Leaves the lists empty.
    fn write(&mut self, writer: &mut ColumnWriter<'_>, shape: ParquetType) -> Result<()> {
        let (definitions, repetitions) =
            (Some(&*self.definitions), shape.is_list.then_some(&*self.repetitions));
        macro_rules! write {
            ($writer:ident, $list:ident) => {
                $writer.write_batch(&self.$list, definitions, repetitions).map(|_| self.$list.clear())?
            };
        }
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => write!(writer, flags),
            ColumnWriter::Int32ColumnWriter(writer) => write!(writer, days),
            ColumnWriter::Int64ColumnWriter(writer) => write!(writer, ints),
            ColumnWriter::DoubleColumnWriter(writer) => write!(writer, floats),
            ColumnWriter::ByteArrayColumnWriter(writer) => write!(writer, texts),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => write!(writer, wide),
            ColumnWriter::Int96ColumnWriter(_) | ColumnWriter::FloatColumnWriter(_) => {
                unreachable!("no column is given these types")
            }
        }
        self.definitions.clear();
        self.repetitions.clear();
        Ok(())
    }
}

/// A value in a column of mixed types.
#[cold]
fn as_text(cell: Cell<'_>, scalar: LeafType) -> Vec<u8> {
    let mut out = Vec::new();
    if matches!(scalar, LeafType::Json) || !text::scalar(&mut out, cell, b'T') {
        json_writer::compact(&mut out, &cell.into());
    }
    out
}
