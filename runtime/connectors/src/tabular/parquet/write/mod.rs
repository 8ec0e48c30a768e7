//! Writes Parquet. `prepare` brings each column's values to its type, `types` declares the schema, and `group` encodes
//! the row groups, several at once. `flat` makes the pages of the common types, and the library those of the others.

mod dictionary;
mod extremes;
mod flat;
mod group;
mod prepare;
mod types;
mod values;

use std::mem;
use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_columns::error::{Result, RunError};
use clinker_engine::publish::helpers::Helpers;
use clinker_formats::writer::Problem;
use clinker_formats::writer::columnar::{Append, ColumnarFile, ColumnarWriter, FileSchema, RowGroup};
use clinker_plan::parquet::{LeafType, ParquetCodec, ParquetFormat, ParquetType};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use self::group::{ColumnChunk, FileLayout};
use super::PLACES_KEY;

/// Writes the Parquet files of one sink.
pub struct ParquetWriter<'p> {
    format: &'p ParquetFormat,
}

impl<'p> ParquetWriter<'p> {
    pub fn new(format: &'p ParquetFormat) -> Self {
        Self { format }
    }
}

impl ColumnarWriter for ParquetWriter<'_> {
    fn prepare(
        &self,
        column: &mut Arc<Column>,
        ty: ParquetType,
        sizes: &mut [i64],
    ) -> Result<(), (usize, Box<Problem>)> {
        prepare::prepare(column, ty, sizes)
    }

    fn group_rows(&self) -> u64 {
        self.format.group_rows
    }

    fn begin(&self, schema: &FileSchema, owner: &str, threads: usize) -> Result<Box<dyn ColumnarFile>> {
        let properties = WriterProperties::builder()
            .set_created_by(format!("clinker version {}", env!("CARGO_PKG_VERSION")))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_compression(match self.format.codec {
                ParquetCodec::None => Compression::UNCOMPRESSED,
                ParquetCodec::Snappy => Compression::SNAPPY,
                ParquetCodec::Gzip => Compression::GZIP(GzipLevel::default()),
                ParquetCodec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            });
        let layout = Arc::new(FileLayout {
            owner: owner.to_owned(),
            types: schema.values().copied().collect(),
            schema: types::schema(schema).map_err(|cause| failure(owner, cause))?,
            properties: Arc::new(properties.build()),
        });
        let writer =
            SerializedFileWriter::new(Vec::new(), layout.schema.root_schema_ptr(), layout.properties.clone())
                .map_err(|cause| failure(owner, cause))?;
        Ok(Box::new(OpenFile {
            layout,
            writer,
            helpers: Helpers::new(threads),
            places: vec![0; schema.len()],
        }))
    }
}

struct OpenFile {
    layout: Arc<FileLayout>,
    writer: SerializedFileWriter<Vec<u8>>,
    helpers: Helpers<Result<Vec<ColumnChunk>>>,
    /// For each column, the most places of any decimal so far.
    places: Vec<u32>,
}

impl ColumnarFile for OpenFile {
    fn add(&mut self, group: RowGroup, append: Append<'_>) -> Result<()> {
        let layout = self.layout.clone();
        if layout.types.is_empty() {
            let help = "a Parquet file needs at least one; check `mapping` and `exclude`";
            return Err(
                RunError::io(format!("{} has records, but no column to write", layout.owner)).help(help)
            );
        }
        let earliest = self.helpers.start(move || Ok(layout.encode(&group)));
        let earliest = earliest.map_err(|cause| failure(&self.layout.owner, cause))?;
        earliest.map_or(Ok(()), |chunks| self.write_group(chunks?, append))
    }

    fn finish(mut self: Box<Self>, append: Append<'_>) -> Result<()> {
        while let Some(chunks) =
            self.helpers.earliest().map_err(|cause| failure(&self.layout.owner, cause))?
        {
            self.write_group(chunks?, append)?;
        }
        let Self { layout, mut writer, places, .. } = *self;
        let columns = layout.schema.columns().iter().zip(&layout.types).zip(places);
        let recorded: serde_json::Map<String, serde_json::Value> = columns
            .filter(|((_, ty), _)| matches!(ty.leaf, LeafType::Decimal { is_default: true, .. }))
            .map(|((column, _), places)| (column.path().string(), places.into()))
            .collect();
        if !recorded.is_empty() {
            let json = serde_json::Value::Object(recorded).to_string();
            writer.append_key_value_metadata(KeyValue::new(PLACES_KEY.to_owned(), json));
        }
        append(&writer.into_inner().map_err(|cause| failure(&layout.owner, cause))?)
    }
}

impl OpenFile {
    fn write_group(&mut self, chunks: Vec<ColumnChunk>, append: Append<'_>) -> Result<()> {
        self.places.iter_mut().zip(&chunks).for_each(|(most, chunk)| *most = chunk.places.max(*most));
        add_chunks(&mut self.writer, chunks).map_err(|cause| failure(&self.layout.owner, cause))?;
        append(&mem::take(self.writer.inner_mut()))
    }
}

fn add_chunks(
    file: &mut SerializedFileWriter<Vec<u8>>,
    chunks: Vec<ColumnChunk>,
) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| group.append_column(&chunk.pages, chunk.metadata))?;
    group.close().map(drop)
}

fn failure(owner: &str, cause: impl std::fmt::Display) -> RunError {
    RunError::io(format!("{owner} cannot write Parquet: {cause}"))
}
