//! Reads Parquet. `schema` says what the file's columns are, `leaf` decodes their pages, `values` gives those
//! their types, and `nested` assembles lists and maps.
//!
//! A block is a slice of one row group, so memory does not grow with the groups. Only the columns that the
//! source uses are read.

mod declared;
mod file;
mod leaf;
mod nested;
mod schema;
mod values;

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::{Buffer, Carried, Column, Data};
use clinker_columns::error::{Result, RunError};
use clinker_formats::csv::read::header::Layout;
use clinker_formats::reader::{
    AsRead, Block, FileRange, Input, MAX_FIELDS, RawColumn, Reader, Reading, Records,
};
use clinker_formats::store::FileCursor;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type, Value};
use clinker_semantics::text::excerpt;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use self::file::SharedFile;
use self::leaf::Leaf;
use self::schema::{Field, Node};
use self::values::DecodeError;
use crate::tabular::binding;
use crate::tabular::contain::contained;

/// An open Parquet file, whose footer has been read.
pub struct ParquetFile {
    file: Arc<SharedFile>,
    metadata: ParquetMetaData,
}

/// A column as a source would declare it.
pub struct ColumnDescription {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
}

impl ParquetFile {
    /// Reads the footer. The error says what the file is, as in "is not a Parquet file".
    pub fn open(file: FileCursor) -> Result<Self, String> {
        let file = Arc::new(SharedFile(file));
        if !file.get_bytes(0, 3).is_ok_and(|magic| &*magic == b"PAR") {
            return Err("is not a Parquet file".to_owned());
        }
        let metadata = contained(|| ParquetMetaDataReader::new().parse_and_finish(&*file))
            .map_err(|cause| format!("is truncated, damaged or encrypted ({cause})"))?;
        Ok(Self { file, metadata })
    }

    /// The number of rows in each row group.
    fn row_groups(&self) -> Vec<u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect()
    }

    /// The readable columns, and `true` if none was skipped. A column is nullable unless the footer shows no null.
    pub fn columns(&self) -> Result<(Vec<ColumnDescription>, bool), String> {
        let describe = |Field { name, node }: Field| {
            let is_full = |leaf| {
                let counts = self.metadata.row_groups().iter().map(|group| group.column(leaf).statistics());
                counts.into_iter().all(|counts| counts.and_then(|counts| counts.null_count_opt()) == Some(0))
            };
            let nullable = match node {
                Node::Leaf { defined, index, .. } => defined > 0 && !is_full(index),
                _ => true,
            };
            Some(ColumnDescription { name, ty: node.ty()?, nullable })
        };
        let described: Vec<_> = schema::fields(&self.metadata, &[])?.into_iter().map(describe).collect();
        let is_all = described.iter().all(Option::is_some);
        Ok((described.into_iter().flatten().collect(), is_all))
    }

    /// Whether the first page of `group` starts in the part of the file that is to be read.
    fn is_in(&self, range: Option<FileRange>, group: usize) -> bool {
        let start =
            self.metadata.row_group(group).columns().first().map_or(0, |column| column.data_page_offset());
        range.is_none_or(|range| {
            (range.start..range.end).contains(&start.unsigned_abs().min(self.file.len() - 1))
        })
    }

    /// Messages count rows from the start of the file, also where only a range of it is read.
    pub fn read(self, reading: Reading<'_>) -> Result<Reader<'_>> {
        if self.metadata.file_metadata().schema_descr().num_columns() > MAX_FIELDS {
            return Err(reading.too_many_fields(1));
        }
        let fields = schema::fields(&self.metadata, &reading.source.columns)
            .map_err(|cause| reading.stop(1, cause))?;
        let counts = self.row_groups();
        if fields.is_empty() {
            return Ok(Box::new(iter::empty()));
        }
        let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        let layout = binding::layout(reading, &names, true, 1, || None)?;
        let descriptor = self.metadata.file_metadata().schema_descr();
        let declared =
            |&at: &usize| (layout.names[at].clone(), declared::parquet_type(&fields[at].node, descriptor));
        reading.file.carried.get_or_init(|| layout.carried.iter().map(declared).collect());
        let mut used: Vec<usize> = layout.bound.iter().flatten().chain(&layout.carried).copied().collect();
        used.sort_unstable();
        used.dedup();
        let total = counts.iter().fold(0_u64, |sum, &count| sum.saturating_add(count));
        let table = Arc::new(BoundFile { parquet: self, reading, fields, layout, used, total });
        let mut first = 0_u64;
        let groups = counts.into_iter().enumerate().filter_map(move |(group, count)| {
            let rows = first..first.saturating_add(count);
            first = rows.end;
            table.parquet.is_in(reading.range, group).then(|| table.clone().blocks(group, rows))
        });
        Ok(Box::new(groups.flatten()))
    }
}

/// One file, bound to its source.
struct BoundFile<'a> {
    parquet: ParquetFile,
    reading: Reading<'a>,
    fields: Vec<Field>,
    layout: Layout,
    /// The fields that are declared or carried, in order.
    used: Vec<usize>,
    /// The file's rows.
    total: u64,
}

impl<'a> BoundFile<'a> {
    fn blocks(self: Arc<Self>, group: usize, rows: Range<u64>) -> Reader<'a> {
        let metadata = self.parquet.metadata.row_group(group);
        let indices = || self.used.iter().flat_map(|&field| self.fields[field].node.leaves());
        let count = rows.end - rows.start;
        let row_bytes =
            |leaf| (metadata.column(leaf).uncompressed_size().max(0) as u64 / count.max(1)).max(8);
        let row_bytes = indices().map(row_bytes).fold(0, u64::saturating_add).max(8);
        let step = (self.reading.block_bytes as u64 / row_bytes).max(1);
        let open = |field: &usize| {
            let leaves = self.fields[*field].node.leaves();
            let leaves = leaves.map(|leaf| Leaf::open(&self.parquet.file, metadata, leaf, step));
            leaves
                .collect::<Result<Vec<_>, _>>()
                .map_err(|cause| self.error(*field, rows.start, DecodeError::Damage(cause)))
        };
        let leaves = match self.used.iter().map(open).collect::<Result<Vec<_>>>() {
            Ok(leaves) => Arc::new(leaves),
            Err(error) => return Box::new(iter::once(error).map(Err)),
        };
        Box::new(rows.clone().step_by(step as usize).enumerate().map(move |(slice, first)| {
            let (table, leaves, rows) = (self.clone(), leaves.clone(), first..rows.end.min(first + step));
            let bytes =
                |row| (u128::from(self.parquet.file.len()) * u128::from(row) / u128::from(self.total)) as u64;
            self.reading.watch.bytes.add(bytes(rows.end) - bytes(rows.start));
            Ok(Box::new(move || table.records(&leaves, slice as u64, rows)) as Block<'a>)
        }))
    }

    fn records(&self, leaves: &[Vec<Leaf>], slice: u64, rows: Range<u64>) -> Result<Records<'a>> {
        let (len, declared) = ((rows.end - rows.start) as usize, &self.reading.source.columns);
        let limit = self.reading.source.text.max_record_bytes;
        let mut read: Vec<(Name, Arc<Column>)> = Vec::new();
        for (&field, leaves) in self.used.iter().zip(leaves) {
            let slices = leaves.iter().map(|leaf| leaf.slice(slice, len)).collect::<Result<_, _>>();
            let column = slices
                .map_err(DecodeError::Damage)
                .and_then(|slices| self.fields[field].node.column(slices, len, limit));
            let column = column.map_err(|flaw| self.error(field, rows.start, flaw))?;
            read.push((self.layout.names[field].clone(), Arc::new(column)));
        }
        let of = |field: &usize| &read[self.used.binary_search(field).expect("a bound field is used")];
        let raw = |(column, field): (_, &Option<usize>)| {
            field.as_ref().map_or_else(|| RawColumn::absent(len), |field| raw(column, &of(field).1))
        };
        Ok(Records {
            len,
            buffer: Buffer::new(String::new()),
            columns: declared.iter().zip(&self.layout.bound).map(raw).collect(),
            carried: Carried::Columns(self.layout.carried.iter().map(|field| of(field).clone()).collect()),
            malformed: Vec::new(),
            found: Default::default(),
            as_read: Box::new(move |row| AsRead {
                line: rows.start + row as u64 + 1,
                fields: read.iter().map(|(name, column)| (name.clone(), column.value(row))).collect(),
            }),
            stop: None,
        })
    }

    /// `before` counts the rows before the slice.
    fn error(&self, field: usize, before: u64, flaw: DecodeError) -> RunError {
        let name = excerpt(&self.fields[field].name);
        match flaw {
            DecodeError::Damage(cause) => self.reading.stop(
                before + 1,
                format_args!("the column `{name}` cannot be decoded from here on: {cause}"),
            ),
            DecodeError::TooLong { at } => self.reading.record_too_long(before + at as u64 + 1),
            DecodeError::Unreadable { at, what } => self
                .reading
                .stop(before + at as u64 + 1, format_args!("the column `{name}` holds {what}"))
                .help("to pass over the column, leave it out of the `schema` and set `on_unmapped: drop`"),
        }
    }
}

/// Values that already are what `column` declares skip conversion.
fn raw(column: &SourceColumn, values: &Column) -> RawColumn {
    let conversion = &column.conversion;
    let has_type = match (&values.data, conversion.ty) {
        (Data::Decimal(decimals), Type::Decimal(_)) => decimals.iter().all(|decimal| {
            conversion.scale.is_none_or(|scale| scale == decimal.scale())
                && conversion.precision.is_none_or(|precision| decimal.fits_precision(precision))
        }),
        (Data::Bool(_), Type::Bool)
        | (Data::Int(_), Type::Int)
        | (Data::Float(_), Type::Float)
        | (Data::Date(_), Type::Date)
        | (Data::DateTime(_), Type::DateTime)
        | (Data::Timestamp(_), Type::Timestamp)
        | (Data::Time(_), Type::Time)
        | (Data::String(_), Type::String) => true,
        _ => false,
    };
    let takes_nulls = values.nulls.is_none() || (conversion.nullable && !column.required);
    if has_type && takes_nulls && !column.multiple && column.allowed.is_none() && column.trim.is_none() {
        return RawColumn { converted: Some(values.clone()), ..RawColumn::default() };
    }
    let mut raw = RawColumn::default();
    for row in 0..values.len() {
        raw.push_other(match values.value(row) {
            Value::Null => Input::Null,
            Value::String(text) => Input::Text(text.to_string()),
            other => Input::Value(other),
        });
    }
    raw
}
