//! Writes Parquet. While rows arrive, `prepare` notes what each column holds. When the last has come, `types`
//! chooses the schema and `group` encodes the row groups, several at once.

mod group;
mod prepare;
mod types;

use std::mem;
use std::sync::{Arc, Mutex};

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_engine::publish::helpers::Helpers;
use clinker_formats::writer::NamedColumns;
use clinker_formats::writer::columnar::{ColumnarFile, ColumnarWriter};
use clinker_plan::Name;
use clinker_plan::sink::{ParquetCodec, ParquetFormat};
use foldhash::HashMap;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use self::group::{ColumnChunks, FileLayout};
use self::types::{ColumnStats, ParquetType};

/// Writes the Parquet files of one sink.
pub struct ParquetWriter<'p> {
    format: &'p ParquetFormat,
    seen: Mutex<HashMap<Name, ColumnStats>>,
}

impl<'p> ParquetWriter<'p> {
    pub fn new(format: &'p ParquetFormat) -> Self {
        Self { format, seen: Mutex::default() }
    }

    fn layout(&self, &ColumnarFile { names, owner, .. }: &ColumnarFile<'_>) -> Result<FileLayout> {
        let seen = lock(&self.seen);
        let shape = |name: &Name| {
            ParquetType::of(seen.get(name).copied().unwrap_or_default(), self.format.columns.get(name))
                .map_err(|problem| {
                    RunError::io(format!("{owner} cannot write column `{name}`: {}", problem.cause))
                        .help(problem.help)
                })
        };
        let shapes = names.iter().map(shape).collect::<Result<Vec<_>>>()?;
        let properties = WriterProperties::builder()
            .set_created_by(format!("clinker version {}", env!("CARGO_PKG_VERSION")))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_compression(match self.format.codec {
                ParquetCodec::None => Compression::UNCOMPRESSED,
                ParquetCodec::Snappy => Compression::SNAPPY,
                ParquetCodec::Gzip => Compression::GZIP(GzipLevel::default()),
                ParquetCodec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            });
        let schema = types::schema(names, &shapes).map_err(|cause| failure(owner, cause))?;
        Ok(FileLayout { owner: owner.to_owned(), shapes, schema, properties: Arc::new(properties.build()) })
    }
}

impl ColumnarWriter for ParquetWriter<'_> {
    fn prepare(&self, table: &mut NamedColumns) -> Vec<i64> {
        let mut sizes = vec![0; table.len];
        for (name, column) in &mut table.columns {
            let stats = prepare::prepare(column, &mut sizes);
            lock(&self.seen).entry(name.clone()).or_default().absorb(stats);
        }
        sizes
    }

    fn group_rows(&self) -> u64 {
        self.format.group_rows
    }

    fn write_file(&self, file: ColumnarFile<'_>, write: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (layout, owner) = (Arc::new(self.layout(&file)?), file.owner);
        if file.names.is_empty() && !file.groups.is_empty() {
            let help = "a Parquet file needs at least one; check `mapping` and `exclude`";
            return Err(RunError::io(format!("{owner} has records, but no column to write")).help(help));
        }
        let mut writer =
            SerializedFileWriter::new(Vec::new(), layout.schema.root_schema_ptr(), layout.properties.clone())
                .map_err(|cause| failure(owner, cause))?;
        let mut append = |chunks: std::io::Result<Option<Result<ColumnChunks>>>| -> Result<bool> {
            let Some(chunks) = chunks.map_err(|cause| failure(owner, cause))? else { return Ok(false) };
            append_group(&mut writer, chunks?).map_err(|cause| failure(owner, cause))?;
            write(&mem::take(writer.inner_mut())).map(|()| true)
        };
        let mut helpers = Helpers::new(file.threads);
        for group in file.groups {
            let layout = layout.clone();
            append(helpers.start(move || Ok(layout.encode(&group))))?;
        }
        while append(helpers.earliest())? {}
        write(&writer.into_inner().map_err(|cause| failure(owner, cause))?)
    }
}

fn append_group(file: &mut SerializedFileWriter<Vec<u8>>, chunks: ColumnChunks) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))?;
    group.close().map(drop)
}

fn failure(owner: &str, cause: impl std::fmt::Display) -> RunError {
    RunError::io(format!("{owner} cannot write Parquet: {cause}"))
}
