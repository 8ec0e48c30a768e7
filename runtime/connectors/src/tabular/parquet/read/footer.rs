//! What the footer proves about a column chunk, so that its pages need not be read.

use std::ops::Range;

use clinker_columns::batch::{Column, Data};
use clinker_formats::pushdown::Condition;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Decimal, Type};
use parquet::basic::ColumnOrder;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::file::SharedFile;
use super::leaf::PhysicalValues;
use super::schema::Node;
use super::values::ValueKind;
use crate::tabular::contain::contained;

/// The footer's entry for a field of one row group.
pub struct ChunkFacts<'m> {
    chunk: &'m ColumnChunkMetaData,
    rows: u64,
    kind: ValueKind,
    /// Whether the file says by which order its statistics were taken.
    has_known_order: bool,
    /// The most bytes that a text may have.
    limit: u64,
}

impl<'m> ChunkFacts<'m> {
    /// `None` for a list, a map or a struct, of which nothing is proved.
    pub fn of(metadata: &'m ParquetMetaData, group: usize, node: &Node, limit: u64) -> Option<Self> {
        let Node::Leaf { index, kind, .. } = *node else { return None };
        let (group, orders) = (metadata.row_group(group), metadata.file_metadata().column_orders());
        let order = orders.and_then(|orders| orders.get(index));
        Some(Self {
            chunk: group.columns().get(index).filter(|chunk| chunk.num_values() == group.num_rows())?,
            rows: u64::try_from(group.num_rows()).ok()?,
            kind,
            has_known_order: order
                .is_some_and(|order| !matches!(order, ColumnOrder::UNDEFINED | ColumnOrder::UNKNOWN)),
            limit,
        })
    }

    /// Whether no value would stop the run.
    pub fn is_readable(&self) -> bool {
        match self.kind {
            ValueKind::Bool
            | ValueKind::Int
            | ValueKind::Unsigned32
            | ValueKind::Unsigned64
            | ValueKind::Float => true,
            // The file does not promise that plain bytes are UTF-8.
            ValueKind::Text if matches!(ValueKind::of(self.chunk.column_descr()), ValueKind::Binary) => false,
            ValueKind::Text | ValueKind::Binary | ValueKind::Bytes => {
                u64::try_from(self.chunk.uncompressed_size()).is_ok_and(|size| size <= self.limit)
            }
            ValueKind::Decimal { scale, .. } => {
                self.precision() <= Decimal::MAX_DIGITS && scale <= Decimal::MAX_SCALE
            }
            ValueKind::Date | ValueKind::Timestamp { .. } => {
                self.nulls() == Some(self.rows) || self.extremes().is_some()
            }
            ValueKind::Time { .. } | ValueKind::Json | ValueKind::Uuid | ValueKind::Unreadable(_) => false,
        }
    }

    /// Whether `column` takes every value as it is.
    pub fn fits(&self, column: &SourceColumn) -> bool {
        let conversion = &column.conversion;
        let has_type = match (self.kind, conversion.ty) {
            (ValueKind::Decimal { scale, places }, Type::Decimal(_)) => {
                conversion.scale.is_none_or(|declared| declared == scale && places.is_none())
                    && conversion.precision.is_none_or(|declared| declared >= self.precision())
            }
            (ValueKind::Bool, Type::Bool)
            | (ValueKind::Int | ValueKind::Unsigned32, Type::Int)
            | (ValueKind::Float, Type::Float)
            | (ValueKind::Date, Type::Date)
            | (ValueKind::Timestamp { is_typed: false, .. }, Type::DateTime)
            | (ValueKind::Timestamp { is_typed: true, .. }, Type::Timestamp)
            | (ValueKind::Text, Type::String) => true,
            _ => false,
        };
        has_type && passes_through(column, self.nulls() != Some(0)) && self.is_readable()
    }

    /// Whether `condition` drops every row. Its column must [fit](Self::fits).
    pub fn fails(&self, condition: &Condition) -> bool {
        let is_excluded =
            || self.extremes().is_some_and(|both| condition.excludes(both.cell(0), both.cell(1)));
        (condition.drops_nulls || self.nulls() == Some(0))
            && (self.nulls() == Some(self.rows) || is_excluded())
    }

    /// The rows of each page that `condition` drops whole, by the page index. Its column must [fit](Self::fits).
    pub fn failing_pages(&self, file: &SharedFile, condition: &Condition) -> Option<Vec<Range<u64>>> {
        let read = |range: Range<u64>| file.get_bytes(range.start, (range.end - range.start) as usize);
        let (bounds, offsets) = (self.chunk.column_index_range()?, self.chunk.offset_index_range()?);
        let index = contained(|| decode_column_index(&read(bounds)?, self.chunk.column_type())).ok()?;
        let pages = contained(|| decode_offset_index(&read(offsets)?)).ok()?;
        let starts = pages.page_locations().iter().map(|page| page.first_row_index.unsigned_abs());
        let starts: Vec<u64> = starts.chain([self.rows]).collect();
        if !self.has_known_order || !starts.is_sorted() || index.num_pages() + 1 != starts.len() as u64 {
            return None;
        }
        let fails = |&page: &usize| {
            let is_excluded = || {
                let extremes = page_extremes(&index, page).and_then(|stored| self.typed(stored));
                extremes.is_some_and(|both| condition.excludes(both.cell(0), both.cell(1)))
            };
            let nulls = index.null_count(page);
            (condition.drops_nulls || self.nulls() == Some(0) || nulls == Some(0))
                && (nulls == Some((starts[page + 1] - starts[page]) as i64) || is_excluded())
        };
        let failing =
            || (0..starts.len() - 1).filter(fails).map(|page| starts[page]..starts[page + 1]).collect();
        contained(|| Ok::<_, String>(failing())).ok()
    }

    fn precision(&self) -> u32 {
        self.chunk.column_descr().type_precision().unsigned_abs()
    }

    fn nulls(&self) -> Option<u64> {
        match self.chunk.column_descr().max_def_level() {
            0 => Some(0),
            _ => self.chunk.statistics()?.null_count_opt(),
        }
    }

    /// Two values between which all the others lie, but for NaN.
    fn extremes(&self) -> Option<Column> {
        fn both<T: Clone, U: From<T>>(statistics: &ValueStatistics<T>) -> Option<Vec<U>> {
            Some(vec![statistics.min_opt()?.clone().into(), statistics.max_opt()?.clone().into()])
        }
        let statistics = self.chunk.statistics()?;
        // Old writers compared every type as signed.
        let is_unsigned = matches!(self.kind, ValueKind::Text | ValueKind::Unsigned32);
        if is_unsigned && (statistics.is_min_max_deprecated() || !self.has_known_order) {
            return None;
        }
        let stored = match statistics {
            Statistics::Int32(statistics) => PhysicalValues::Int(both(statistics)?),
            Statistics::Int64(statistics) => PhysicalValues::Int(both(statistics)?),
            Statistics::Float(statistics) => PhysicalValues::Float(both(statistics)?),
            Statistics::Double(statistics) => PhysicalValues::Double(both(statistics)?),
            Statistics::ByteArray(statistics) => PhysicalValues::Bytes(both(statistics)?),
            _ => return None,
        };
        self.typed(stored)
    }

    fn typed(&self, stored: PhysicalValues) -> Option<Column> {
        // Several writers have ordered the bytes of a decimal wrongly.
        if matches!(stored, PhysicalValues::Bytes(_)) && !matches!(self.kind, ValueKind::Text) {
            return None;
        }
        let extremes = self.kind.column(stored, self.limit).ok()?;
        let is_typed = match extremes.data {
            Data::String(_) => matches!(self.kind, ValueKind::Text),
            Data::Mixed(_) => false,
            _ => true,
        };
        is_typed.then_some(extremes)
    }
}

/// The least and the greatest value of a page.
fn page_extremes(index: &ColumnIndexMetaData, page: usize) -> Option<PhysicalValues> {
    fn both<T, U: From<T>>(min: Option<T>, max: Option<T>) -> Option<Vec<U>> {
        Some(vec![min?.into(), max?.into()])
    }
    macro_rules! extremes {
        ($variant:ident, $index:ident, $own:expr) => {
            PhysicalValues::$variant(both(
                $index.min_value(page).map($own),
                $index.max_value(page).map($own),
            )?)
        };
    }
    Some(match index {
        ColumnIndexMetaData::INT32(index) => extremes!(Int, index, i32::clone),
        ColumnIndexMetaData::INT64(index) => extremes!(Int, index, i64::clone),
        ColumnIndexMetaData::FLOAT(index) => extremes!(Float, index, f32::clone),
        ColumnIndexMetaData::DOUBLE(index) => extremes!(Double, index, f64::clone),
        ColumnIndexMetaData::BYTE_ARRAY(index) => extremes!(Bytes, index, <[u8]>::to_vec),
        _ => return None,
    })
}

/// Whether `column` has no rule that could change or reject a value of its own type, or a null if there may be one.
pub fn passes_through(column: &SourceColumn, has_nulls: bool) -> bool {
    let takes_nulls = !has_nulls || (column.conversion.nullable && !column.required);
    takes_nulls && !column.multiple && column.allowed.is_none() && column.trim.is_none()
}
