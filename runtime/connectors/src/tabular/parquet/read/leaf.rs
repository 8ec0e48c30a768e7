//! Decodes one column of one row group, a slice at a time.
//!
//! Its pages must be decoded in order, but blocks run at once. So a block that arrives early decodes the
//! slices before its own too, and leaves them for their blocks. Different columns are decoded in parallel.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::Column;
use clinker_columns::sync::lock;
use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::bulk::{BulkDecoder, Coded, ValueFormat};
use super::file::SharedFile;
use crate::tabular::contain::contained;

/// The reader of one column chunk, which the blocks of its row group share.
pub struct Leaf {
    file: Arc<SharedFile>,
    chunk: ColumnChunkMetaData,
    rows: usize,
    /// The rows of every slice but the last.
    step: usize,
    /// By slice, whether no block asks for it. The list may end early.
    dropped: Arc<[bool]>,
    state: Mutex<PageDecoder>,
}

#[derive(Default)]
struct PageDecoder {
    /// `None` if the chunk is not for it, or once it has declined.
    bulk: Option<BulkDecoder>,
    /// The library's reader, which is opened when first needed.
    plain: Option<ColumnReader>,
    /// How many slices the reader in use has passed.
    passed: u64,
    next: u64,
    early: BTreeMap<u64, Result<Decoded, String>>,
}

/// Some rows of a leaf.
pub enum Decoded {
    /// The leaf is a whole field, and these are its typed values.
    Field(Column),
    Coded(Coded),
    Stored(Slice),
}

impl Decoded {
    pub fn rows(&self) -> usize {
        match self {
            Self::Field(column) => column.len(),
            Self::Coded(coded) => coded.indices.len(),
            Self::Stored(slice) => slice.levels.rows,
        }
    }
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
    /// It is decoded in bulk if it has a `format`.
    pub fn open(
        file: &Arc<SharedFile>,
        group: &RowGroupMetaData,
        index: usize,
        step: u64,
        dropped: Arc<[bool]>,
        format: Option<ValueFormat>,
    ) -> Result<Self, String> {
        let chunk = group.column(index);
        if chunk.compression() == Compression::LZO {
            return Err(
                "it is compressed with LZO; write the file with snappy, zstd, gzip, Brotli or LZ4".to_owned()
            );
        }
        // Some writers give zero for no dictionary page. No page can be there, as the file's magic number is.
        let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset != 0);
        let chunk =
            contained(|| chunk.clone().into_builder().set_dictionary_page_offset(dictionary).build())?;
        let (rows, step) = (group.num_rows() as usize, step as usize);
        let leaf = Self { file: file.clone(), chunk, rows, step, dropped, state: Mutex::default() };
        let open = |format| BulkDecoder::new(&leaf.chunk, format, |chunk| leaf.pages(chunk));
        lock(&leaf.state).bulk = contained(|| format.map(open).transpose())?;
        Ok(leaf)
    }

    fn pages(&self, chunk: &ColumnChunkMetaData) -> Result<SerializedPageReader<SharedFile>, ParquetError> {
        SerializedPageReader::new(self.file.clone(), chunk, self.rows, None)
    }

    /// The size of its pages, once they are decompressed.
    pub fn bytes(&self) -> u64 {
        self.chunk.uncompressed_size().max(0) as u64
    }

    /// Decompresses about `bytes` of its pages, ahead of need.
    pub fn load(&self, bytes: usize) {
        lock(&self.state).in_bulk(|bulk| bulk.load(bytes));
    }

    /// Each slice is asked for once. It must have `rows` rows.
    pub fn slice(&self, number: u64, rows: usize) -> Result<Decoded, String> {
        let state = &mut *lock(&self.state);
        while state.next <= number {
            if self.dropped.get(state.next as usize) != Some(&true) {
                let (next, behind) = (state.next, (state.next - state.passed) as usize * self.step);
                let decoded = match state
                    .in_bulk(|bulk| bulk.skip(behind).and_then(|()| bulk.decode(self.asked(next))))
                {
                    Some(decoded) => Ok(decoded),
                    None => contained(|| self.decode_plainly(state)).map(Decoded::Stored),
                };
                state.early.insert(state.next, decoded);
                state.passed = state.next + 1;
            }
            state.next += 1;
        }
        let decoded = state.early.remove(&number).expect("each slice is asked for once")?;
        (decoded.rows() == rows)
            .then_some(decoded)
            .ok_or_else(|| "its number of rows is not the file's".to_owned())
    }

    fn decode_plainly(&self, state: &mut PageDecoder) -> Result<Slice, ParquetError> {
        let (reader, passed) = match &mut state.plain {
            Some(reader) => (reader, state.passed),
            none => (
                none.insert(get_column_reader(
                    self.chunk.column_descr_ptr(),
                    Box::new(self.pages(&self.chunk)?),
                )),
                0,
            ),
        };
        (passed..state.next).try_for_each(|_| decode(reader, self.step).map(drop))?;
        decode(reader, self.asked(state.next))
    }

    /// How many rows are asked of the pages for a slice. For the last it is one too many, which a sound chunk lacks.
    fn asked(&self, slice: u64) -> usize {
        self.step.min(self.rows) + usize::from((slice as usize + 1).saturating_mul(self.step) >= self.rows)
    }
}

impl PageDecoder {
    /// Drops the bulk decoder if `work` declines.
    fn in_bulk<T>(&mut self, work: impl FnOnce(&mut BulkDecoder) -> Option<T>) -> Option<T> {
        let bulk = self.bulk.as_mut()?;
        let answer = contained(|| work(bulk).ok_or("declined")).ok();
        if answer.is_none() {
            self.bulk = None;
        }
        answer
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
