//! Encodes a row group as column chunks.
//!
//! Its rows come a batch at a time, so each column needs an encoder throughout. If those would take too much memory
//! together, the rows are read once for each *band* of columns.

use std::ops::Range;
use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_columns::error::Result as RunResult;
use clinker_columns::memory::{Frame, Holder, Memory};
use clinker_columns::sync::concurrently;
use clinker_engine::grouping::column_bytes;
use clinker_formats::writer::columnar::RowGroup;
use clinker_plan::parquet::{LeafType, ParquetType};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;

use super::failure;
use super::flat::FlatChunk;
use super::pages::Pages;
use super::prepare::rows_within;
use super::values::ValueBuffer;

/// A column's writer takes this many rows at a time, or fewer that have this many bytes, however they were batched:
/// where it ends a page depends on how it is fed. The first step is also the sample that decides on a dictionary.
const STEP_ROWS: usize = 4096;
const STEP_BYTES: i64 = 512 << 10;

/// An encoder takes this many times the size of its values, for their levels, their dictionary and their page; but
/// seldom more than [`LARGEST_ENCODER`], since full pages leave it.
const ENCODER_FACTOR: usize = 6;
const LARGEST_ENCODER: usize = 2 << 20;

/// One column of a row group, encoded.
pub struct ColumnChunk {
    pub pages: Vec<Frame>,
    pub metadata: ColumnCloseResult,
    /// The most places of any of its decimals.
    pub places: u32,
}

/// What all the row groups of a file share.
pub struct FileLayout {
    /// The sink, for a message.
    pub owner: String,
    pub types: Vec<ParquetType>,
    pub schema: SchemaDescPtr,
    pub properties: Arc<WriterProperties>,
    pub memory: Memory,
    /// The account of the pages that wait to be written.
    pub pages: Holder,
}

impl FileLayout {
    /// Roughly the most memory that it takes to encode all the columns of `group` at once.
    pub fn workspace(&self, group: &RowGroup) -> usize {
        let values = (group.bytes as usize * ENCODER_FACTOR).min(self.types.len() * LARGEST_ENCODER);
        values + self.types.iter().map(|&ty| empty_encoder_bytes(ty)).sum::<usize>()
    }

    /// Takes about `room` bytes of memory at most. The chunks do not depend on that.
    pub fn encode(&self, group: &RowGroup, room: usize) -> RunResult<Vec<ColumnChunk>> {
        let (mut chunks, count) = (Vec::new(), self.types.len());
        let mut sizes = vec![0; count];
        if self.workspace(group) > room {
            group.read(0..count, |number, column, rows| {
                sizes[number] += column_bytes(column).max(column.len()) * rows.len() / column.len();
                Ok(())
            })?;
            for (size, &ty) in sizes.iter_mut().zip(&self.types) {
                *size = (*size * ENCODER_FACTOR).min(LARGEST_ENCODER) + empty_encoder_bytes(ty);
            }
        }
        while chunks.len() < count {
            let (first, mut sum) = (chunks.len(), 0);
            let fits = |size: &&usize| {
                sum += **size;
                sum <= room
            };
            let len = sizes[first..].iter().take_while(fits).count().max(1);
            chunks.extend(self.encode_band(group, first..first + len)?);
        }
        Ok(chunks)
    }

    /// As [`encode`](Self::encode), on all threads, in at most the whole [`workspace`](Self::workspace).
    pub fn encode_concurrently(&self, group: &RowGroup) -> RunResult<Vec<ColumnChunk>> {
        /// Less than this is encoded sooner than a thread starts.
        const WORTH_A_THREAD: u64 = 256 << 10;
        let count = self.types.len();
        let threads = self.memory.threads().min((group.bytes / WORTH_A_THREAD) as usize).max(1);
        // Columns differ in their cost, so there are more bands than threads.
        let width = if threads == 1 { count } else { count.div_ceil(2 * threads) };
        let bands = Vec::from_iter((0..count).step_by(width).map(|first| first..count.min(first + width)));
        let chunks = concurrently(&bands, threads, |band| self.encode_band(group, band.clone()));
        Ok(chunks.into_iter().collect::<RunResult<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn encode_band(&self, group: &RowGroup, band: Range<usize>) -> RunResult<Vec<ColumnChunk>> {
        let failed = |cause| failure(&self.owner, cause);
        let rows: usize = group.slices.iter().map(|(_, rows)| rows.len()).sum();
        let types = &self.types[band.clone()];
        let for_library = |&ty: &ParquetType| (!is_common(ty)).then(|| TrackedWrite::new(Pages::new(self)));
        let mut outputs: Vec<_> = types.iter().map(for_library).collect();
        let encoders = outputs.iter_mut().zip(&self.schema.columns()[band.clone()]).zip(types);
        let encoders = encoders.map(|((output, column), &ty)| {
            let writer = match output {
                Some(output) => {
                    let (properties, pages) =
                        (self.properties.clone(), Box::new(SerializedPageWriter::new(output)));
                    ChunkWriter::Library(Box::new(get_column_writer(column.clone(), properties, pages)))
                }
                None => {
                    let compression = self.properties.compression(column.path());
                    ChunkWriter::Flat(Box::new(FlatChunk::new(
                        column.clone(),
                        compression,
                        rows,
                        Pages::new(self),
                    )))
                }
            };
            ColumnEncoder { writer, ty, values: ValueBuffer::default(), rows: 0, bytes: 0 }
        });
        let mut encoders: Vec<_> = encoders.collect();
        let first = band.start;
        group.read(band, |number, column, rows| {
            self.memory.check_cancelled()?;
            encoders[number - first].add(column, rows).map_err(failed)
        })?;
        let closed = encoders.into_iter().map(ColumnEncoder::close).collect::<Result<Vec<_>>>();
        let mut chunks = closed.map_err(failed)?;
        for (chunk, output) in chunks.iter_mut().zip(outputs) {
            if let Some(output) = output {
                chunk.pages = output.into_inner().map_err(failed)?.frames;
            }
        }
        Ok(chunks)
    }
}

/// Roughly the memory of an encoder that has had no value. The library's has a hash table and buffers from the start.
fn empty_encoder_bytes(ty: ParquetType) -> usize {
    if is_common(ty) { 2 << 10 } else { 128 << 10 }
}

/// Whether a [`FlatChunk`] can write it.
fn is_common(ty: ParquetType) -> bool {
    ty.lists == 0
        && !matches!(ty.leaf, LeafType::Bool | LeafType::Float32 | LeafType::Int { signed: false, .. })
}

enum ChunkWriter<'p> {
    Flat(Box<FlatChunk<'p>>),
    Library(Box<ColumnWriter<'p>>),
}

struct ColumnEncoder<'p> {
    writer: ChunkWriter<'p>,
    ty: ParquetType,
    /// The values of the `rows` rows that the writer has not had yet.
    values: ValueBuffer,
    rows: usize,
    /// Their size, unless it is fixed.
    bytes: i64,
}

impl ColumnEncoder<'_> {
    fn add(&mut self, column: &Column, mut rows: Range<usize>) -> Result<()> {
        while !rows.is_empty() {
            let step = rows.start..rows.end.min(rows.start + STEP_ROWS - self.rows);
            let step = rows_within(column, step, self.ty, &mut self.bytes, STEP_BYTES);
            (rows.start, self.rows) = (step.end, self.rows + step.len());
            self.values.extend(column, step, self.ty);
            if self.rows == STEP_ROWS || self.bytes >= STEP_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        match &mut self.writer {
            ChunkWriter::Flat(chunk) => chunk.push(&self.values)?,
            ChunkWriter::Library(writer) => self.values.write(writer, self.ty)?,
        }
        self.values.clear();
        (self.rows, self.bytes) = (0, 0);
        Ok(())
    }

    /// The library has written its pages elsewhere.
    fn close(mut self) -> Result<ColumnChunk> {
        if self.rows > 0 {
            self.flush()?;
        }
        let (pages, metadata) = match self.writer {
            ChunkWriter::Flat(chunk) => chunk.close()?,
            ChunkWriter::Library(writer) => (Vec::new(), writer.close()?),
        };
        Ok(ColumnChunk { pages, metadata, places: self.values.places })
    }
}
