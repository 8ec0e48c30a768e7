//! Decodes one column of one row group, a slice at a time.
//!
//! Its pages must be decoded in order, but blocks run at once. So a block that arrives early decodes the
//! slices before its own too, and leaves them for their blocks. Different columns are decoded in parallel.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::sync::lock;
use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::SharedFile;
use crate::tabular::contain::contained;

/// The reader of one column chunk, which the blocks of its row group share.
pub struct Leaf {
    /// The rows of every slice but the last.
    step: usize,
    state: Mutex<PageDecoder>,
}

struct PageDecoder {
    reader: ColumnReader,
    next: u64,
    early: BTreeMap<u64, Result<Slice, String>>,
}

/// The values that are not null, and the levels that say where they stand.
pub struct Slice {
    pub values: PhysicalValues,
    pub levels: Levels,
}

/// Either list is empty if all its levels are 0.
#[derive(Default)]
pub struct Levels {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    rows: usize,
}

/// Values in their physical type, before their logical type is applied.
pub enum PhysicalValues {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Vec<ByteArray>),
}

impl Leaf {
    pub fn open(
        file: &Arc<SharedFile>,
        group: &RowGroupMetaData,
        index: usize,
        step: u64,
    ) -> Result<Self, String> {
        let chunk = group.column(index);
        if chunk.compression() == Compression::LZO {
            return Err(
                "it is compressed with LZO; write the file with snappy, zstd, gzip, Brotli or LZ4".to_owned()
            );
        }
        let reader = contained(|| {
            // Some writers give zero for no dictionary page. No page can be there, as the file's magic number is.
            let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset != 0);
            let chunk = chunk.clone().into_builder().set_dictionary_page_offset(dictionary).build()?;
            let pages = SerializedPageReader::new(file.clone(), &chunk, group.num_rows() as usize, None);
            pages.map(|pages| get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
        })?;
        Ok(Self {
            step: step as usize,
            state: Mutex::new(PageDecoder { reader, next: 0, early: BTreeMap::new() }),
        })
    }

    /// Each slice is asked for once. It must have `rows` rows.
    pub fn slice(&self, number: u64, rows: usize) -> Result<Slice, String> {
        let state = &mut *lock(&self.state);
        while state.next <= number {
            state.early.insert(state.next, contained(|| decode(&mut state.reader, self.step)));
            state.next += 1;
        }
        let slice = state.early.remove(&number).expect("each slice is asked for once")?;
        (slice.levels.rows == rows)
            .then_some(slice)
            .ok_or_else(|| "its number of rows is not the file's".to_owned())
    }
}

fn decode(reader: &mut ColumnReader, rows: usize) -> Result<Slice, ParquetError> {
    let mut levels = Levels { rows, ..Levels::default() };
    let values = match reader {
        ColumnReader::BoolColumnReader(reader) => PhysicalValues::Bool(levels.read(reader)?),
        ColumnReader::Int32ColumnReader(reader) => PhysicalValues::Int(converted(levels.read(reader)?)),
        ColumnReader::Int64ColumnReader(reader) => PhysicalValues::Int(levels.read(reader)?),
        ColumnReader::Int96ColumnReader(reader) => PhysicalValues::Int96(levels.read(reader)?),
        ColumnReader::FloatColumnReader(reader) => PhysicalValues::Float(levels.read(reader)?),
        ColumnReader::DoubleColumnReader(reader) => PhysicalValues::Double(levels.read(reader)?),
        ColumnReader::ByteArrayColumnReader(reader) => PhysicalValues::Bytes(levels.read(reader)?),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            PhysicalValues::Bytes(converted(levels.read(reader)?))
        }
    };
    Ok(Slice { values, levels })
}

fn converted<T, U: From<T>>(values: Vec<T>) -> Vec<U> {
    values.into_iter().map(U::from).collect()
}

impl Levels {
    /// Reads up to `self.rows` rows, and sets that to how many there were.
    fn read<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>) -> Result<Vec<T::T>, ParquetError> {
        let mut values = Vec::with_capacity(self.rows);
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        (self.rows, _, _) = reader.read_records(self.rows, definitions, repetitions, &mut values)?;
        Ok(values)
    }
}
