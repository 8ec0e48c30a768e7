//! Turns the records of one row group into its column chunks.

use std::sync::Arc;

use bytes::Bytes;
use clinker_runtime::formats::{json, text};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use super::record::{self, Item, Items};
use super::types::{NARROW_DIGITS, Scalar, Shape};

/// The columns take this many records at a time, so that these stay in the cache.
const STEP_ROWS: usize = 1024;

pub type Chunks = Vec<(Bytes, ColumnCloseResult)>;

pub struct Layout {
    pub shapes: Vec<Shape>,
    pub schema: SchemaDescriptor,
    pub properties: Arc<WriterProperties>,
}

impl Layout {
    pub fn encode(&self, group: Bytes) -> Result<Chunks> {
        let mut pages: Vec<_> = self.shapes.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let writers = pages.iter_mut().zip(self.schema.columns()).map(|(pages, column)| {
            get_column_writer(
                column.clone(),
                self.properties.clone(),
                Box::new(SerializedPageWriter::new(pages)),
            )
        });
        let mut writers: Vec<_> = writers.collect();
        let (mut records, mut values) = (record::records(&group), Values::default());
        loop {
            let mut step: Vec<Items<'_>> = records.by_ref().take(STEP_ROWS).collect();
            if step.is_empty() {
                break;
            }
            for (writer, &shape) in writers.iter_mut().zip(&self.shapes) {
                step.iter_mut()
                    .for_each(|record| values.add(record.next().unwrap_or(Item::Null), shape, &group));
                values.write(writer, shape)?;
            }
        }
        let closed = writers.into_iter().map(ColumnWriter::close).collect::<Result<Vec<_>>>()?;
        pages.into_iter().zip(closed).map(|(pages, chunk)| Ok((pages.into_inner()?.into(), chunk))).collect()
    }
}

/// Some of one column's values, in the one list that its type uses, and their levels.
#[derive(Default)]
struct Values {
    flags: Vec<bool>,
    days: Vec<i32>,
    ints: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<ByteArray>,
    wide: Vec<FixedLenByteArray>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl Values {
    #[inline(always)]
    fn add(&mut self, item: Item<'_>, shape: Shape, group: &Bytes) {
        if !shape.is_list {
            let is_defined = self.scalar(item, shape.scalar, group);
            return self.definitions.push(is_defined.into());
        }
        // The levels count the list, its first item, and the item's value.
        self.repetitions.push(0);
        match item {
            Item::List([]) => self.definitions.push(1),
            Item::List(items) => {
                for item in Items(items) {
                    let is_defined = self.scalar(item, shape.scalar, group);
                    self.definitions.push(2 + i16::from(is_defined));
                }
                self.repetitions.resize(self.definitions.len(), 1);
            }
            _ => self.definitions.push(0),
        }
    }

    /// Returns false for a null. `scalar` was chosen to hold `item`, so nothing here overflows.
    #[inline(always)]
    fn scalar(&mut self, item: Item<'_>, scalar: Scalar, group: &Bytes) -> bool {
        match (scalar, item) {
            (_, Item::Null) => return false,
            (Scalar::Bool, Item::Bool(flag)) => self.flags.push(flag),
            (Scalar::Int, Item::Int(int)) => self.ints.push(int),
            (Scalar::Double, Item::Float(float)) => self.floats.push(float),
            (Scalar::Double, Item::Int(int)) => self.floats.push(int as f64),
            (Scalar::Decimal { precision, scale }, Item::Int(int)) => {
                self.decimal(int.into(), scale, precision)
            }
            (Scalar::Decimal { precision, scale }, Item::Decimal(decimal)) => {
                self.decimal(decimal.mantissa(), scale - decimal.scale(), precision);
            }
            (Scalar::Date, Item::Date(days)) => self.days.push(days),
            (Scalar::Timestamp { nanoseconds }, Item::Date(days)) => {
                self.moment(i64::from(days) * 86_400, 0, nanoseconds)
            }
            (Scalar::Timestamp { nanoseconds }, Item::Moment(seconds, part)) => {
                self.moment(seconds, part, nanoseconds)
            }
            (Scalar::Text, Item::Text(text)) | (Scalar::Json, Item::Json(text)) => {
                self.texts.push(group.slice_ref(text).into())
            }
            _ => self.texts.push(spelt(item, scalar).into()),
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
    fn moment(&mut self, seconds: i64, part: u32, nanoseconds: bool) {
        let part = i64::from(part);
        self.ints.push(if nanoseconds {
            seconds * 1_000_000_000 + part
        } else {
            seconds * 1_000_000 + part / 1000
        });
    }

    /// Leaves the lists empty.
    fn write(&mut self, writer: &mut ColumnWriter<'_>, shape: Shape) -> Result<()> {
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
fn spelt(item: Item<'_>, scalar: Scalar) -> Vec<u8> {
    let (value, mut out) = (item.value(), Vec::new());
    if matches!(scalar, Scalar::Json) || !text::scalar(&mut out, (&value).into(), b'T') {
        json::write::compact(&mut out, &value);
    }
    out
}
