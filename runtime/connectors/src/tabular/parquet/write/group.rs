//! Encodes a row group as column chunks.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use clinker_columns::batch::Column;
use clinker_columns::error::Result as RunResult;
use clinker_formats::writer::columnar::RowGroup;
use clinker_plan::parquet::{LeafType, ParquetType};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use super::failure;
use super::flat::FlatChunk;
use super::values::ValueBuffer;

/// A column's writer takes this many rows at a time, however they were batched: where it ends a page depends on
/// how it is fed. The first step is also the sample that decides on a dictionary.
const STEP_ROWS: usize = 4096;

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
        let rows: usize = group.slices.iter().map(|(_, rows)| rows.len()).sum();
        let mut pages: Vec<_> = self.types.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let encoders = pages.iter_mut().zip(self.schema.columns()).zip(&self.types);
        let encoders = encoders.map(|((pages, column), &ty)| {
            let writer = if is_common(ty) {
                let compression = self.properties.compression(column.path());
                ChunkWriter::Flat(Box::new(FlatChunk::new(column.clone(), compression, rows)), pages)
            } else {
                let pages = Box::new(SerializedPageWriter::new(pages));
                ChunkWriter::Library(Box::new(get_column_writer(
                    column.clone(),
                    self.properties.clone(),
                    pages,
                )))
            };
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

/// Whether a [`FlatChunk`] can write it.
fn is_common(ty: ParquetType) -> bool {
    ty.lists == 0
        && !matches!(ty.leaf, LeafType::Bool | LeafType::Float32 | LeafType::Int { signed: false, .. })
}

enum ChunkWriter<'p> {
    /// With the place for its pages.
    Flat(Box<FlatChunk>, &'p mut TrackedWrite<Vec<u8>>),
    Library(Box<ColumnWriter<'p>>),
}

struct ColumnEncoder<'p> {
    writer: ChunkWriter<'p>,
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
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        match &mut self.writer {
            ChunkWriter::Flat(chunk, _) => chunk.push(&self.values)?,
            ChunkWriter::Library(writer) => self.values.write(writer, self.ty)?,
        }
        self.values.clear();
        self.rows = 0;
        Ok(())
    }

    /// Also returns the most places of any decimal.
    fn close(mut self) -> Result<(ColumnCloseResult, u32)> {
        if self.rows > 0 {
            self.flush()?;
        }
        let closed = match self.writer {
            ChunkWriter::Flat(chunk, pages) => chunk.close(pages),
            ChunkWriter::Library(writer) => writer.close(),
        };
        Ok((closed?, self.values.places))
    }
}
